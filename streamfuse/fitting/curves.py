"""Curves from scored boxes that are known to be right or wrong."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, Bools
from streamfuse.model.format import Calibration, Curve

MAX_KNOTS = 32
# A label's curve is shrunk to the pooled one, which counts as this many boxes at each knot.
PRIOR_BOXES = 30.0
# The share of a probability that rises evenly from knot to knot. Where the data are flat, it
# keeps different scores apart, and is large enough to do so in float32.
TILT = 0.004
DECIMALS = 6


class Outcomes(NamedTuple):
    scores: F64
    hits: Bools


def fit_calibration(
    outcomes: Outcomes, pooled: Calibration | None = None, weights: F64 | None = None
) -> Calibration:
    """The local probability of a hit. It rises strictly, so it never changes a ranking."""
    knots = _knots(outcomes, pooled)
    prior = np.interp(knots, pooled.scores, pooled.probability) if pooled else None
    return Calibration(
        scores=knots.tolist(), probability=_local_mean(*outcomes, knots, prior, weights)
    )


def _local_mean(
    scores: F64, hits: Bools | F64, knots: F64, prior: F64 | None, weights: F64 | None
) -> list[float]:
    # Each box is shared between the knots on either side, just as a lookup will mix them.
    place = np.interp(scores, knots, np.arange(len(knots)))
    low = place.astype(np.int64)
    sides, shares = np.r_[low, low + 1], np.r_[1 - (place - low), place - low]
    if weights is not None:
        shares *= np.tile(weights, 2)
    boxes = np.bincount(sides, shares, len(knots) + 1)[:-1]
    right = np.bincount(sides, shares * np.tile(hits, 2), len(knots) + 1)[:-1]
    strength = PRIOR_BOXES
    if prior is None:
        prior, strength = np.full(len(knots), 0.5), 1 / len(knots)
    counts = (boxes + strength).astype(np.float64)
    rising = _isotonic((right + strength * prior) / counts, counts)
    return _shares((1 - TILT) * rising + TILT * np.linspace(0, 1, len(knots)))


def fit_curve(
    outcomes: Outcomes,
    objects: int,
    pooled: Curve | None = None,
    grades: F64 | None = None,
    weights: F64 | None = None,
) -> Curve:
    """Also the precision and recall, among `objects`, of a threshold at each knot.

    Its quality is the local mean of the `grades`, or else of the hits.
    """
    local = fit_calibration(outcomes, pooled, weights)
    knots = np.array(local.scores)
    kept, right = (
        len(scores) - np.searchsorted(np.sort(scores), knots)
        for scores in (outcomes.scores, outcomes.scores[outcomes.hits])
    )
    if pooled:
        precision = right + PRIOR_BOXES * np.interp(knots, pooled.scores, pooled.precision)
        recall = right + PRIOR_BOXES * np.interp(knots, pooled.scores, pooled.recall)
        precision, recall = precision / (kept + PRIOR_BOXES), recall / (objects + PRIOR_BOXES)
    else:
        precision, recall = right / kept, right / max(objects, 1)
    prior = np.interp(knots, pooled.scores, pooled.quality) if pooled else None
    return Curve(
        scores=local.scores,
        probability=local.probability,
        precision=_shares(precision),
        recall=_shares(recall),
        quality=_local_mean(
            outcomes.scores, outcomes.hits if grades is None else grades, knots, prior, weights
        ),
    )


def _knots(outcomes: Outcomes, pooled: Calibration | None) -> F64:
    """Distinct scores from the lowest to the highest, more of them for more boxes."""
    scores, hits = outcomes
    # Hits get half of the knots, or a flood of near-zero scores would take them all.
    mass = len(scores) / 2 / np.maximum(np.where(hits, hits.sum(), (~hits).sum()), 1)
    if pooled:
        scores = np.r_[scores, pooled.scores]
        mass = np.r_[mass, np.full(len(pooled.scores), PRIOR_BOXES)]
    order = np.argsort(scores, kind="stable")
    below = np.cumsum(mass[order])
    count = int(np.clip(2 * np.cbrt(below[-1]), 2, MAX_KNOTS))
    chosen = np.searchsorted(below, np.linspace(0, below[-1], count))
    return np.unique(scores[order[chosen]])


def _isotonic(values: F64, weights: F64) -> F64:
    """Pool adjacent violators, then join the pools' centres by lines rather than by steps."""
    pools: list[F64] = []  # sums of weight, of weight times value, and of weight times place
    for place, (value, weight) in enumerate(zip(values, weights, strict=True)):
        pool = weight * np.array([1, value, place])
        while pools and pools[-1][1] / pools[-1][0] >= pool[1] / pool[0]:
            pool += pools.pop()
        pools.append(pool)
    total, value_sum, place_sum = np.transpose(pools)
    return np.asarray(np.interp(np.arange(len(values)), place_sum / total, value_sum / total))


def _shares(values: F64) -> list[float]:
    shares: list[float] = np.clip(values, 0, 1).round(DECIMALS).tolist()
    return shares
