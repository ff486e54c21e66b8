"""What a model holds for each source: its curves, and the errors of its edges."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from streamfuse.fitting.conventions import is_convention
from streamfuse.fitting.curves import fit_curve
from streamfuse.fitting.edges import Errors, fit_edges
from streamfuse.fitting.outcomes import Marked, count_objects
from streamfuse.fitting.truth import Truth
from streamfuse.model.format import Curve, EdgeErrors, SourceModel


def fit_source(marked: Marked, truth: Truth) -> SourceModel | None:
    """None if the truth says nothing about any of the source's boxes."""
    if not marked.counted.any():
        return None
    # Its recall is of the frames that it looked at.
    looked = truth.table.select(~np.isin(truth.table.frames, marked.table.absent))
    objects, names = count_objects(looked), marked.table.names
    total = sum(objects.get(name, 0) for name in names)
    pooled, edges = _fit_boxes(marked, truth, total, None, None)
    own = {
        name: _fit_boxes(each, truth, objects.get(name, 0), pooled, edges)
        for name, each in marked.by_label().items()
    }
    return SourceModel(
        pooled=pooled,
        labels={name: own[name][0] if name in own else pooled for name in names},
        pooled_edges=edges,
        edges={name: errors for name, (_, errors) in own.items()},
    )


def _fit_boxes(
    marked: Marked, truth: Truth, objects: int, pooled: Curve | None, edges: EdgeErrors | None
) -> tuple[Curve, EdgeErrors]:
    table, hits, counted = marked.table, marked.hits, marked.counted
    weights = truth.weights(table)[counted]
    curve = fit_curve(marked.outcomes(), objects, pooled, marked.grades[counted], weights)
    # The sure boxes are the ones that shape fused boxes.
    sureness = np.interp(table.scores[hits], curve.scores, curve.probability)
    errors = Errors(marked.errors[hits], sureness, truth.stream[table.frames[hits]])
    return curve, fit_edges(errors, edges)


def correcting(source: SourceModel, wanted: Callable[[str | None], bool]) -> SourceModel:
    """With a bias only for the `wanted` labels, None being any other, and for its conventions."""

    def chosen(label: str | None, edges: EdgeErrors) -> EdgeErrors:
        kept = wanted(label) or is_convention(edges.bias)
        return edges if kept else replace(edges, bias=(0.0,) * len(edges.bias))

    return replace(
        source,
        pooled_edges=source.pooled_edges and chosen(None, source.pooled_edges),
        edges={label: chosen(label, edges) for label, edges in source.edges.items()},
    )
