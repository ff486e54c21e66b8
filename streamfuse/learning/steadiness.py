"""How steady each source's edges are, which says how much they count in a fused box.

A box's differences from two independent measurements have only its own error in common, so their
product estimates its variance. Those are two other sources, or else one and its own next frame.
"""

from typing import Any

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.jit.kernel import step
from streamfuse.learning.conventions import LATEST_BOXES, clipped
from streamfuse.learning.partners import BACKING_IOU, NOBODY, Paired, partner
from streamfuse.shapes.shape import Shape

# A source's rows, each a running mean for every number of a box, in the shape's `units` squared:
APART = 0  # its difference from its partners
VARIANCE = 1  # its own error, by two other sources
JITTER = 2  # the same by its next frame, which misses an error that lasts
COUNTS = 3  # the boxes behind each of those, in the first three columns
FIRST_VARIANCE, PRIOR_BOXES, MOST_ERROR = 0.05**2, 20.0, 0.2
# Without a third source, this share of the difference is blamed on each, beside its jitter.
BLAME = 0.2
# Sources that err alike would seem flawless, so none gets less than this share of the most.
LEAST_VARIANCE = 0.3


def fresh_edges(sources: int, numbers: int) -> F64:
    edges = np.zeros((sources, COUNTS + 1, numbers))
    edges[:, :COUNTS] = FIRST_VARIANCE
    return edges


@step
def measure(paired: Paired, row: int, errors: F64, own: F64) -> None:
    """Learn from a backed box, which has these `errors` against its partners."""
    box, close = paired.shape.at(paired.boxes, row), 0
    for other in range(len(paired.say)):
        close += _close_partner(paired, row, other) != NOBODY
    units, rate = box.units(), _count(own, APART)
    for number in range(len(box)):
        error = clipped(errors[number], MOST_ERROR)
        own[APART, number] += rate * (error * error - own[APART, number])
    if close < 2:
        return
    rate = _count(own, VARIANCE)
    for number in range(len(box)):
        summed = squared = 0.0
        for other in range(len(paired.say)):
            found = _close_partner(paired, row, other)
            if found != NOBODY:
                theirs = box.at(paired.boxes, found).written_like(box)
                apart = clipped((box[number] - theirs[number]) / units[number], MOST_ERROR)
                summed, squared = summed + apart, squared + apart * apart
        common = (summed * summed - squared) / (close * (close - 1))
        own[VARIANCE, number] += rate * (common - own[VARIANCE, number])


@step
def _close_partner(paired: Paired, row: int, other: int) -> int:
    """Near-copies err alike, so neither measures the other, and only one measures a third."""
    found, copy = partner(paired, row, other), paired.copies[other]
    if copy != NOBODY and (
        copy == paired.source[row] or NOBODY < partner(paired, row, copy) < found
    ):
        return NOBODY
    return found if paired.overlap[row, other] > BACKING_IOU else NOBODY


@step
def measure_in_time(before: Shape, now: Shape, errors: F32, own: F64) -> None:
    """`errors` are those of the box `before`."""
    rate, units, now = _count(own, JITTER), before.units(), now.written_like(before)
    for number in range(len(now)):
        moved = clipped((before[number] - now[number]) / units[number], MOST_ERROR)
        common = moved * clipped(np.float64(errors[number]), MOST_ERROR)
        own[JITTER, number] += rate * (common - own[JITTER, number])


@step
def _count(own: F64, kind: int) -> float:
    """Count one more box, and return its share of a running mean."""
    own[COUNTS, kind] = min(own[COUNTS, kind] + 1, LATEST_BOXES)
    return float(1 / (own[COUNTS, kind] + PRIOR_BOXES))


@step
def variance(apart: Any, by_two: Any, jitter: Any, threes: Any) -> Any:
    """From a source's three means, and the boxes behind VARIANCE. In Python they may be arrays."""
    share = threes / (threes + PRIOR_BOXES)
    by_one = BLAME * apart + np.maximum(jitter, 0.0)
    return np.maximum(share * by_two + (1 - share) * by_one, 1e-12)


@step
def rate_all(edges: F64, say: F64, out: F64) -> None:
    """By source and number: the precision, over that of the steadiest source with a full say."""
    for source in range(len(edges)):
        own, jitter = edges[source], 0.0
        for number in range(out.shape[1]):
            jitter += own[JITTER, number] / out.shape[1]
        for number in range(out.shape[1]):
            threes = own[COUNTS, VARIANCE]
            out[source, number] = variance(
                own[APART, number], own[VARIANCE, number], jitter, threes
            )
    for number in range(out.shape[1]):
        most, least = 0.0, np.inf
        for source in range(len(edges)):
            if say[source] == 1 and edges[source, COUNTS, APART]:
                most, least = max(most, out[source, number]), min(least, out[source, number])
        least = max(least, LEAST_VARIANCE * most)
        for source in range(len(edges)):
            out[source, number] = min(least / out[source, number], 1.0)
