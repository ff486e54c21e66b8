"""Gives a record its key, or finds that its id has jumped.

Order holds only within a partition, so each partition of each source is followed by itself.
"""

from streamfuse.core.records import Record
from streamfuse.streaming.jumps import Kind
from streamfuse.streaming.stream import NOTHING, SPAN, Stream, Voice, base_of
from streamfuse.streaming.timing import Habits

# A jump ahead is far past this many frames, plus one for each millisecond that has passed.
FAR = 300

Target = tuple[Kind, int]


def epoch_base(stream: Stream, voice: Voice, record: Record) -> int:
    """The base of the epoch that the record's partition was last in."""
    shown = voice.shown.get(record.partition)
    return stream.oldest_base if shown is None else base_of(shown)


def is_far(rise: int, record: Record, last_stamp: int) -> bool:
    return rise > FAR + max(record.stamp - last_stamp, 0)


def is_restart(fall: int, record: Record, last_time: int | None, habits: Habits, gap: int) -> bool:
    if fall <= habits.reorder:
        return False
    if record.time_ns and last_time:
        # A detector that goes over old frames again gives them their old capture times.
        if record.time_ns > last_time:
            return True
        if record.frame >= gap:
            return False
    return fall > gap


def key_of(stream: Stream, voice: Voice, record: Record, habits: Habits, gap: int) -> int | None:
    """None if its id has jumped, and not to where the stream has already gone."""
    base, shown = epoch_base(stream, voice, record), voice.shown.get(record.partition)
    key = base + record.frame + voice.shift
    restarts = shown is not None and is_restart(shown - key, record, voice.time_ns, habits, gap)
    if base == stream.base:
        stamp = stream.stamp if voice.stamp is None else voice.stamp
        far = stream.front != NOTHING and is_far(key - stream.front, record, stamp)
        returns = not stream.steady and _returns_to_a_restart(stream, voice, record, habits, gap)
        return None if restarts or far or returns else key
    # The stream has restarted. Has this partition too?
    renewed, near = stream.base + record.frame + voice.shift, gap // 2
    ended = stream.oldest_base > base
    if max(stream.closed - near, stream.base - 1) < renewed <= stream.front + near:
        if restarts:
            return max(base + SPAN, stream.oldest_base) + record.frame + voice.shift
        # No jump back shows if it was away at the time, or has not carried the stream of late.
        returned = base + SPAN == stream.base and key > stream.former_front + near
        skipped = shown is None or key - shown > near
        unseen = key <= stream.closed and (shown is None or not voice.keyed)
        if ended or unseen or (returned and skipped):
            return renewed
    return None if restarts else key


def _returns_to_a_restart(
    stream: Stream, voice: Voice, record: Record, habits: Habits, gap: int
) -> bool:
    """It was away, and is back at an id that only the sources that have restarted have reached."""
    key, near = stream.base + record.frame, gap // 2
    if key - stream.front <= near or key - voice.latest <= near * habits.stride:
        return False
    jumps = (other.jump for other in stream.voices if other.jump and other is not voice)
    return any(j.kind == "restart" and j.low <= record.frame <= j.high + near for j in jumps)


def jump_of(stream: Stream, voice: Voice, record: Record, habits: Habits, gap: int) -> Target:
    """For a record without a key: which way it has jumped, and the base of its new epoch."""
    base = epoch_base(stream, voice, record)
    back = base + record.frame + voice.shift <= voice.shown.get(record.partition, NOTHING)
    if back or _returns_to_a_restart(stream, voice, record, habits, gap):
        return "restart", base + SPAN
    return "ahead", base
