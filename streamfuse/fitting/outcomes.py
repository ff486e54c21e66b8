"""Marks boxes right or wrong against the truth."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Table
from streamfuse.core.labels import folded
from streamfuse.evaluation import THRESHOLDS, match
from streamfuse.evaluation.spelling import spelt_alike
from streamfuse.fitting.curves import Outcomes
from streamfuse.fitting.edges import edge_errors
from streamfuse.shapes.catalog import shape_of


@dataclass(frozen=True)
class Marked:
    """A table with its hits. A box is not `counted` if the truth says nothing about it.

    Attributes:
        hits: whether each box is right at IoU 0.5, or what that is for its shape.
        grades: the share of COCO's IoU thresholds at which it is right.
        errors: a hit's numbers minus its object's, in its own units.
    """

    table: Table
    hits: Bools
    counted: Bools
    grades: F64
    errors: F64

    def select(self, rows: Bools | I64) -> "Marked":
        columns = self.hits[rows], self.counted[rows], self.grades[rows], self.errors[rows]
        return Marked(self.table.select(rows), *columns)

    def outcomes(self) -> Outcomes:
        return Outcomes(self.table.scores[self.counted], self.hits[self.counted])

    def by_label(self) -> dict[str, "Marked"]:
        """The counted boxes of each label that has any."""
        counted = np.flatnonzero(self.counted)
        order = counted[np.argsort(self.table.labels[counted], kind="stable")]
        present, starts = np.unique(self.table.labels[order], return_index=True)
        return {
            self.table.names[label]: self.select(rows)
            for label, rows in zip(present.tolist(), np.split(order, starts)[1:], strict=True)
        }


def mark(
    truth: Table, table: Table, corrected: F64 | None = None, thresholds: ArrayLike = THRESHOLDS
) -> Marked:
    """Boxes are judged as `corrected`, if that is given. The errors are of those that were sent."""
    judged = table if corrected is None else replace(table, boxes=corrected)
    # Or a small object's score would be judged by how its sides were labelled.
    thresholds = np.asarray(thresholds) ** shape_of(truth.boxes).looseness()
    matches, labelled = (
        match(truth, judged, thresholds, max_detections=None),
        is_labelled(truth, table),
    )
    true, errors = matches.true, np.zeros(table.boxes.shape)
    errors[true[0]] = edge_errors(table.boxes[true[0]], truth.boxes[matches.truth[0, true[0]]])
    return Marked(table, true[0], labelled & ~matches.ignored[0], true.mean(axis=0), errors)


def is_labelled(truth: Table, table: Table) -> Bools:
    """By row. A label with no object at all was more likely left unlabelled than never in view."""
    labelled = set(map(folded, count_objects(truth)))
    return np.array([folded(name) in labelled for name in table.names], np.bool_).take(table.labels)


def count_objects(truth: Table) -> dict[str, int]:
    """For each label that has any."""
    [truth] = spelt_alike(truth)
    counts = np.bincount(truth.labels[~truth.ignored]).tolist()
    return {truth.names[label]: count for label, count in enumerate(counts) if count}
