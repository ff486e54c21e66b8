"""Whether scores can be read as probabilities."""

from dataclasses import dataclass

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Table
from streamfuse.evaluation.matching import match

BINS = 10


@dataclass(frozen=True)
class Reliability:
    """For each score bin that holds a box: its mean `score`, and the share that is `true`."""

    score: F64
    true: F64
    boxes: I64

    @property
    def error(self) -> float:
        """The expected calibration error: the mean gap between the two. 0 without boxes."""
        return float(np.abs(self.score - self.true) @ self.boxes / max(self.boxes.sum(), 1))

    def above(self, score: float) -> "Reliability":
        kept = self.score >= score
        return Reliability(self.score[kept], self.true[kept], self.boxes[kept])


def reliability(scores: F64, hits: Bools, bins: int = BINS) -> Reliability:
    """Bins are of equal width over 0..1. A score outside that range joins the nearest."""
    where = np.clip(scores * bins, 0, bins - 1).astype(np.int64)
    boxes = np.bincount(where, minlength=bins)
    used = boxes > 0
    score, true = (np.bincount(where, each, bins)[used] / boxes[used] for each in (scores, hits))
    return Reliability(score, true, boxes[used])


def calibration_error(truth: Table, detections: Table, *, least_score: float = 0.0) -> float:
    """The expected calibration error over all labels. A box is true if it matches at IoU 0.5.

    A mass of boxes scored near 0 makes any detector look calibrated; `least_score` leaves it out.
    """
    matches = match(truth, detections, 0.5, max_detections=None)
    counted = ~matches.ignored[0] & (detections.scores >= least_score)
    return reliability(detections.scores[counted], matches.true[0][counted]).error
