"""How far a stream has moved on since its last frame, and so how fast its objects go."""

import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.core.timeline import EPOCH, ID, STILL
from streamfuse.fusion.ranking import TRACK_ID, TRACK_LABEL, VELOCITY
from streamfuse.jit.kernel import step
from streamfuse.tracking.identity import NO_ID, id_of
from streamfuse.tracking.motion import SPEED_X
from streamfuse.tracking.tuning import LONGEST_UNSEEN

# A stream's `last` frame is its EPOCH and ID. Then come the STEP by which its frame ids rise, and
# how many track ids it has ISSUED.
STEP, ISSUED = 2, 3


@step
def move_on(last: I64, epoch: int, frame: int) -> int:
    """By how much the frame id has risen; or 0 if the frame does not follow on from the `last`."""
    gap = frame - last[ID] if epoch != STILL and epoch == last[EPOCH] and frame > last[ID] else 0
    last[EPOCH], last[ID] = epoch, frame
    last[STEP] = min(last[STEP], gap) if last[STEP] else gap
    if gap <= 0 or (gap - 1) // LONGEST_UNSEEN >= last[STEP]:
        gap = last[STEP] = 0
    return gap


@step
def report(tracks: F32, track: int, shown: bool, last: I64, out: F64) -> None:
    """Fill in a row of `Tracked.motion`."""
    out[TRACK_ID], out[TRACK_LABEL] = id_of(tracks, track) if shown else NO_ID, -1
    for axis in range(2):
        speed = tracks[track, SPEED_X + axis] / max(last[STEP], 1)
        out[VELOCITY + axis] = speed if np.isfinite(speed) else 0.0
