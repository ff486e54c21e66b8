"""One track: a Kalman filter for its place and one for its size, and its record of being seen.

A track is a row of float32, so a checkpoint holds exactly what the next frame would read. Errors
are shares of the track's sides, in units of ERROR, so the unit of coordinates drops out.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.jit.kernel import step
from streamfuse.shapes.box import Box

# Stored tracks keep their columns, so new ones go at the end.
X, Y, WIDTH, HEIGHT, SPEED_X, SPEED_Y = range(6)
PLACE_VARIANCE, COVARIANCE, SPEED_VARIANCE, SIZE_VARIANCE = range(6, 10)
# LABEL is the model's number for it, or -1.
LABEL, STRENGTH, SEEN, UNSEEN, MISFIT = range(10, 15)
SURPRISE = 15  # from here, for X to HEIGHT: by how much its last box was missed, from -1 to 1
# KEY is a checksum of its label, which outlasts a batch and a model. Growth is a share of a side.
KEY, GROWTH_X, GROWTH_Y, SIZE_COVARIANCE, GROWTH_VARIANCE = range(19, 24)
ID_LOW, ID_HIGH, BELIEF, DISSENT, ROAMING, HOME = range(24, 30)
COLUMNS = HOME + 4
# A track of any shape but the upright box also has that shape's numbers, from here.
FORM = COLUMNS
# Or it may be guided by another source's boxes, which lie off its own by a slowly changing
# offset. It then has these columns: the offsets of X to HEIGHT, and three for each filter.
OFFSET = COLUMNS
OFFSET_VARIANCE, OFFSET_BY_VALUE, OFFSET_BY_RATE = range(OFFSET + 4, OFFSET + 10, 2)
# And by axis, the running mean of its guide's surprises.
VEERING, GUIDED_COLUMNS = OFFSET + 10, OFFSET + 12

# The columns of each filter.
PLACE, SIZE = range(FILTERS := 2)
VALUE, RATE = (X, WIDTH), (SPEED_X, GROWTH_X)
VALUE_VARIANCE, RATE_VARIANCE = (PLACE_VARIANCE, SIZE_VARIANCE), (SPEED_VARIANCE, GROWTH_VARIANCE)
VALUE_BY_RATE = COVARIANCE, SIZE_COVARIANCE

ERROR = 0.028  # of a box of perfect quality
# How much of its strength and misfit a track takes from each new box.
UPTAKE = 0.2
FIRST_MISFIT = 0.2
MOST_GROWTH = 0.1
# How much of its growth a track keeps from frame to frame, while it is seen and while it is not.
GROWING, GROWING_UNSEEN = 0.96, 0.8
# Speed changes by about these shares of itself, and of the growth, in a frame.
SWERVING, LOOMING = 0.05, 0.3
OFFSET_DRIFT, FIRST_OFFSET = (0.012 / ERROR) ** 2, (0.08 / ERROR) ** 2
# A guide's box counts for less once its squared surprises add up to more than their usual 4.
USUAL_SURPRISE = 4.0
# A guide that keeps so many standard deviations to one side shows a turn. The excess is then added
# to the variances of place and speed, at these shares.
TURN, TURN_PLACE, TURN_SPEED = 2.6, 8.0, 1.0


class Wander(NamedTuple):
    """By filter: variances of a frame's change in a value and in a rate, and of the first rate."""

    value: tuple[float, float]
    rate: tuple[float, float]
    first_rate: tuple[float, float]


def variances(place: float, size: float) -> tuple[float, float]:
    """From standard deviations, as shares of a side."""
    return (place / ERROR) ** 2, (size / ERROR) ** 2


@step
def box_of(tracks: F32, row: int) -> Box:
    x, y = float(tracks[row, X]), float(tracks[row, Y])
    across, down = 0.5 * tracks[row, WIDTH], 0.5 * tracks[row, HEIGHT]
    return Box(x - across, y - down, x + across, y + down)


@step
def guide_box_of(tracks: F32, row: int) -> Box:
    """Where its guide's box should lie."""
    width, height = float(tracks[row, WIDTH]), float(tracks[row, HEIGHT])
    x = tracks[row, X] + width * tracks[row, OFFSET + X]
    y = tracks[row, Y] + height * tracks[row, OFFSET + Y]
    across = 0.5 * width * (1.0 + tracks[row, OFFSET + WIDTH])
    down = 0.5 * height * (1.0 + tracks[row, OFFSET + HEIGHT])
    return Box(x - across, y - down, x + across, y + down)


