"""The members of a fused box vote on each pixel of its mask, a run at a time."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.jit.interpreting import meanwhile
from streamfuse.jit.kernel import kernel

# A mask's edges, and its pull.
Ballot = tuple[I64, float]

# The share of the pull that a pixel needs. It is under a half, since a pixel raises a mask's
# expected IoU, J, once its chance is above J / (1 + J), and a good mask's J is a little over 0.8.
QUORUM = 0.45
NOWHERE = 1 << 62
# So many take the interpreter about as long as the vote takes to compile.
FEW_EDGES = 200_000


def voted(boxes: Sequence[Sequence[Ballot]]) -> list[I64]:
    """For each box, the edges of the pixels that have a QUORUM. Its masks are of one size."""
    if not boxes:
        return []
    edges, pulls = zip(*(ballot for ballots in boxes for ballot in ballots), strict=True)
    starts, firsts = (np.array([0, *accumulate(map(len, each))]) for each in (edges, boxes))
    # The service cannot know beforehand that masks will come, and must not stop to compile.
    with meanwhile(starts[-1] <= FEW_EDGES):
        out, bounds = _vote(np.concatenate(edges), starts, np.array(pulls), firsts)
    return [out[start:stop] for start, stop in pairwise(bounds.tolist())]


@kernel
def _vote(edges: I64, starts: I64, pulls: F64, firsts: I64) -> tuple[I64, I64]:
    """`starts` has each mask's first edge, and `firsts` each box's first mask."""
    out, bounds = np.empty(len(edges), np.int64), np.zeros(len(firsts), np.int64)
    ahead, count = starts.copy(), 0
    for box in range(len(firsts) - 1):
        place, inside = 0, False
        while place < NOWHERE:
            support, total, following = 0.0, 0.0, NOWHERE
            for mask in range(firsts[box], firsts[box + 1]):
                while ahead[mask] < starts[mask + 1] and edges[ahead[mask]] <= place:
                    ahead[mask] += 1
                if ahead[mask] < starts[mask + 1]:
                    following = min(following, edges[ahead[mask]])
                # Past an odd number of its edges, a mask covers the place.
                support += pulls[mask] * ((ahead[mask] - starts[mask]) & 1)
                total += pulls[mask]
            if (support > QUORUM * total) != inside:
                out[count], count, inside = place, count + 1, not inside
            place = following
        bounds[box + 1] = count
    return out, bounds
