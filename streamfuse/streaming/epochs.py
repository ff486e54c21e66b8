"""Gives a record its key, or finds that its id has jumped.

Order holds only within a partition, so each partition of each source is followed by itself.
"""

from streamfuse.core.pacing import LONGEST_DELAY
from streamfuse.core.records import Record
from streamfuse.streaming.jumps import Kind
from streamfuse.streaming.stream import NOTHING, SKIPPED, SPAN, SourceState, Stream, base_of
from streamfuse.streaming.timing import SourceTiming

# A jump ahead is far past this many frames, plus one for each millisecond that has passed.
FAR = 300

Target = tuple[Kind, int]


def epoch_base(stream: Stream, state: SourceState, record: Record) -> int:
    """The base of the epoch that the record's partition was last in."""
    shown = state.shown.get(record.partition)
    return stream.oldest_base if shown is None else base_of(shown)


def is_far(stream: Stream, rise: int, record: Record, last_timestamp: int) -> bool:
    return rise > FAR * stream.step + max(record.timestamp - last_timestamp, 0)


def _leaps(stream: Stream, state: SourceState, key: int, record: Record) -> bool:
    """Its ids have risen faster than time, and left behind a source that is still speaking."""
    if key - stream.front <= SKIPPED * stream.step:
        return False
    peers = (other for other in stream.states if other is not state and other.shown)
    speaking = any(not (other.silent or other.departed) for other in peers)
    return speaking and state.pace.lead(key, record.timestamp, stream.step) > SKIPPED


def is_restart(
    fall: int, record: Record, last_time: int | None, source_timing: SourceTiming, gap: int
) -> bool:
    if fall <= source_timing.reorder:
        return False
    if record.time_ns and last_time and record.tick is None:
        # A detector that goes over old frames again gives them their old capture times.
        if record.time_ns > last_time:
            return True
        if record.frame >= gap:
            return False
    return fall > gap


def key_of(
    stream: Stream, state: SourceState, record: Record, source_timing: SourceTiming, gap: int
) -> int | None:
    """None if its id has jumped, and not to where the stream has already gone."""
    base, shown = epoch_base(stream, state, record), state.shown.get(record.partition)
    key = base + record.frame + state.shift
    restarts = shown is not None and is_restart(
        shown - key, record, state.time_ns, source_timing, gap
    )
    if base == stream.base:
        timestamp = stream.timestamp if state.timestamp is None else state.timestamp
        far = stream.front != NOTHING and is_far(stream, key - stream.front, record, timestamp)
        returns = not stream.steady and _returns_to_a_restart(
            stream, state, record, source_timing, gap
        )
        return None if restarts or far or returns or _leaps(stream, state, key, record) else key
    # The stream has restarted. Has this partition too?
    renewed, near = stream.base + record.frame + state.shift, gap // 2 * stream.step
    ended = stream.oldest_base > base
    back = LONGEST_DELAY * stream.step if state.rhythm.slow and restarts else near
    if max(stream.closed - back, stream.base - 1) < renewed <= stream.front + near:
        if restarts:
            return max(base + SPAN, stream.oldest_base) + record.frame + state.shift
        # No jump back shows if it was away at the time, or has not carried the stream of late.
        returned = base + SPAN == stream.base and key > stream.former_front + near
        skipped = shown is None or key - shown > near
        unseen = key <= stream.closed and (shown is None or not state.keyed)
        if ended or unseen or (returned and skipped):
            return renewed
    return None if restarts else key


def _returns_to_a_restart(
    stream: Stream, state: SourceState, record: Record, source_timing: SourceTiming, gap: int
) -> bool:
    """It was away, and is back at an id that only the sources that have restarted have reached."""
    key, near = stream.base + record.frame, gap // 2 * stream.step
    if key - stream.front <= near or key - state.latest <= near * source_timing.stride:
        return False
    jumps = (other.jump for other in stream.states if other.jump and other is not state)
    return any(j.kind == "restart" and j.low <= record.frame <= j.high + near for j in jumps)


def jump_of(
    stream: Stream, state: SourceState, record: Record, source_timing: SourceTiming, gap: int
) -> Target:
    """For a record without a key: which way it has jumped, and the base of its new epoch."""
    base = epoch_base(stream, state, record)
    back = base + record.frame + state.shift <= state.shown.get(record.partition, NOTHING)
    if back or _returns_to_a_restart(stream, state, record, source_timing, gap):
        return "restart", base + SPAN
    return "ahead", base
