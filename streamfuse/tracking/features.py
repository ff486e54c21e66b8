"""What the tracker scores a box by: one that a source saw, and one that it only carries on."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32
from streamfuse.fusion.logistic import log_odds, names_of
from streamfuse.jit.kernel import step
from streamfuse.tracking.motion import MISFIT, SEEN, STRENGTH, UNSEEN, pace


class Seen(NamedTuple):
    """For a box without a track, all from `matched` on are 0."""

    constant: float
    probability: float  # the method's, as log-odds
    quality: float  # likewise
    matched: float
    overlap: float  # with the track's predicted box
    strength: float
    age: float
    misfit: float
    gap: float
    decline: float  # from the track's strength to the quality, as log-odds


class Unseen(NamedTuple):
    constant: float
    strength: float
    age: float
    misfit: float
    gap: float
    travel: float  # since it was seen, by its own size
    cover: float  # its most overlap with a box that went to another track
    cover_squared: float
    unrest: float
    unrest_x_gap: float


SEEN_FEATURES, UNSEEN_FEATURES = names_of(Seen), names_of(Unseen)


@step
def describe_seen(tracks: F32, track: int, overlap: float, value: float, quality: float) -> Seen:
    if track < 0:
        return Seen(1.0, log_odds(value), log_odds(quality), 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    seen, unseen = np.float64(tracks[track, SEEN]), np.float64(tracks[track, UNSEEN])
    return Seen(
        constant=1.0,
        probability=log_odds(value),
        quality=log_odds(quality),
        matched=1.0,
        overlap=overlap,
        strength=np.float64(tracks[track, STRENGTH]),
        age=seen / (seen + 10),
        misfit=np.float64(tracks[track, MISFIT]),
        gap=1 - 1 / unseen,
        decline=log_odds(np.float64(tracks[track, STRENGTH])) - log_odds(quality),
    )


@step
def describe_unseen(tracks: F32, track: int, cover: float, unrest: float) -> Unseen:
    gap = np.float64(np.log(float(tracks[track, UNSEEN])))
    return Unseen(
        constant=1.0,
        strength=log_odds(np.float64(tracks[track, STRENGTH])),
        age=np.float64(np.log(float(tracks[track, SEEN]))),
        misfit=10 * np.float64(tracks[track, MISFIT]),
        gap=gap,
        travel=np.float64(np.sqrt(pace(tracks, track) * float(tracks[track, UNSEEN]))),
        cover=cover,
        cover_squared=cover**2,
        unrest=10 * unrest,
        unrest_x_gap=10 * unrest * gap,
    )
