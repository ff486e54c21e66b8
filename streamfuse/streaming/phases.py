"""Gives a frame id to a record that has only a time.

Rounding the time would split frames whenever the camera fires about midway between two whole
numbers. So each stream's *phase* is followed: where between them it fires, as its clock drifts.
"""

from streamfuse.core.records import Record
from streamfuse.streaming.stream import Stream

# A phase is kept for each so many frames, since a backlog reads the sources at different places.
BLOCK = 32
SPARE_BLOCKS = 8
LEAST_GAIN = 0.03
# In frames: a record this far from its frame's time may be in the next, if one there is this near.
DOUBTFUL, NEAR = 0.2, 0.3


def frame_at(stream: Stream, tick: float) -> int:
    return max(round(tick - _phase(stream, int(tick) // BLOCK)[0]), 0)


def settle(stream: Stream, record: Record, tick: float, regular: bool) -> None:
    """Set the record's frame. If its source keeps to the stream's beat, follow that."""
    block, phases = int(tick) // BLOCK, stream.phases
    phase, count = _phase(stream, block)
    frame = round(tick - phase)
    off = tick - phase - frame
    if regular:
        phases[block] = phase + off * max(1 / (count + 1), LEAST_GAIN), count + 1
        if len(phases) > len(stream.keys) // BLOCK + SPARE_BLOCKS:
            del phases[next(iter(phases))]
    if abs(off) > DOUBTFUL:
        other = frame + (1 if off > 0 else -1)
        if _distance(stream, other, record, tick) < min(
            _distance(stream, frame, record, tick), NEAR
        ):
            frame = other
    record.frame = max(frame, 0)


def _phase(stream: Stream, block: int) -> tuple[float, int]:
    """After a gap the camera may have drifted anywhere, so the count starts again."""
    phases = stream.phases
    if found := phases.get(block) or phases.get(block - 1) or phases.get(block + 1):
        return found
    earlier = [each for each in phases if each < block]
    return phases[max(earlier)][0] if earlier else 0.0, 0


def _distance(stream: Stream, frame: int, record: Record, tick: float) -> float:
    """To the nearest record in an open frame that still lacks this source."""
    found = stream.frames.get(stream.base + frame)
    if found is None or found.records[record.source]:
        return 1.0
    return min((abs(r.tick - tick) for r in found.records if r and r.tick is not None), default=1.0)
