"""What a model holds for each source: its curves."""

import numpy as np

from streamfuse.core.batch import Table
from streamfuse.fitting.curves import fit_curve
from streamfuse.fitting.edges import UNKNOWN, fit_edges
from streamfuse.fitting.outcomes import Marked, count_objects
from streamfuse.model.format import Curve, EdgeErrors, SourceModel


def fit_source(marked: Marked, truth: Table) -> SourceModel | None:
    """None if the truth says nothing about any of the source's boxes."""
    if not marked.counted.any():
        return None
    objects, names = count_objects(truth), marked.table.names
    pooled, edges = _fit_boxes(marked, sum(objects.get(name, 0) for name in names), None, UNKNOWN)
    own = {
        name: _fit_boxes(each, objects.get(name, 0), pooled, edges)
        for name, each in marked.by_label().items()
    }
    return SourceModel(
        pooled=pooled,
        labels={name: own[name][0] if name in own else pooled for name in names},
        pooled_edges=edges,
        edges={name: errors for name, (_, errors) in own.items()},
    )


def _fit_boxes(
    marked: Marked, objects: int, pooled: Curve | None, edges: EdgeErrors
) -> tuple[Curve, EdgeErrors]:
    curve = fit_curve(marked.outcomes(), objects, pooled, marked.grades[marked.counted])
    # The sure boxes are the ones that shape fused boxes.
    sureness = np.interp(marked.table.scores[marked.hits], curve.scores, curve.probability)
    return curve, fit_edges(marked.errors[marked.hits], sureness, edges)
