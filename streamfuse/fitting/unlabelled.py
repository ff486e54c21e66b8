"""Fits a model without truth: the sources stand in for it, for each other."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, MethodName, Source
from streamfuse.evaluation import match
from streamfuse.fitting.agreement import usual_agreement
from streamfuse.fitting.held_out import HeldOut
from streamfuse.fitting.models import usable_tables
from streamfuse.fitting.outcomes import mark
from streamfuse.fitting.pairs import edges_from_pairs
from streamfuse.fitting.sources import fit_source
from streamfuse.fuser import Fuser
from streamfuse.fusion.plan import method_class
from streamfuse.fusion.scales import out_of_range
from streamfuse.model.format import Curve, Model, SourceModel
from streamfuse.offline import fuse_tables

# A fused box counts as an object by its probability, from the first; outright, from the second.
POSSIBLE, LIKELY = 0.02, 0.3
# Each edge's error costs the IoU about as much, and COCO's thresholds span half its range.
GRADE_BY_SPREAD, LEAST_GRADE = 8.0, 0.2


def fit_unlabelled(
    frames: Frames,
    tables: Mapping[str, Table],
    *,
    method: MethodName | None = None,
    sources: Mapping[str, Source] | None = None,
    iou: float | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Model:
    """A model for `evidence`, learned from how the sources confirm each other.

    The arguments are those of `fit`. Any other `method` gets the same confidence models.
    """
    Fusion(method=method, iou=iou)  # refuses bad values
    options = {name: (sources or {}).get(name, Source()) for name in sorted(tables)}
    usable = usable_tables(tables, options)
    # The tables are renamed already, so the aliases enter the model last.
    plain = {name: replace(options[name], aliases={}, names=()) for name in usable}
    wild = [
        name
        for name in usable
        if plain[name].scores == "auto" and out_of_range(usable[name].scores).any()
    ]
    plain |= {name: replace(plain[name], scores="unbounded") for name in wild}
    if sum(source.weight > 0 for source in plain.values()) < 2:
        raise InputError("without truth, `fit` learns from agreement, so it needs two sources")

    progress(0, 4)
    model = _from_consensus(None, frames, usable, plain)
    # A squashed score says little, so what was learned from it is put to use once more.
    if wild:
        model = _from_consensus(model, frames, usable, plain)
    progress(1, 4)
    for name, edges in edges_from_pairs(_likely(model, usable)).items():
        grade = max(1 - GRADE_BY_SPREAD * float(np.mean(edges.spread)), LEAST_GRADE)
        source = model.sources[name]
        _scale(source, "quality", grade / source.pooled.quality[-1])
        source.pooled_edges = edges
    progress(2, 4)
    fit = HeldOut(frames, usable, _likely(model, usable), model.sources, plain).choose(iou)
    model.methods["evidence"], model.method = fit, method or "evidence"
    if model.method != "evidence":
        given = {} if iou is None else {"iou": iou}
        model.methods[model.method] = structs.replace(method_class(model.method).unfitted, **given)
    progress(3, 4)
    agreement = usual_agreement(Fuser(model, sources=plain), frames, usable)
    for name, source in model.sources.items():
        source.agreement, source.aliases = agreement.get(name), dict(options[name].aliases)
    return model


def _from_consensus(
    model: Model | None, frames: Frames, tables: Mapping[str, Table], options: Mapping[str, Source]
) -> Model:
    """Curves from a source's score to the probability of the fused box that its box is in."""
    # The default weights, so that a source which is broken in these frames teaches nothing.
    fused = fuse_tables(Fuser(model, sources=options, method="evidence"), frames, tables)
    fused = fused.select(fused.probability > POSSIBLE)
    if not (fused.support > 1).any():
        raise InputError(
            "no two sources agree on any box, so there is nothing to learn from. "
            "Check that they share frames, labels and the unit of their coordinates"
        )
    possible, likely = fused.table, fused.table.select(fused.probability > LIKELY)
    sources = {}
    for name, table in tables.items():
        marked, found = mark(possible, table), match(possible, table, [0.5], max_detections=None)
        worth = np.where(marked.hits, fused.probability[found.truth[0]], 0)
        marked = replace(marked, hits=worth > LIKELY, counted=np.ones(len(table), np.bool_))
        # A curve's quality is a local mean of whatever grades it is given.
        chance, source = (
            fit_source(replace(marked, grades=grades), likely)
            for grades in (worth, worth * marked.grades)
        )
        assert chance and source
        for curve, other in zip(_curves(source), _curves(chance), strict=True):
            curve.probability = other.quality
        # The others miss objects too. Taking its surest boxes as right makes up for that.
        factor = 1 / max(source.pooled.probability[-1], LIKELY)
        _scale(source, "probability", factor)
        _scale(source, "quality", factor)
        sources[name] = structs.replace(source, pooled_edges=None, edges={})
    unfitted = {"evidence": method_class("evidence").unfitted}
    return Model(format=1, method="evidence", sources=sources, methods=unfitted)


def _curves(source: SourceModel) -> list[Curve]:
    """Each once, though a label without boxes shares the pooled one."""
    return [source.pooled, *(each for each in source.labels.values() if each is not source.pooled)]


def _scale(source: SourceModel, column: str, factor: float) -> None:
    for curve in _curves(source):
        scaled = factor * np.array(getattr(curve, column))
        # A label that would pass 1 is scaled less, so that its top scores stay apart.
        setattr(curve, column, (scaled / max(scaled[-1], 1)).round(6).tolist())


def _likely(model: Model, tables: Mapping[str, Table]) -> dict[str, Table]:
    """Each source's boxes that are likely to be objects."""
    pooled = {name: model.sources[name].pooled for name in tables}
    return {
        name: table.select(np.interp(table.scores, curve.scores, curve.probability) > LIKELY)
        for (name, table), curve in zip(tables.items(), pooled.values(), strict=True)
    }
