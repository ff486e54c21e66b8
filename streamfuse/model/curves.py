"""A model's curves laid end to end, and their lookup."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.jit.kernel import step
from streamfuse.model.format import Calibration, Curve

NO_CURVE = -1


class Curves(NamedTuple):
    """Curve c has the knots `starts[c]` to `starts[c + 1]`."""

    knots: F64  # score, probability, precision, recall, quality
    starts: I64


def lay_out(curves: Sequence[Calibration]) -> Curves:
    starts = np.cumsum([0, *(len(curve.scores) for curve in curves)], dtype=np.int64)
    knots = np.zeros((starts[-1], 5))
    for curve, rows in zip(curves, np.split(knots, starts[1:-1]), strict=False):
        rows[:, 0], rows[:, 1] = curve.scores, curve.probability
        if isinstance(curve, Curve):
            rows[:, 2], rows[:, 3], rows[:, 4] = curve.precision, curve.recall, curve.quality
    return Curves(knots, starts)


@step
def look_up(knots: F64, start: int, stop: int, score: float) -> tuple[float, float, float, float]:
    """Probability, precision, recall and quality at a score: linear between knots, flat beyond."""
    low, count = start, stop - start
    while count > 1:
        half = count >> 1
        low = low + half if knots[low + half, 0] <= score else low
        count -= half
    high, along = low, 0.0
    if low + 1 < stop and score > knots[low, 0]:
        high = low + 1
        along = (score - knots[low, 0]) / (knots[high, 0] - knots[low, 0])
    return (
        knots[low, 1] + along * (knots[high, 1] - knots[low, 1]),
        knots[low, 2] + along * (knots[high, 2] - knots[low, 2]),
        knots[low, 3] + along * (knots[high, 3] - knots[low, 3]),
        knots[low, 4] + along * (knots[high, 4] - knots[low, 4]),
    )
