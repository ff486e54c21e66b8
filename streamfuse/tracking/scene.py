"""What a stream's tracks have in common: how restless they are, and how the camera moves."""

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.jit.kernel import step
from streamfuse.shapes.box import BOX
from streamfuse.tracking.matching import Matches
from streamfuse.tracking.motion import (
    ERROR,
    FILTERS,
    HOME,
    PLACE,
    SPEED_X,
    STRENGTH,
    WIDTH,
    X,
    doubt,
    miss,
)

# A scene has two numbers from each of these. By filter: its agility, and its `lagging` in this
# frame. By axis, in squared sides: how far the tracks miss their boxes together, and apart.
AGILITY, LAGGING, TOGETHER, APART, NUMBERS = range(0, 10, 2)
FIRST_SCENE = np.array([1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.003, 0.003])
# Agility stays within this factor of 1, and its logarithm moves by at most so much in a frame.
MOST_AGILITY, LARGEST_STEP = 10.0, 0.7
UPTAKE = 0.05
# Of the camera's shift in one frame, this share is taken to go on.
PANNING = 0.12
# The variance of a usual box, and the squared surprise at which one counts by half.
USUAL_NOISE, OUTLIER = 2.5, 4.0


@step
def adapt(scene: F64, uptake: float) -> None:
    """Make each filter as agile as leaves it missing to neither side more than the other."""
    for kind in range(FILTERS):
        change = min(max(uptake * scene[LAGGING + kind], -LARGEST_STEP), LARGEST_STEP)
        agility = scene[AGILITY + kind] * np.exp(change if np.isfinite(change) else 0.0)
        scene[AGILITY + kind] = min(max(agility, 1 / MOST_AGILITY), MOST_AGILITY)
        scene[LAGGING + kind] = 0.0


@step
def follow_camera(
    tracks: F32, count: int, boxes: int, matches: Matches, guided: bool, scene: F64
) -> None:
    """Shift all tracks by what the matched ones missed in common, as far as that is no chance."""
    for axis in range(2):
        total = squares = missed = missed_squares = sides = np.float64(0)
        for box in range(boxes):
            track = matches.track[box]
            if track >= 0:
                share = miss(tracks, track, BOX.at(matches.boxes, box), X + axis, guided)
                side = np.float64(tracks[track, WIDTH + axis])
                usual = doubt(tracks, track, PLACE, guided) + USUAL_NOISE
                weight = matches.quality[box] * tracks[track, STRENGTH] / (side * side)
                weight /= usual + (share / ERROR) ** 2 / OUTLIER
                total, squares, sides = total + weight, squares + weight**2, sides + weight * side
                missed += weight * share * side
                missed_squares += (weight * share * side) ** 2
        alone, area = squares / total**2, (sides / total) ** 2
        # Products of different tracks' misses have the camera's variance, and none of the noise.
        together = (missed**2 - missed_squares) / (total**2 - squares) / area
        if alone < 0.99 and np.isfinite(together):
            uptake, apart = UPTAKE * (1 - alone), missed_squares / squares / area - together
            scene[TOGETHER + axis] += uptake * (together - scene[TOGETHER + axis])
            scene[APART + axis] += uptake * (apart - scene[APART + axis])
        camera = 2 * max(scene[TOGETHER + axis], 0.0)
        shift = missed / total * camera / (camera + max(scene[APART + axis], 1e-6) * alone)
        for track in range(count if np.isfinite(shift) else 0):
            for column in X + axis, HOME + axis, HOME + 2 + axis:
                tracks[track, column] += shift
            tracks[track, SPEED_X + axis] += PANNING * shift
