"""A model's curves laid end to end, and their lookup."""

from collections.abc import Sequence

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.jit.kernel import step
from streamfuse.model.format import Calibration, Curve

NO_CURVE = -1
SCORE, PROBABILITY, PRECISION, RECALL, QUALITY = range(COLUMNS := 5)
# The knots, in those columns, and where each curve's start. It is a plain tuple because numba takes
# four times as long to tell the type of a named one, at every call.
Curves = tuple[F64, I64]


def lay_out(curves: Sequence[Calibration]) -> Curves:
    starts = np.cumsum([0, *(len(curve.scores) for curve in curves)], dtype=np.int64)
    knots = np.zeros((starts[-1], COLUMNS))
    for curve, rows in zip(curves, np.split(knots, starts[1:-1]), strict=False):
        rows[:, SCORE], rows[:, PROBABILITY] = curve.scores, curve.probability
        if isinstance(curve, Curve):
            rows[:, PRECISION], rows[:, RECALL] = curve.precision, curve.recall
            rows[:, QUALITY] = curve.quality
    return knots, starts


@step
def look_up(curves: Curves, curve: int, score: float) -> tuple[float, float, float, float]:
    """Probability, precision, recall and quality at a score: linear between knots, flat beyond."""
    knots, starts = curves
    low, stop = starts[curve], starts[curve + 1]
    count = stop - low
    while count > 1:
        half = count >> 1
        low = low + half if knots[low + half, SCORE] <= score else low
        count -= half
    high, along = low, 0.0
    if low + 1 < stop and score > knots[low, SCORE]:
        high = low + 1
        along = (score - knots[low, SCORE]) / (knots[high, SCORE] - knots[low, SCORE])
    below, above = knots[low], knots[high]
    return (
        below[PROBABILITY] + along * (above[PROBABILITY] - below[PROBABILITY]),
        below[PRECISION] + along * (above[PRECISION] - below[PRECISION]),
        below[RECALL] + along * (above[RECALL] - below[RECALL]),
        below[QUALITY] + along * (above[QUALITY] - below[QUALITY]),
    )
