"""Finds the sources that have never seen what the others see, and yet seem sound.

Sources that split an image into strips, or by the size of the objects, have grounds that overlap.
What tells such a source from a broken one is that its boxes last from frame to frame, or that they
keep to other places or sizes. Its silence and the others' then say nothing of each other.
"""

from typing import Any

import numpy as np

from streamfuse.core.arrays import F32, F64, Bools
from streamfuse.jit.kernel import step
from streamfuse.learning.partners import BACKING_IOU, NOBODY, Paired, partner
from streamfuse.learning.persistence import ALONE, CONFIRMED, LASTING

# A source's record. First, running means over its own boxes, and the mass behind them:
BACKED, PARTNERED, MASS = range(3)
MOMENTS = 3  # of x, y and the logarithm of the size, and then of their squares
AXES = 3
# Then the shares of the others' boxes that it had too, and had a partner for; and their mass.
FINDING, PARTNERING, OFFERED = range(MOMENTS + 2 * AXES, MOMENTS + 2 * AXES + 3)
KNOWN = OFFERED + 1  # 1 once it has agreed with the others, which holds for good
COLUMNS = KNOWN + 1
LATEST_MASS = 300.0

# To agree is to share this much, either way round. It is known once that is beyond chance.
AGREEING, CHANCE = 0.35, 1.2
# The share of its boxes that must last. Or else they last at most so much less than the others',
# and their mean lies so many standard deviations from theirs.
LEAST_LASTING, LESS_LASTING, APART, LEAST_MASS = 0.7, 0.25, 1.5, 4.0
# Its offsets are believed between these shares of partners, either way round. Fewer are neighbours.
MEETING = 0.35, 0.55


@step
def enter(paired: Paired, row: int, mass: float, backed: bool, knows: F32, records: F64) -> None:
    """Take in a box, if some other source `knows` its label."""
    source, box = paired.source[row], paired.shape.at(paired.boxes, row).envelope()
    partnered = shared = False
    for other in range(len(records)):
        met = partner(paired, row, other) != NOBODY
        if other != source and knows[other] and paired.say[source]:
            found, theirs = paired.overlap[row, other] > BACKING_IOU, records[other]
            theirs[OFFERED] = min(theirs[OFFERED] + mass, LATEST_MASS)
            theirs[FINDING] += mass / theirs[OFFERED] * (found - theirs[FINDING])
            theirs[PARTNERING] += mass / theirs[OFFERED] * (met - theirs[PARTNERING])
        partnered |= met
        shared |= other != source and knows[other] > 0 and paired.say[other] > 0
    if not shared:
        return
    own, (x, y) = records[source], box.centre()
    own[MASS] = min(own[MASS] + mass, LATEST_MASS)
    rate, size = mass / own[MASS], np.log(box.area()) / 2
    own[BACKED] += rate * (backed - own[BACKED])
    own[PARTNERED] += rate * (partnered - own[PARTNERED])
    for at, value in enumerate((x, y, size, x * x, y * y, size * size)):
        own[MOMENTS + at] += rate * (value - own[MOMENTS + at])


@step
def find(records: F64, habits: F64, say: F64, strangers: Bools) -> None:
    """`habits` are those of `persistence`."""
    for source in range(len(records)):
        own = records[source]
        for share, mass in ((own[BACKED], own[MASS]), (own[FINDING], own[OFFERED])):
            if (share - AGREEING) * np.sqrt(mass) > CHANCE:
                own[KNOWN] = 1.0
        strangers[source] = False
        if own[MASS] and not own[KNOWN] and max(own[BACKED], own[FINDING]) < AGREEING:
            apart, lasting = True, habits[source, ALONE, LASTING]
            for other in range(len(records)):
                if other != source and say[other] and records[other, MASS]:
                    # From a moving camera, boxes of other frames keep apart too.
                    as_steady = lasting > habits[other, CONFIRMED, LASTING] - LESS_LASTING
                    apart &= as_steady and _keep_apart(own, records[other])
            strangers[source] = apart or lasting > LEAST_LASTING


@step
def _keep_apart(one: F64, other: F64) -> bool:
    apart = False
    for at in range(MOMENTS, MOMENTS + AXES):
        variance = (one[at + AXES] - one[at] ** 2 + other[at + AXES] - other[at] ** 2) / 2
        apart |= (one[at] - other[at]) ** 2 > APART**2 * variance
    return apart and min(one[MASS], other[MASS]) >= LEAST_MASS


@step
def meeting(record: F64) -> Any:
    """From 0 to 1: how far a source's partners are boxes of the same objects.

    In Python also of many sources, with the columns along the first axis.
    """
    share = np.maximum(record[PARTNERED], record[PARTNERING])
    return np.minimum(np.maximum((share - MEETING[0]) / (MEETING[1] - MEETING[0]), 0.0), 1.0)