@step
def noise_of(quality: float) -> float:
    return 1 / (quality + 0.05) ** 2


@step
def begin(tracks: F32, row: int, box: Box, quality: float, wander: Wander, agility: F64) -> None:
    for column in range(tracks.shape[1]):
        tracks[row, column] = 0.0
    tracks[row, X], tracks[row, Y] = box.centre()
    tracks[row, WIDTH], tracks[row, HEIGHT] = box[2] - box[0], box[3] - box[1]
    for kind in range(FILTERS):
        tracks[row, VALUE_VARIANCE[kind]] = noise_of(quality)
        tracks[row, RATE_VARIANCE[kind]] = wander.first_rate[kind] * np.sqrt(agility[kind])
    tracks[row, STRENGTH], tracks[row, SEEN], tracks[row, MISFIT] = quality, 1.0, FIRST_MISFIT


@step
def change_guide(tracks: F32, row: int) -> None:
    for column in range(OFFSET, GUIDED_COLUMNS):
        tracks[row, column] = 0.0
    for kind in range(FILTERS):
        tracks[row, OFFSET_VARIANCE + kind] = FIRST_OFFSET


@step
def pace(tracks: F32, row: int) -> float:
    """Its speed, in its own sides a frame."""
    across = abs(tracks[row, SPEED_X]) / tracks[row, WIDTH]
    return np.float64(across + abs(tracks[row, SPEED_Y]) / tracks[row, HEIGHT])


@step
def advance(tracks: F32, row: int, frames: float, wander: Wander, agility: F64, lost: bool) -> None:
    """Move a track on. The greater a filter's `agility`, the less it trusts the result."""
    own = tracks[row]
    growth = min(max(np.float64(own[GROWTH_Y]), -MOST_GROWTH), MOST_GROWTH)
    restless = ((SWERVING * pace(tracks, row)) ** 2 + (LOOMING * growth) ** 2) / ERROR**2
    # In perspective, what comes closer at a steady speed crosses the image ever faster.
    nearing = min(max(growth * frames, -0.25), 0.25)
    kept = (1 + nearing) / (1 + frames * (1 / (GROWING_UNSEEN if lost else GROWING) - 1))
    for axis in range(2):
        own[SPEED_X + axis] *= 1 + 2 * nearing
        own[X + axis] += frames * own[SPEED_X + axis]
        own[GROWTH_X + axis] = min(max(kept * own[GROWTH_X + axis], -0.2), 0.2)
        own[WIDTH + axis] *= max(1 + frames * own[GROWTH_X + axis], 0.5)
    for kind in range(FILTERS):
        rate, both = np.float64(own[RATE_VARIANCE[kind]]), np.float64(own[VALUE_BY_RATE[kind]])
        drift = agility[kind] * (wander.rate[kind] + restless * wander.rate[kind] / wander.rate[0])
        added = 2 * both + frames * rate + agility[kind] * wander.value[kind]
        own[VALUE_VARIANCE[kind]] += frames * (added + drift * (frames * frames - 1) / 3)
        own[VALUE_BY_RATE[kind]] += frames * (rate + drift * (frames - 1) / 2)
        own[RATE_VARIANCE[kind]] += frames * drift
        if len(own) >= GUIDED_COLUMNS:
            own[OFFSET_BY_VALUE + kind] += frames * own[OFFSET_BY_RATE + kind]
            own[OFFSET_VARIANCE + kind] += frames * OFFSET_DRIFT
    own[UNSEEN] += frames


@step
def unsettle(tracks: F32, row: int, variance: float) -> None:
    for kind in range(FILTERS):
        tracks[row, VALUE_VARIANCE[kind]] += variance


@step
def miss(tracks: F32, row: int, box: Box, number: int, guided: bool) -> float:
    """By what share of a side the track missed a box's X, Y, WIDTH or HEIGHT."""
    low, high = np.float64(box[number % 2]), np.float64(box[number % 2 + 2])
    sent = high - low if number >= WIDTH else 0.5 * low + 0.5 * high
    share = (sent - tracks[row, number]) / tracks[row, WIDTH + number % 2]
    return float(share - tracks[row, OFFSET + number] if guided else share)


