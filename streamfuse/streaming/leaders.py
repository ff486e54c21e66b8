"""Keeps a minority that runs ahead from starting the timeout for everybody else."""

from bisect import bisect_right
from typing import NamedTuple

from streamfuse.streaming.closing import Closing
from streamfuse.streaming.epochs import FAR
from streamfuse.streaming.stream import SourceState, Stream
from streamfuse.streaming.timing import Timing

# In seconds: a frame that only an early source has sent waits this much longer for a second.
EARLY_WAIT = 2.0
# Skipping more than this many frames is a leap.
SKIPPED = 3


class Lead(NamedTuple):
    """`sources` have gone past `edge`, the others' front. There are none until it can be told.

    They have `jumped` if their ids are not to be trusted, and are `alone` if that is certain.
    """

    sources: list[int]
    edge: int
    jumped: bool
    alone: bool


def find_lead(stream: Stream, closing: Closing) -> Lead | None:
    """When the first open frame times out: is that only on the word of a few that run ahead?"""
    source_timing, timing = closing.source_timing, closing.timing
    opened, gap = stream.frames[stream.keys[0]].opened, timing.restart_gap
    fronts = {
        source: state.latest
        for source, state in enumerate(stream.states)
        if state.shown and not state.departed and state.advanced > opened - 2 * EARLY_WAIT
    }
    if len(fronts) < 2:
        return None
    edge = sorted(fronts.values())[(len(fronts) - 1) // 2]
    at = bisect_right(stream.keys, edge)
    if at == len(stream.keys) or stream.frames[stream.keys[at]].opened > opened:
        return None
    ahead = [source for source, front in fronts.items() if front > edge]
    # Waiting for sources that are themselves far behind would stop the stream.
    if not ahead or edge < max(stream.closed - gap, stream.moved):
        return None
    others = [source for source in fronts if source not in ahead]
    first, *rest = stream.keys[at : at + 2]
    # Ids need not rise by one, so a leap is measured in the step that came after it.
    step = max(rest[0] - first if rest else 1, *(source_timing[source].stride for source in fronts))
    skipped = first - max(edge, stream.closed)
    leapt = skipped > SKIPPED * step
    # A frame from a backlog, in which nobody's pace shows, is judged by numbers alone.
    outvoted = len(others) > len(ahead) and stream.lone_for(first) > timing.timeout
    if any(closing.watermark(stream.states[s], s) < opened + timing.timeout for s in others):
        return Lead([], edge, False, False) if leapt or outvoted else None
    behind = [stream.states[source] for source in others]
    if all(stream.states[source].early for source in ahead):
        going = sum(state.advanced > opened - EARLY_WAIT for state in behind)
        lost = stream.front - edge > FAR
        return Lead(ahead, edge, lost, lost) if going >= len(ahead) else None
    going = sum(_goes_on(stream, state, opened, timing) for state in behind)
    speaking = sum(state.advanced >= opened - timing.timeout for state in behind)
    if leapt and going > len(ahead):
        return Lead(ahead, edge, True, bool(rest))
    if leapt and skipped > gap and speaking >= len(ahead):
        return Lead(ahead, edge, True, False)
    if outvoted and stream.lone_for(first) > 2 * timing.timeout:
        going = speaking
    incumbent = leapt and edge >= stream.closed
    return Lead(ahead, edge, False, False) if going + incumbent > len(ahead) else None


def _goes_on(stream: Stream, state: SourceState, opened: float, timing: Timing) -> bool:
    """It has not stalled, but is steadily behind."""
    late = state.came_late == state.advanced and state.latest <= stream.closed
    return state.advanced > opened + (-EARLY_WAIT if late else timing.timeout / 2)


def postpone(stream: Stream, edge: int, now: float) -> None:
    """Start the open frames' timeouts again, since they may have begun on a leader's word."""
    for key, frame in stream.frames.items():
        frame.opened, frame.expired = now if key <= edge else now + EARLY_WAIT, False


def date(stream: Stream, key: int, now: float) -> None:
    """Set the timeouts after a record has been admitted beside an early source."""
    if (frame := stream.frames.get(key)) is None:
        return
    others = zip(stream.states, frame.records, strict=True)
    if all(other.early for other, record in others if record):
        if key == stream.keys[-1]:
            frame.opened = now + EARLY_WAIT
        return
    if key == stream.keys[-1]:
        # The others have reached the front, so none is ahead.
        for each in stream.states:
            each.early = False
    for at in range(bisect_right(stream.keys, key) - 1, -1, -1):
        earlier = stream.frames[stream.keys[at]]
        if earlier.opened <= now and earlier is not frame:
            break
        earlier.opened = min(earlier.opened, now)


def give_lead(stream: Stream) -> None:
    """If the first frame has only early sources, the others have stopped: wait no longer."""
    first = stream.frames[stream.keys[0]]
    present = [state for state, record in zip(stream.states, first.records, strict=True) if record]
    if all(state.early for state in present):
        for state in present:
            state.early = False
        for frame in stream.frames.values():
            frame.opened = max(frame.opened - EARLY_WAIT, first.opened)
