"""Runs every method of a model on test frames, beside the sources."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from streamfuse.core.batch import Table
from streamfuse.core.options import Source
from streamfuse.files import Dataset
from streamfuse.fuser import Fuser
from streamfuse.model.format import Model
from streamfuse.offline import fuse_tables
from streamfuse.tools.compare.entries import (
    Entry,
    Labelled,
    Output,
    Role,
    choose_threshold,
    measure,
)
from streamfuse.tools.compare.strides import Trial, can_skip, try_strides

PARTS = 10
SOURCE_COLOURS = 7


@dataclass(frozen=True)
class Comparison:
    """Sources and methods, each best first. The first of `methods` is the model's default.

    Attributes:
        without: for each source, the default's AP while it is missing. Empty for a lone source.
        strides: for each source, what happens if it runs less often. Empty for stills.
        leads: the default's AP less the best source's, in each of up to PARTS runs of frames.
    """

    model: Model
    fit: Labelled
    test: Labelled
    methods: list[Entry]
    sources: list[Entry]
    without: dict[str, float]
    strides: dict[str, list[Trial]]
    leads: list[float]

    @property
    def default(self) -> Entry:
        return self.methods[0]

    @property
    def entries(self) -> list[Entry]:
        """The default, then the sources, then the other methods."""
        ours = [entry for entry in self.methods if entry.role != "method"]
        return [*ours, *self.sources, *(e for e in self.methods if e.role == "method")]

    @property
    def has_ids(self) -> bool:
        return any(entry.tracks for entry in self.entries)

    def gain(self, entry: Entry) -> float:
        return entry.scores.ap - self.sources[0].scores.ap

    def loss(self, source: str) -> float:
        return self.default.scores.ap - self.without[source]


def compare(
    model: Model,
    fit_data: Dataset,
    test_data: Dataset,
    options: Mapping[str, Source],
    progress: Callable[[int, int], object] = lambda done, total: None,
    **common: Any,
) -> Comparison:
    """`model` was fitted on `fit_data`. Each data set has a truth and every source.

    `common` has fields of `Fusion` for every run.
    """
    fit, test = Labelled(fit_data), Labelled(test_data)
    runs: list[tuple[str, Role, dict[str, Any]]] = [(model.method, "default", {})]
    runs += [(name, "method", {"method": name}) for name in model.methods if name != model.method]

    @_unlogged()
    def fuse(data: Dataset, missing: str | None = None, **fusion: Any) -> Output:
        tables = {name: table for name, table in data.sources.items() if name != missing}
        fused = fuse_tables(Fuser(model, sources=options, **common | fusion), data.frames, tables)
        return Output(fused.table, replace(fused.table, scores=fused.probability))

    # Only this run warns of what it finds in the sources. The others would repeat it.
    usual = Fuser(model, sources=options, **common)
    ours = fuse_tables(usual, test_data.frames, test_data.sources).table
    if any(test_data.frames.video) and len(fuse(test_data, carry=True).ranked) > len(ours):
        runs.append((model.method, "carry", {"carry": True}))
    done, total = count(1), len(runs) + 3 * len(options)

    def entry(name: str, role: Role, fitted: Table, tested: Output) -> Entry:
        progress(next(done), total)
        return measure(name, role, test, tested, choose_threshold(fit, fitted))

    def own(data: Dataset, name: str) -> Table:
        return data.sources[name].renamed(options[name].aliases)

    methods = [
        entry(name, role, fuse(fit_data, **fusion).published, fuse(test_data, **fusion))
        for name, role, fusion in runs
    ]
    methods.sort(key=lambda each: (each.role != "default", -each.scores.ap, each.name))
    sources = [
        entry(name, "source", own(fit_data, name), Output(*2 * [own(test_data, name)]))
        for name in options
    ]
    sources.sort(key=lambda each: (-each.scores.ap, each.name))
    for at, source in enumerate(sources):
        dashed = ".dashed" * (at >= SOURCE_COLOURS)
        sources[at] = replace(source, colour=f"source{at % SOURCE_COLOURS}{dashed}")
    without = {}
    for name in options if len(options) > 1 else ():
        without[name] = test.evaluate(fuse(test_data, name).ranked).ap
        progress(next(done), total)
    strides = {}
    for source in sources if can_skip(test_data.frames) else ():
        strides[source.name] = try_strides(
            test_data, source.name, lambda data: test.evaluate(fuse(data).ranked).ap
        )
        progress(next(done), total)
    leads = _leads(test, ours, own(test_data, sources[0].name))
    return Comparison(model, fit, test, methods, sources, without, strides, leads)


@contextmanager
def _unlogged() -> Iterator[None]:
    log = logging.getLogger("streamfuse")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def _leads(test: Labelled, ours: Table, theirs: Table) -> list[float]:
    frames = len(test.dataset.frames)
    part = np.arange(frames) * PARTS // frames
    pairs = [[test.evaluate(table, part == at) for table in (ours, theirs)] for at in range(PARTS)]
    return [one.ap - other.ap for one, other in pairs if one.classes]