@step
def doubt(tracks: F32, row: int, kind: int, guided: bool) -> float:
    """The variance of where the track expects a box."""
    own = np.float64(tracks[row, VALUE_VARIANCE[kind]])
    if guided:
        own += 2.0 * tracks[row, OFFSET_BY_VALUE + kind] + tracks[row, OFFSET_VARIANCE + kind]
    return max(own, 0.0)


@step
def observe(
    tracks: F32, row: int, box: Box, quality: float, overlap: float, lagging: F64, usual_lag: float
) -> None:
    """Move a track towards a box of its own: the further, the better the box.

    Noise misses now to one side and now to the other. A filter that misses to the same side twice
    is too slow, which is added to its `lagging`. But a detector's errors also last a few frames,
    so a `usual_lag`, from -1 to 1, is let pass.
    """
    own, noise = tracks[row], noise_of(quality)
    for kind in range(FILTERS):
        usual = ERROR * np.sqrt(doubt(tracks, row, kind, False) + noise)
        for number in range(VALUE[kind], VALUE[kind] + 2):
            surprise = min(max(miss(tracks, row, box, number, False) / usual, -1.0), 1.0)
            twice = surprise * own[SURPRISE + number]
            side = np.copysign(1.0, twice)
            lagging[kind] += (side - usual_lag) * np.sqrt(abs(twice)) * own[STRENGTH] / 2
            own[SURPRISE + number] = surprise * (own[SEEN] > 1)
        _correct(tracks, row, box, kind, noise, False)
    own[STRENGTH] += UPTAKE * (quality - own[STRENGTH])
    own[MISFIT] += UPTAKE * (1 - overlap - own[MISFIT])
    own[SEEN], own[UNSEEN] = min(own[SEEN] + 1, 1000.0), 0.0


@step
def follow_guide(tracks: F32, row: int, box: Box, noise: float) -> None:
    """A rough source's box is often far off, so a great surprise moves the track little.

    But surprises that keep to one side mean that the object has turned.
    """
    own, usual = tracks[row], doubt(tracks, row, PLACE, True) + noise
    for axis in range(2):
        surprise = miss(tracks, row, box, X + axis, True) / (ERROR * np.sqrt(usual))
        own[VEERING + axis] = (own[VEERING + axis] + min(max(surprise, -2 * TURN), 2 * TURN)) / 2
        excess = usual * max(abs(own[VEERING + axis]) - TURN, 0.0)
        own[PLACE_VARIANCE] += TURN_PLACE * excess
        own[SPEED_VARIANCE] += TURN_SPEED * excess
    surprises = 0.0
    for number in range(len(box)):
        usual = doubt(tracks, row, number // 2, True) + noise
        surprises += (miss(tracks, row, box, number, True) / ERROR) ** 2 / usual
    noise *= max((USUAL_SURPRISE + surprises) / (2 * USUAL_SURPRISE), 1.0) ** 2
    for kind in range(FILTERS):
        _correct(tracks, row, box, kind, noise, True)


@step
def _correct(tracks: F32, row: int, box: Box, kind: int, noise: float, guided: bool) -> None:
    own, share = tracks[row], 1 / (doubt(tracks, row, kind, guided) + noise)
    # How each part of the state varies with the box that the track expects.
    value, rate = np.float64(own[VALUE_VARIANCE[kind]]), np.float64(own[VALUE_BY_RATE[kind]])
    offset = np.float64(own[OFFSET_BY_VALUE + kind]) if len(own) >= GUIDED_COLUMNS else 0.0
    if guided:
        value, rate = value + offset, rate + own[OFFSET_BY_RATE + kind]
        offset += own[OFFSET_VARIANCE + kind]
    for axis in range(2):
        number, side = VALUE[kind] + axis, np.float64(own[WIDTH + axis])
        missed = share * miss(tracks, row, box, number, guided)
        own[number] += value * missed * side
        own[RATE[kind] + axis] += rate * missed * (side if kind == PLACE else 1.0)
        if len(own) >= GUIDED_COLUMNS:
            own[OFFSET + number] += offset * missed
    own[VALUE_VARIANCE[kind]] -= value * value * share
    own[VALUE_BY_RATE[kind]] -= value * rate * share
    own[RATE_VARIANCE[kind]] -= rate * rate * share
    if len(own) >= GUIDED_COLUMNS:
        own[OFFSET_BY_VALUE + kind] -= value * offset * share
        own[OFFSET_BY_RATE + kind] -= rate * offset * share
        own[OFFSET_VARIANCE + kind] -= offset * offset * share
