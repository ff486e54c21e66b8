"""Runs every method of a model on test frames, beside the sources."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any, cast

import numpy as np

from streamfuse import fitting
from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, MethodName, Source
from streamfuse.files import Dataset
from streamfuse.fuser import Fuser
from streamfuse.model.format import Model
from streamfuse.offline import fuse_tables
from streamfuse.tools.compare.entries import (
    Entry,
    Labelled,
    Role,
    choose_threshold,
    measure,
)
from streamfuse.tools.compare.sample import Sample
from streamfuse.tools.compare.strides import Trial, can_skip, try_strides

PARTS = 10
SOURCE_COLOURS = 7


@dataclass(frozen=True)
class Comparison:
    """Sources and methods, each best first. The first of `methods` is the model's default.

    Attributes:
        without: for each source, the AP of a model fitted on the others. Empty for a lone source.
        alone: for each source, the AP of a model fitted on it alone, which corrects and tracks it.
        strides: for each source, what happens if it runs less often. Empty for stills.
        leads: the default's AP less that of the best one source, in up to PARTS runs of frames.
    """

    model: Model
    fit: Labelled
    test: Labelled
    sample: Sample
    methods: list[Entry]
    sources: list[Entry]
    without: dict[str, float]
    alone: dict[str, float]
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

    @property
    def warnings(self) -> list[str]:
        return [*self.sample.warnings(), *self.test.warnings]

    def gain(self, entry: Entry) -> float:
        return entry.scores.ap - self.sources[0].scores.ap

    def loss(self, source: str) -> float:
        return self.default.scores.ap - self.without[source]


def fit_model(
    data: Dataset,
    options: Mapping[str, Source],
    fusion: Fusion,
    methods: Iterable[MethodName],
    progress: Callable[[int, int], object] | None = None,
) -> Model:
    """For the sources of `options`, as `streamfuse fit` would."""
    assert data.truth is not None
    return fitting.fit(
        data.frames,
        {name: data.sources[name] for name in options},
        data.truth,
        methods=methods,
        method=fusion.method,
        sources=options,
        iou=fusion.iou,
        nms_iou=fusion.nms_iou,
        progress=progress,
    )


def compare(
    model: Model,
    fit_data: Dataset,
    test_data: Dataset,
    options: Mapping[str, Source],
    progress: Callable[[int, int], object] = lambda done, total: None,
    **given: Any,
) -> Comparison:
    """`model` was fitted on `fit_data`. Each data set has a truth and every source.

    `given` has the fields of `Fusion` that the model was fitted under, for every run.
    """
    fit, test, fusion = Labelled(fit_data), Labelled(test_data), Fusion(**given)
    # A model holds the first three, and the report has a row of its own for carrying.
    common = vars(replace(fusion, method=None, iou=None, nms_iou=None, carry=False))
    runs: list[tuple[str, Role, dict[str, Any]]] = [(model.method, "default", {})]
    runs += [(name, "method", {"method": name}) for name in model.methods if name != model.method]

    @_unlogged()
    def fuse(data: Dataset, **changed: Any) -> Table:
        fuser = Fuser(model, sources=options, **common | changed)
        return fuse_tables(fuser, data.frames, data.sources).table

    @cache
    @_unlogged()
    def fused_from(*names: str) -> Table:
        """The test frames from only these sources, under a model that was fitted on only these."""
        kept, methods = {name: options[name] for name in names}, ("evidence", model.method)
        try:
            refitted = fit_model(fit_data, kept, fusion, cast(tuple[MethodName], methods))
        except InputError:  # They have no box that the truth says anything about.
            refitted = None
        tables = {name: test_data.sources[name] for name in names}
        return fuse_tables(Fuser(refitted, sources=kept, **common), test_data.frames, tables).table

    # Only this run warns of what it finds in the sources. The others would repeat it.
    usual = Fuser(model, sources=options, **common)
    ours = fuse_tables(usual, test_data.frames, test_data.sources).table
    if any(test_data.frames.video) and len(fuse(test_data, carry=True)) > len(ours):
        runs.append((model.method, "carry", {"carry": True}))
    done, total = count(1), len(runs) + 3 * len(options)

    def entry(name: str, role: Role, fitted: Table, tested: Table) -> Entry:
        progress(next(done), total)
        return measure(name, role, test, tested, choose_threshold(fit, fitted))

    def own(data: Dataset, name: str) -> Table:
        return data.sources[name].renamed(options[name].aliases)

    methods = [
        entry(name, role, fuse(fit_data, **changed), fuse(test_data, **changed))
        for name, role, changed in runs
    ]
    methods.sort(key=lambda each: (each.role != "default", -each.scores.ap, each.name))
    sources = [entry(name, "source", own(fit_data, name), own(test_data, name)) for name in options]
    sources.sort(key=lambda each: (-each.scores.ap, each.name))
    for at, source in enumerate(sources):
        dashed = ".dashed" * (at >= SOURCE_COLOURS)
        sources[at] = replace(source, colour=f"source{at % SOURCE_COLOURS}{dashed}")
    without, alone = {}, {}
    for name in options:
        others = [other for other in options if other != name]
        alone[name] = test.evaluate(fused_from(name) if others else ours).ap
        if others:
            without[name] = test.evaluate(fused_from(*others)).ap
        progress(next(done), total)
    strides = {}
    for source in sources if can_skip(test_data.frames) else ():
        strides[source.name] = try_strides(
            test_data, source.name, lambda data: test.evaluate(fuse(data)).ap
        )
        progress(next(done), total)
    rival, best = own(test_data, sources[0].name), max(alone, key=alone.__getitem__)
    if without and alone[best] > sources[0].scores.ap:
        rival = fused_from(best)
    sample, leads = Sample(fit, test, options), _leads(test, ours, rival)
    return Comparison(model, fit, test, sample, methods, sources, without, alone, strides, leads)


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
