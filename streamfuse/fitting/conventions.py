"""Finds a source's box convention: a bias so large that its boxes would seem to miss."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamfuse.core.arrays import F64
from streamfuse.core.batch import Table
from streamfuse.evaluation import match
from streamfuse.fitting.curves import Outcomes, fit_calibration
from streamfuse.fitting.edges import Errors, edge_errors, fit_edges, unbiased
from streamfuse.fitting.truth import Truth
from streamfuse.shapes.catalog import shape_of

# Each round matches the boxes as the round before has corrected them.
IOUS = (0.1, 0.3, 0.5)
# A bias is a convention if it alone brings a perfect box below this IoU.
CONVENTION_IOU = 0.7


def is_convention(bias: ArrayLike) -> bool:
    edges = np.asarray(bias, np.float64)
    shape = shape_of(edges)
    return bool(shape.similarity(shape.at(unbiased(np.array([shape]), edges), 0)) < CONVENTION_IOU)


def find_conventions(truth: Truth, table: Table) -> F64:
    """By label and number: the table's bias where that is a convention, or else 0."""
    bias = np.zeros((len(table.names), table.boxes.shape[1]))
    for least in IOUS:
        found = match(truth.table, corrected(table, bias), least, max_detections=None)
        hits, own = found.true[0], table.select(found.true[0])
        curve = fit_calibration(Outcomes(table.scores, hits))
        errors = Errors(
            edge_errors(own.boxes, truth.table.boxes[found.truth[0, hits]]),
            np.interp(own.scores, curve.scores, curve.probability),
            truth.stream[own.frames],
        )
        pooled = fit_edges(errors)
        each = (errors.select(own.labels == label) for label in range(len(table.names)))
        bias = np.array([fit_edges(label, pooled).bias for label in each], np.float64)
        bias *= np.array([*map(is_convention, bias)])[:, None]
        if not bias.any():
            break
    return bias


def corrected(table: Table, bias: F64) -> Table:
    """`bias` goes by label."""
    return replace(table, boxes=unbiased(table.boxes, bias[table.labels])) if bias.any() else table
