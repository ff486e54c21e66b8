"""Which tracks have an id, and in which frames it is published."""

from streamfuse.core.arrays import F32, I64
from streamfuse.jit.kernel import step
from streamfuse.tracking.motion import ID_HIGH, ID_LOW

NO_ID = -1
# A float32 holds whole numbers up to this, so an id takes two.
WORD = 1 << 24
# The scores at which a track gets an id, and keeps showing it.
CONFIRMING, SHOWING = 0.6, 0.4


@step
def id_of(tracks: F32, row: int) -> int:
    return int(tracks[row, ID_HIGH]) * WORD + int(tracks[row, ID_LOW]) or NO_ID


@step
def give_id(tracks: F32, row: int, number: int) -> None:
    tracks[row, ID_HIGH], tracks[row, ID_LOW] = divmod(max(number, 0), WORD)


@step
def identify(tracks: F32, row: int, score: float, issued: I64) -> int:
    """The id to publish with a track's box. `issued` counts the stream's ids."""
    if id_of(tracks, row) == NO_ID and score >= CONFIRMING:
        issued[0] += 1
        give_id(tracks, row, issued[0])
    return id_of(tracks, row) if score >= SHOWING else NO_ID
