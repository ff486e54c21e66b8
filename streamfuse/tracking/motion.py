"""One track: a Kalman filter with constant velocity, and its record of being seen.

A track is a row of float32, so a checkpoint holds exactly what the next frame would read.
Variances are relative to the error of a perfect-quality box, so the unit of coordinates drops out.
"""

import numpy as np

from streamfuse.core.arrays import F32
from streamfuse.jit.kernel import step
from streamfuse.shapes.box import Box

X, Y, WIDTH, HEIGHT, SPEED_X, SPEED_Y = range(6)
PLACE_VARIANCE, COVARIANCE, SPEED_VARIANCE, SIZE_VARIANCE = range(6, 10)
# LABEL is the model's number for it, or -1.
LABEL, STRENGTH, SEEN, UNSEEN, MISFIT = range(10, 15)
# From here, by edge: the running mean of by how much it was missed, as a share of a side.
LAG = 15
# KEY is a checksum of its label, which outlasts a batch and a model.
KEY, ID_LOW, ID_HIGH, COLUMNS = range(19, 23)

# How much of its strength and misfit a track takes from each new box.
UPTAKE = 0.2
FIRST_MISFIT = 0.2
# How fast size and speed wander, against place.
SIZE_DRIFT, SPEED_DRIFT = 0.4, 0.004
LAG_DRIFT = 1000.0


@step
def box_of(tracks: F32, row: int) -> Box:
    x, y = float(tracks[row, X]), float(tracks[row, Y])
    across, down = 0.5 * tracks[row, WIDTH], 0.5 * tracks[row, HEIGHT]
    return Box(x - across, y - down, x + across, y + down)


@step
def _noise(quality: float) -> float:
    return 1 / (quality + 0.05) ** 2


@step
def begin(tracks: F32, row: int, box: Box, key: int, quality: float) -> None:
    tracks[row, X], tracks[row, Y] = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    tracks[row, WIDTH], tracks[row, HEIGHT] = box[2] - box[0], box[3] - box[1]
    tracks[row, SPEED_X] = tracks[row, SPEED_Y] = tracks[row, COVARIANCE] = 0.0
    tracks[row, PLACE_VARIANCE] = tracks[row, SIZE_VARIANCE] = _noise(quality)
    tracks[row, SPEED_VARIANCE], tracks[row, MISFIT] = 1.0, FIRST_MISFIT
    tracks[row, KEY], tracks[row, STRENGTH] = key, quality
    tracks[row, ID_LOW] = tracks[row, ID_HIGH] = 0.0
    tracks[row, SEEN], tracks[row, UNSEEN] = 1.0, 0.0
    for edge in range(len(box)):
        tracks[row, LAG + edge] = 0.0


@step
def advance(tracks: F32, row: int, frames: float) -> None:
    tracks[row, X] += frames * tracks[row, SPEED_X]
    tracks[row, Y] += frames * tracks[row, SPEED_Y]
    gained = frames * tracks[row, SPEED_VARIANCE]
    tracks[row, PLACE_VARIANCE] += frames * (2 * tracks[row, COVARIANCE] + gained)
    tracks[row, COVARIANCE] += gained
    tracks[row, UNSEEN] += frames


@step
def lag(tracks: F32, row: int, box: Box) -> float:
    """Take in by how much a track missed this box, and return how badly it has lately lagged.

    Noise misses now to one side and now to the other, and cancels out. A track that lags does not.
    """
    predicted, lagging = box_of(tracks, row), 0.0
    sides = box.units()
    for edge in range(len(box)):
        mean = np.float64(tracks[row, LAG + edge])
        mean += UPTAKE * (min(max((box[edge] - predicted[edge]) / sides[edge], -1.0), 1.0) - mean)
        tracks[row, LAG + edge], lagging = mean, lagging + mean * mean
    return LAG_DRIFT * lagging


@step
def pace(tracks: F32, row: int) -> float:
    """Its speed, in its own sides a frame."""
    across = abs(tracks[row, SPEED_X]) / tracks[row, WIDTH]
    return np.float64(across + abs(tracks[row, SPEED_Y]) / tracks[row, HEIGHT])


@step
def observe(tracks: F32, row: int, box: Box, quality: float, overlap: float, unrest: float) -> None:
    """Move a track towards a box: the further, the better the box and the greater the `unrest`."""
    noise, drift = _noise(quality), unrest * tracks[row, UNSEEN]
    place, size = (
        tracks[row, PLACE_VARIANCE] + drift,
        tracks[row, SIZE_VARIANCE] + drift * SIZE_DRIFT,
    )
    covariance, share = float(tracks[row, COVARIANCE]), 1 / (place + noise)
    growth = size / (size + noise)
    for axis in range(2):
        surprise = (box[axis] + box[axis + 2]) / 2 - tracks[row, X + axis]
        tracks[row, X + axis] += place * share * surprise
        tracks[row, SPEED_X + axis] += covariance * share * surprise
        side = float(tracks[row, WIDTH + axis])
        tracks[row, WIDTH + axis] = side + growth * (box[axis + 2] - box[axis] - side)
    tracks[row, PLACE_VARIANCE], tracks[row, SIZE_VARIANCE] = place * share * noise, growth * noise
    tracks[row, COVARIANCE] = covariance * share * noise
    tracks[row, SPEED_VARIANCE] += SPEED_DRIFT * drift - covariance * covariance * share
    tracks[row, STRENGTH] += UPTAKE * (quality - tracks[row, STRENGTH])
    tracks[row, MISFIT] += UPTAKE * (1 - overlap - tracks[row, MISFIT])
    tracks[row, SEEN], tracks[row, UNSEEN] = min(tracks[row, SEEN] + 1, 1000.0), 0.0
