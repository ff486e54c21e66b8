"""The members of a fused box vote on each pixel of its mask, a run at a time."""

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.runs import Edges
from streamfuse.jit.interpreting import meanwhile
from streamfuse.jit.kernel import kernel

# The share of the pull that a pixel needs. It is under a half, since a pixel raises a mask's
# expected IoU, J, once its chance is above J / (1 + J), and a good mask's J is a little over 0.8.
QUORUM = 0.45
NOWHERE = 1 << 62
# So many take the interpreter about as long as the vote takes to compile.
FEW_EDGES = 200_000


def voted(edges: I64, starts: I64, stops: I64, pulls: F64, firsts: I64) -> Edges:
    """For each box, the pixels that have a QUORUM. Where none has, the surest mask is better.

    `starts`, `stops` and `pulls` go by mask. `firsts` has each box's first mask, and the end. A
    box's masks are of one size, none is empty, and its surest comes first.
    """
    # The service cannot know beforehand that masks will come, and must not stop to compile.
    with meanwhile(len(edges) <= FEW_EDGES):
        out, bounds = _vote(edges, starts, stops, pulls, firsts)
    return Edges(out[: bounds[-1]], bounds)


@kernel
def _vote(edges: I64, starts: I64, stops: I64, pulls: F64, firsts: I64) -> tuple[I64, I64]:
    out, bounds = np.empty(len(edges), np.int64), np.zeros(len(firsts), np.int64)
    ahead, nexts, count = starts.copy(), np.empty(len(starts), np.int64), 0
    votes = np.zeros(len(starts))
    for box in range(len(firsts) - 1):
        first, stop, total, place, inside = firsts[box], firsts[box + 1], 0.0, NOWHERE, False
        for mask in range(first, stop):
            total, nexts[mask] = total + pulls[mask], edges[starts[mask]]
            place = min(place, nexts[mask])
        while place < NOWHERE:
            support, following = 0.0, NOWHERE
            for mask in range(np.uint64(first), np.uint64(stop)):
                while nexts[mask] == place:
                    ahead[mask] = at = ahead[mask] + 1
                    nexts[mask] = edges[at] if at < stops[mask] else NOWHERE
                    votes[mask] = pulls[mask] - votes[mask]
                support, following = support + votes[mask], min(following, nexts[mask])
            if (support > QUORUM * total) != inside:
                out[count], count, inside = place, count + 1, not inside
            place = following
        if count == bounds[box]:
            for at in range(starts[first], stops[first]):
                out[count], count = edges[at], count + 1
        bounds[box + 1] = count
    return out, bounds
