"""Objects that stay where they are, such as parked cars.

A filter follows every passer-by that cuts into such an object's box, and may end on its neighbour.
So a track also has a *home*, the running mean of its boxes, and is looked for there while that
fits them nearly as well as the filter does.
"""

from streamfuse.core.arrays import F32
from streamfuse.jit.kernel import step
from streamfuse.shapes.box import BOX, Box
from streamfuse.tracking.motion import (
    GROWTH_X,
    HEIGHT,
    HOME,
    ROAMING,
    SEEN,
    SPEED_X,
    WIDTH,
    X,
    Y,
    box_of,
)

UPTAKE, ROAMING_UPTAKE = 0.06, 0.04
# Home may miss by so many times as much as the filter, and by a little more.
ALLOWANCE, SLACK = 1.75, 0.005
LEAST_SEEN = 25
# An object has set off once the filter overlaps its home by less than this.
LEAVING_IOU = 0.55


@step
def home_of(tracks: F32, row: int) -> Box:
    x1, y1, x2, y2 = BOX.at(tracks[:, HOME:], row)
    return Box(x1 + 0.0, y1 + 0.0, x2 + 0.0, y2 + 0.0)


@step
def is_at_rest(tracks: F32, row: int) -> bool:
    settled = (tracks[row, SEEN] > LEAST_SEEN) & (tracks[row, ROAMING] < SLACK)
    return bool(settled and home_of(tracks, row).similarity(box_of(tracks, row)) > LEAVING_IOU)


@step
def go_home(tracks: F32, row: int) -> None:
    """For one at rest that is not seen."""
    home = home_of(tracks, row)
    tracks[row, X], tracks[row, Y] = home.centre()
    tracks[row, WIDTH], tracks[row, HEIGHT], _, _ = home.units()
    for axis in range(2):
        tracks[row, SPEED_X + axis] = tracks[row, GROWTH_X + axis] = 0.0


@step
def keep_home(tracks: F32, row: int, box: Box, overlap: float) -> None:
    """Take in a track's box, which the filter had foreseen with that `overlap`."""
    own, home = tracks[row], home_of(tracks, row)
    if not home.is_valid():
        home = box
    roaming = 1 - home.similarity(box) - ALLOWANCE * (1 - overlap)
    own[ROAMING] += max(ROAMING_UPTAKE, 1 / own[SEEN]) * (roaming - own[ROAMING])
    for edge in range(len(box)):
        own[HOME + edge] = home[edge] + max(UPTAKE, 1 / own[SEEN]) * (box[edge] - home[edge])
