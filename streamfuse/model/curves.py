"""A model's curves laid end to end, and their lookup."""

from collections.abc import Sequence

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.jit.kernel import step
from streamfuse.model.format import Calibration, Curve

NO_CURVE = -1
SCORE, PROBABILITY, PRECISION, RECALL, QUALITY = range(COLUMNS := 5)
# The knots, by those columns, and where each curve's start. It is a plain tuple because numba takes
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
    return np.ascontiguousarray(knots.T), starts


@step
def look_up(curves: Curves, curve: int, score: float) -> tuple[float, float, float, float]:
    """Probability, precision, recall and quality at a score: linear between knots, flat beyond."""
    knots, starts = curves
    low, stop = np.uint64(starts[curve]), np.uint64(starts[curve + 1] - 1)
    # Counting takes a few vector instructions, and no guesses, which a bisection would get wrong.
    for knot in range(low + np.uint64(1), stop + np.uint64(1)):
        low += np.uint64(knots[SCORE, knot] <= score)
    high, beyond = min(low + np.uint64(1), stop), max(score - knots[SCORE, low], 0.0)
    along = beyond / (knots[SCORE, high] - knots[SCORE, low]) if high > low else 0.0
    return (
        _between(knots, PROBABILITY, low, high, along),
        _between(knots, PRECISION, low, high, along),
        _between(knots, RECALL, low, high, along),
        _between(knots, QUALITY, low, high, along),
    )


@step
def _between(knots: F64, column: int, low: np.uint64, high: np.uint64, along: float) -> float:
    return np.float64(knots[column, low] + along * (knots[column, high] - knots[column, low]))
