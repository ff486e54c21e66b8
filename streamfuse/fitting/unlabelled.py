"""Fits a model without truth: the sources stand in for it, for each other."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import get_args

import numpy as np
from msgspec import structs

from streamfuse.core.arrays import F64
from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, MethodName, Scale, Source
from streamfuse.fitting.agreement import usual_agreement
from streamfuse.fitting.confirmation import LIKELY, POSSIBLE, confirmed_source
from streamfuse.fitting.conventions import corrected, find_conventions
from streamfuse.fitting.edges import as_edges, sides_left
from streamfuse.fitting.folds import Fold
from streamfuse.fitting.held_out import HeldOut
from streamfuse.fitting.methods import with_matched_quality
from streamfuse.fitting.models import usable_tables
from streamfuse.fitting.own_scores import scale_of
from streamfuse.fitting.pairs import edges_from_pairs
from streamfuse.fitting.truth import Truth
from streamfuse.fuser import Fuser
from streamfuse.fusion.plan import unfitted_for
from streamfuse.fusion.scales import SCALES
from streamfuse.model.format import EdgeErrors, Model, SourceModel
from streamfuse.offline import FusedTable, fuse_tables
from streamfuse.shapes.catalog import name_of

log = logging.getLogger("streamfuse")

# How far a curve leaves a source's own scores for what the others confirm, which is no truth.
SHARE = 0.5
# No coordinate of a source that sends fractions of the image is larger.
LARGEST_FRACTION = 2.0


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
    shape = name_of(next(iter(usable.values())).boxes)
    # The tables are renamed already, so the aliases enter the model last.
    plain = {name: replace(options[name], aliases={}, names=()) for name in usable}
    scales = {name: scale_of(plain[name], table.scores) for name, table in usable.items()}
    named = {SCALES[name]: name for name in get_args(Scale)}
    plain = {name: replace(source, scores=named[scales[name]]) for name, source in plain.items()}
    if sum(source.weight > 0 for source in plain.values()) < 2:
        raise InputError("without truth, `fit` learns from agreement, so it needs two sources")

    progress(0, 4)
    # The default weights, so that a source which is broken in these frames teaches nothing.
    # Sources confirm each other in their own frames, however late they came.
    on_time = {name: replace(table, arrivals=table.arrivals[:0]) for name, table in usable.items()}
    fuser = Fuser(sources=plain, method="evidence", shape=shape, smooth=False)
    fused = fuse_tables(fuser, frames, on_time)
    fused = fused.select(fused.probability > POSSIBLE)
    _check_agreement(fused, usable)
    likely = Truth(fused.table.select(fused.probability > LIKELY), frames.stream)
    # The fused boxes have the right convention: that of most sources, or of two the tighter.
    conventions = {name: find_conventions(likely, table) for name, table in usable.items()}
    alike = {name: corrected(table, conventions[name]) for name, table in usable.items()}
    # Of two sources that disagree, either may be right.
    share = SHARE if len(usable) > 2 else 0.0
    curves = {
        name: confirmed_source(table, fused, likely, scales[name], share)
        for name, table in alike.items()
    }
    model = Model(format=1, method="evidence", sources=curves, methods={}, shape=shape)
    progress(1, 4)
    for name, edges in edges_from_pairs(_likely(model, alike)).items():
        _take_edges(model.sources[name], edges, usable[name], conventions[name])
    progress(2, 4)
    fit = HeldOut(frames, usable, _likely(model, alike), model.sources, plain).choose(iou)
    # A small bias is better left to each stream, which learns its own.
    fit = structs.replace(fit, unbias=any(each.any() for each in conventions.values()))
    whole = Fold(frames, np.arange(len(frames)), usable, model.sources, plain)
    fit = with_matched_quality(fit, whole)
    model.methods["evidence"], model.method = fit, method or "evidence"
    if model.method != "evidence":
        given = {} if iou is None else {"iou": iou}
        model.methods[model.method] = structs.replace(unfitted_for(model.method, shape), **given)
    progress(3, 4)
    agreement = usual_agreement(Fuser(model, sources=plain), frames, usable)
    for name, source in model.sources.items():
        source.agreement, source.aliases = agreement.get(name), dict(options[name].aliases)
    return model


def _check_agreement(fused: FusedTable, tables: Mapping[str, Table]) -> None:
    """Sources may have nothing in common by design, but not by their units."""
    if (fused.support > 1).any():
        return
    problem = (
        "no two sources agree on any box, so there is nothing to learn from. "
        "Check that they share frames, labels and the unit of their coordinates"
    )
    reach = [np.abs(table.boxes).max() for table in tables.values()]
    if min(reach) < LARGEST_FRACTION < max(reach):
        raise InputError(problem)
    log.warning(problem)


def _take_edges(source: SourceModel, edges: EdgeErrors, table: Table, conventions: F64) -> None:
    """`edges` are those of its boxes once their `conventions` are removed."""
    biases = conventions + sides_left(conventions) * edges.bias
    each = [as_edges(bias, np.array(edges.spread)) for bias in biases]
    source.pooled_edges = each[np.bincount(table.labels).argmax()]
    pairs = zip(table.names, each, strict=True)
    source.edges = {label: own for label, own in pairs if own != source.pooled_edges}


def _likely(model: Model, tables: Mapping[str, Table]) -> dict[str, Table]:
    """Each source's boxes that are likely to be objects."""
    pooled = {name: model.sources[name].pooled for name in tables}
    return {
        name: table.select(np.interp(table.scores, curve.scores, curve.probability) > LIKELY)
        for (name, table), curve in zip(tables.items(), pooled.values(), strict=True)
    }
