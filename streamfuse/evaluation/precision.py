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


def evaluate(
    truth: Table, detections: Table, *, max_detections: int | None = MAX_DETECTIONS
) -> Scores:
    """AP over IoU 0.50 to 0.95 and 101 recall points, by the rules of `match`.

    It is 0 if there are no detections, or no true objects.
    """
    truth, detections = spelt_alike(truth, detections)
    ranking = rank(truth, detections, THRESHOLDS, max_detections, details=False)
    objects = np.bincount(truth.labels[~truth.ignored], minlength=len(truth.names))
    classes = {}
    for label in np.flatnonzero(objects).tolist():
        outcome = ranking.outcome[ranking.starts[label] : ranking.starts[label + 1]]
        count = int(objects[label])
        ap = _average_precision(outcome, count, RECALLS)
        classes[truth.names[label]] = ClassScores(
            float(ap.mean()), float(ap[_AT_50]), float(ap[_AT_75]), count
        )
    rows = [(each.ap, each.ap50, each.ap75) for each in classes.values()]
    mean, at_50, at_75 = np.mean(rows or [(0, 0, 0)], axis=0).tolist()
    return Scores(mean, at_50, at_75, classes)


@kernel
def _average_precision(outcome: Outcomes, objects: int, recalls: F64) -> F64:
    """AP at each threshold, from one label's outcomes, best detection first."""
    result = np.zeros(outcome.shape[1])
    # Precision peaks at true detections, so the curve needs no other points.
    precision = np.empty(objects)
    for level in range(outcome.shape[1]):
        found = counted = 0
        for row in range(len(outcome)):
            counted += outcome[row, level] != IGNORED
            if outcome[row, level] == TRUE:
                precision[found] = (found + 1) / counted
                found += 1
        for at in range(found - 2, -1, -1):
            precision[at] = max(precision[at], precision[at + 1])
        at = 0
        for recall in recalls:
            while at < found and (at + 1) / objects < recall:
                at += 1
            if at < found:
                result[level] += precision[at]
    return result / len(recalls)
