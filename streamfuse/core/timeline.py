"""Where each frame of a batch belongs: its stream, and its place in that stream's video."""

from collections.abc import Sequence

import numpy as np

from streamfuse.core.arrays import I64

Numbers = Sequence[int] | I64

STILL = -1  # the epoch of a frame that is not part of a video
# The rows of a timeline, which has a column a frame. ORDER lists the frames stream by stream.
# A stream learns, and judges its sources, only by the frames that are SETTLED.
EPOCH, ID, SLOT, ORDER, SETTLED = range(ROWS := 5)


def timeline_of(slots: I64, ids: Numbers | None, epochs: Numbers | None) -> I64:
    timeline = np.empty((ROWS, len(slots)), np.int64)
    timeline[EPOCH] = STILL if ids is None else 0 if epochs is None else epochs
    timeline[ID] = STILL if ids is None else ids
    timeline[SLOT], timeline[ORDER], timeline[SETTLED] = slots, slots.argsort(kind="stable"), 1
    return timeline


def slots_in(timeline: I64) -> list[int]:
    """Each once, as they come in its ORDER."""
    return sorted(set(timeline[SLOT].tolist()))


def timeline_at(timeline: I64, frames: I64) -> I64:
    return timeline_of(timeline[SLOT, frames], timeline[ID, frames], timeline[EPOCH, frames])
