"""Marks boxes right or wrong against the truth."""

from dataclasses import dataclass

import numpy as np

from streamfuse.arrays import Bools
from streamfuse.detections import Table
from streamfuse.evaluation import match
from streamfuse.evaluation.matching import ignored_rows
from streamfuse.fitting.curves import Outcomes

MATCHING_IOU = 0.5


@dataclass(frozen=True)
class Marked:
    """A table with its hits. A box is not `counted` if the truth says nothing about it."""

    table: Table
    hits: Bools
    counted: Bools

    def select(self, rows: Bools) -> "Marked":
        return Marked(self.table.select(rows), self.hits[rows], self.counted[rows])

    def outcomes(self) -> Outcomes:
        return Outcomes(self.table.scores[self.counted], self.hits[self.counted])

    def outcomes_by_label(self) -> dict[str, Outcomes]:
        (scores, hits), labels = self.outcomes(), self.table.labels[self.counted]
        order = np.argsort(labels, kind="stable")
        present, starts = np.unique(labels[order], return_index=True)
        return {
            self.table.names[label]: Outcomes(scores[rows], hits[rows])
            for label, rows in zip(present.tolist(), np.split(order, starts)[1:], strict=True)
        }


def mark(truth: Table, table: Table) -> Marked:
    matches, objects = match(truth, table, MATCHING_IOU, max_detections=None), count_objects(truth)
    # A label with no object at all was more likely left unlabelled than never in view.
    labelled = np.array([name in objects for name in table.names], np.bool_)[table.labels]
    return Marked(table, matches.true[0], labelled & ~matches.ignored[0])


def count_objects(truth: Table) -> dict[str, int]:
    """For each label that has any."""
    counts = np.bincount(truth.labels[~ignored_rows(truth)]).tolist()
    return {truth.names[label]: count for label, count in enumerate(counts) if count}
