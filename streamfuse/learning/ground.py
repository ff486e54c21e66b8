"""A source's ground: the places and sizes at which it has found what the others find.

It is a rectangle around the centres of those boxes, and a range of their sizes, so it needs no
image size and no unit. Until another source has backed it, it is where it reports anything.
"""

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step
from streamfuse.learning.vocabulary import earning
from streamfuse.shapes.shape import Shape

RIGHT, LEFT, BOTTOM, TOP, LARGEST, SMALLEST = range(BOUNDS := 6)
# After the bounds: what they rest on.
BASIS = BOUNDS
NOTHING, REPORTED, BACKED = range(3)
# Then how often its boxes have lately been backed, and been the others' at another scale.
CONFIRMED, RESCALED = BASIS + 1, BASIS + 2
UPTAKE = 0.05
# Then the count of its latest boxes, and the share of them that lay on nobody else's ground.
BOXES, ABROAD = BASIS + 3, BASIS + 4
# Then the source that it may be a copy of, and how much that echoes it; see `voices`.
SUSPECT, ECHOED = BASIS + 5, BASIS + 6
# Then, by bound, the mass of the others' latest boxes beyond it, and of those that it had all the
# same. While it often has, the bound is only too near, and its silence counts beyond it.
OFFERED = ECHOED + 1
FOUND = OFFERED + BOUNDS
COLUMNS = FOUND + BOUNDS
MEMORY = 30.0
# The shares by which a bound moves out, and in, towards a sampled frame's boxes. So a stray box
# moves it only part of the way, and for a while.
GROWTH, DECAY = 0.5, 0.003
# Until this share of a source's boxes is backed, that may be chance. Its bounds then only drift,
# but for short steps outwards, or a specialist's stray boxes would take in the others' ground.
PROVEN, DRIFT, SHORT_STEP = 0.2, 0.01, 1.0  # the step is in sizes of its usual smallest box
MARGIN = 0.4  # of a box's side

Reach = tuple[float, float, float, float, float, float]


@step
def reach_of(box: Shape, margin: float) -> Reach:
    """How far a box lies in the direction of each bound, less a `margin`."""
    around = box.envelope()
    (x, y), size, (width, height, _, _) = around.centre(), np.sqrt(around.area()), around.units()
    across, down, larger = margin * width, margin * height, margin * size
    return x - across, -x - across, y - down, -y - down, size - larger, -size - larger


@step
def covers(grounds: F64, source: int, reach: Reach, beyond: F64) -> tuple[bool, float]:
    """Whether a box is on a source's ground, and how far its silence counts there."""
    inside = grounds[source, BASIS] != NOTHING
    earned = 1.0 * inside
    for bound in range(BOUNDS):
        within = reach[bound] <= grounds[source, bound]
        inside, earned = inside & within, min(earned, 1.0 if within else beyond[source, bound])
    return bool(inside), earned


@step
def basis_of(grounds: F64, source: int, backed: bool) -> int:
    proven = grounds[source, BASIS] == BACKED or grounds[source, CONFIRMED] > PROVEN
    return BACKED if backed and proven else REPORTED


@step
def take_in(extents: F64, source: int, reach: Reach, basis: int) -> None:
    """Widen the ground of one frame by a box. Backed boxes displace all others."""
    if basis >= extents[source, BASIS]:
        afresh, extents[source, BASIS] = basis > extents[source, BASIS], basis
        for bound in range(BOUNDS):
            far = extents[source, bound]
            extents[source, bound] = reach[bound] if afresh else max(far, reach[bound])


@step
def follow(grounds: F64, extents: F64) -> None:
    """Move each source's ground towards that of one frame."""
    for source in range(len(grounds)):
        basis, before = extents[source, BASIS], grounds[source, BASIS]
        if basis != NOTHING and basis >= before:
            grounds[source, BASIS], short = basis, -SHORT_STEP * grounds[source, SMALLEST]
            for bound in range(BOUNDS):
                far, now = extents[source, bound], grounds[source, bound]
                share = GROWTH if far > now else DECAY
                if basis == REPORTED and not 0 < far - now < short:
                    share = DRIFT
                grounds[source, bound] = far if basis > before else now + share * (far - now)


@step
def count_beyond(grounds: F64, source: int, reach: Reach, found: bool, mass: float) -> None:
    """Enter another source's box, which this one has `found` or not."""
    own, kept = grounds[source], 1 - mass / MEMORY
    for bound in range(BOUNDS if own[BASIS] == BACKED else 0):
        if reach[bound] > own[bound]:
            own[FOUND + bound] = kept * own[FOUND + bound] + mass * found
            own[OFFERED + bound] = kept * own[OFFERED + bound] + mass


@step
def earn_beyond(grounds: F64, beyond: F64) -> None:
    """By source and bound: how far its silence counts beyond it."""
    for source in range(len(grounds)):
        for bound in range(BOUNDS):
            found, offered = grounds[source, FOUND + bound], grounds[source, OFFERED + bound]
            beyond[source, bound] = earning(found, offered + 1)
