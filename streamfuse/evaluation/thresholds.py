"""What a threshold on the score gives: precision, recall and F1."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools


@dataclass(frozen=True)
class Sweep:
    """The result of keeping the boxes scored at or above each of `thresholds`, which fall."""

    thresholds: F64
    precision: F64
    recall: F64

    @property
    def f1(self) -> F64:
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / np.where(total > 0, total, 1)

    def at(self, threshold: float) -> tuple[float, float, float]:
        """Precision, recall and F1. All are 0 if no box is kept."""
        row = int(np.count_nonzero(self.thresholds >= threshold)) - 1
        if row < 0:
            return 0.0, 0.0, 0.0
        return float(self.precision[row]), float(self.recall[row]), float(self.f1[row])

    def best_threshold(self) -> float:
        """That of the best F1, rounded down while this costs under 0.1 points. 0 without boxes."""
        if not len(self.thresholds):
            return 0.0
        best = str(self.thresholds[self.f1.argmax()])
        # Rounding up would drop all the boxes that are tied at the best threshold.
        shorter = (float(Context(size, ROUND_FLOOR).create_decimal(best)) for size in range(2, 18))
        return next(each for each in shorter if self.at(each)[2] >= self.f1.max() - 0.001)

    def thinned(self, points: int) -> "Sweep":
        """At most so many thresholds, evenly spaced along the curves."""
        if len(self.thresholds) <= points:
            return self
        columns = self.thresholds, self.precision, self.recall
        steps = [np.abs(np.diff(each, prepend=each[0])) for each in columns]
        along = np.cumsum(steps[0] / steps[0].sum() + steps[1] + steps[2])
        rows: I64 = np.unique(np.searchsorted(along, np.linspace(0, along[-1], points)))
        return Sweep(*(each[rows] for each in columns))


def sweep(scores: F64, hits: Bools, objects: int) -> Sweep:
    """Tied scores are kept or dropped together. Scores must be finite."""
    thresholds, where, boxes = np.unique(-scores, return_inverse=True, return_counts=True)
    found = np.cumsum(np.bincount(where, hits, len(boxes)), dtype=np.float64)
    return Sweep(-thresholds, found / np.cumsum(boxes), found / max(objects, 1))
