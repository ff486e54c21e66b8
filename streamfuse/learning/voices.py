"""Keeps a broken source from teaching the others how to draw boxes, and a copy from doing so twice.

The weights cannot do that, since a whole batch is learned from before it is weighed.
"""

from streamfuse.core.arrays import F64, I64
from streamfuse.jit.kernel import step
from streamfuse.learning.ground import CONFIRMED, ECHOED, SUSPECT
from streamfuse.learning.partners import BACKING_IOU, NOBODY, Paired

# A source is an outsider while it is confirmed less than this share as often as most others are.
SELDOM = 0.5
# The say of an outsider, which is less than any other fused source's, and more than a shadow's.
OUTSIDER = 0.1
# The rank of the source that the settings name as the reference, which nothing lowers.
REFERENCE = 3
# Near-copies each have this share of the other's boxes that no third source has.
COPYING, UPTAKE = 0.85, 0.05


@step
def rank(grounds: F64, say: F64, anchors: F64, voices: F64, claims: F64) -> None:
    """Give each source's `say` and `anchors` as they stand now, in `voices` and `claims`."""
    for source in range(len(say)):
        others = ahead = 0
        for other in range(len(say)):
            if other != source and say[other]:
                others += 1
                ahead += grounds[source, CONFIRMED] < SELDOM * grounds[other, CONFIRMED]
        outside = 2 * ahead > max(others, 2) and anchors[source] < REFERENCE
        share = OUTSIDER if outside else 1.0
        voices[source], claims[source] = share * say[source], share * anchors[source]


@step
def note_echo(paired: Paired, row: int, own: F64) -> None:
    """Follow which one source backs this one's boxes where no others do."""
    backers, backer = 0, NOBODY
    for other in range(len(paired.say)):
        if paired.say[other] and paired.overlap[row, other] > BACKING_IOU:
            backers, backer = backers + 1, other
    if backers < 2:
        if backers and own[ECHOED] < 0.5 and backer != own[SUSPECT]:
            own[SUSPECT], own[ECHOED] = backer, 0.0
        own[ECHOED] += UPTAKE * ((backer == own[SUSPECT]) - own[ECHOED])


@step
def find_copies(grounds: F64, copies: I64) -> None:
    """By source: its near-copy, or NOBODY."""
    for source in range(len(copies)):
        other = int(grounds[source, SUSPECT])
        echoed = min(grounds[source, ECHOED], grounds[other, ECHOED]) > COPYING
        copies[source] = other if echoed and grounds[other, SUSPECT] == source else NOBODY
