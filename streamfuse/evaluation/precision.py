"""COCO average precision."""

from dataclasses import dataclass

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.core.batch import Table
from streamfuse.evaluation.matching import (
    IGNORED,
    MAX_DETECTIONS,
    THRESHOLDS,
    TRUE,
    Outcomes,
    rank,
)
from streamfuse.evaluation.spelling import spelt_alike
from streamfuse.jit.kernel import kernel

RECALLS = np.linspace(0, 1, 101)
_AT_50, _AT_75 = 0, 5


@dataclass(frozen=True)
class ClassScores:
    """One label's AP, in 0..1, and its number of true objects."""

    ap: float
    ap50: float
    ap75: float
    objects: int


@dataclass(frozen=True)
class Scores:
    """AP in 0..1: the mean over `classes`, which are the labels that have a true object."""

    ap: float
    ap50: float
    ap75: float
    classes: dict[str, ClassScores]

    @classmethod
    def of(cls, classes: dict[str, ClassScores]) -> "Scores":
        rows = [(each.ap, each.ap50, each.ap75) for each in classes.values()]
        mean, at_50, at_75 = np.mean(rows or [(0, 0, 0)], axis=0).tolist()
        return cls(mean, at_50, at_75, classes)


def evaluate(
    truth: Table,
    detections: Table,
    *,
    max_detections: int | None = MAX_DETECTIONS,
    weights: tuple[F64, F64] | None = None,
) -> Scores:
    """AP over IoU 0.50 to 0.95 and 101 recall points, by the rules of `match`.

    It is 0 if there are no detections, or no true objects. `weights` are how much each row of
    the truth and of the detections counts; a hit must count as much as its object.
    """
    truth, detections = spelt_alike(truth, detections)
    ranking = rank(truth, detections, THRESHOLDS, max_detections, details=False)
    objects = np.bincount(truth.labels[~truth.ignored], minlength=len(truth.names))
    true, detected = weights or (np.ones(len(truth)), np.ones(len(detections)))
    totals, classes = np.bincount(truth.labels, true * ~truth.ignored), {}
    for label in np.flatnonzero(objects).tolist():
        own, count = slice(*ranking.starts[label : label + 2]), int(objects[label])
        shares = detected[ranking.rows[own]]
        ap = _average_precision(ranking.outcome[own], shares, totals[label], RECALLS)
        classes[truth.names[label]] = ClassScores(
            float(ap.mean()), float(ap[_AT_50]), float(ap[_AT_75]), count
        )
    return Scores.of(classes)


@kernel
def _average_precision(outcome: Outcomes, weights: F64, objects: float, recalls: F64) -> F64:
    """AP at each threshold, from one label's outcomes, best detection first."""
    result = np.zeros(outcome.shape[1])
    # Precision peaks at true detections, so the curve needs no other points.
    precision, reached = np.empty(len(outcome)), np.empty(len(outcome))
    for level in range(outcome.shape[1]):
        found, right, counted = 0, 0.0, 0.0
        for row in range(len(outcome)):
            counted += weights[row] * (outcome[row, level] != IGNORED)
            if outcome[row, level] == TRUE:
                right += weights[row]
                precision[found], reached[found] = right / counted, right / objects
                found += 1
        for at in range(found - 2, -1, -1):
            precision[at] = max(precision[at], precision[at + 1])
        at = 0
        for recall in recalls:
            while at < found and reached[at] < recall:
                at += 1
            if at < found:
                result[level] += precision[at]
    return result / len(recalls)
