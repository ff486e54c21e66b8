"""Keeps a minority that runs ahead from starting the timeout for everybody else."""

from bisect import bisect_right
from itertools import pairwise
from typing import Literal, NamedTuple

from streamfuse.core.pacing import LONGEST_DELAY
from streamfuse.streaming.closing import Closing
from streamfuse.streaming.epochs import FAR
from streamfuse.streaming.stream import BURST, NOTHING, SKIPPED, SourceState, Stream
from streamfuse.streaming.timing import Timing

# In seconds: a frame that only an early source has sent waits this much longer for a second.
EARLY_WAIT = 2.0


# The others' records are still to be read; the leaders' ids are right; they may be wrong; they are.
Verdict = Literal["unread", "early", "jumped", "alone"]


class Lead(NamedTuple):
    """`sources` have gone past `edge`, the others' front."""

    verdict: Verdict
    sources: list[int]
    edge: int


def find_lead(stream: Stream, closing: Closing) -> Lead | None:
    """When the first open frame times out: is that only on the word of a few that run ahead?"""
    opened = stream.frames[stream.keys[0]].opened
    fronts = {
        # One with a stride owes nothing before its next frame.
        source: state.latest + stream.step * (int(stream.source_timing[source].stride) - 1)
        for source, state in enumerate(stream.states)
        if state.shown
        and not state.rhythm.slow
        and state.advanced > opened - 2 * EARLY_WAIT
        # One that has jumped still counts while the frames at the front are its own.
        and (not state.departed or state.latest >= stream.front)
    }
    if len(fronts) < 2:
        return None
    # The widest gap in the upper half parts the leaders from those that are merely quick.
    upper = sorted(fronts.values())[(len(fronts) - 1) // 2 :]
    edge = max(pairwise(upper), key=lambda pair: pair[1] - pair[0])[0]
    at = bisect_right(stream.keys, edge)
    if at == len(stream.keys) or stream.frames[stream.keys[at]].opened > opened:
        return None
    ahead = [source for source in fronts if stream.states[source].latest > edge]
    # Waiting for sources that are themselves far behind would stop the stream.
    nearest = max(stream.closed - stream.timing.restart_gap * stream.step, stream.moved)
    if not ahead or edge < nearest:
        return None
    others = [source for source, front in fronts.items() if front <= edge]
    verdict = _judge(stream, closing, ahead, others, edge)
    return Lead(verdict, ahead, edge) if verdict else None


def _judge(
    stream: Stream, closing: Closing, ahead: list[int], others: list[int], edge: int
) -> Verdict | None:
    """None if the others are merely late, or have stopped."""
    timing, opened = stream.timing, stream.frames[stream.keys[0]].opened
    leaders, behind = ([stream.states[source] for source in side] for side in (ahead, others))
    first = stream.keys[bisect_right(stream.keys, edge)]
    skipped = (first - max(edge, stream.closed)) / stream.step
    leapt = skipped > SKIPPED * max(map(stream.stride, ahead + others))
    lone_for = stream.lone_for(first) if len(behind) > len(leaders) else 0
    if any(closing.watermark(stream.states[s], s) < opened + timing.timeout for s in others):
        return "unread" if leapt or lone_for > timing.timeout else None
    going = sum(_goes_on(stream, state, opened, timing) for state in behind)
    speaking = sum(state.advanced >= opened - timing.timeout for state in behind)
    step = min([stream.step, *(b - a for a, b in pairwise(stream.keys[-BURST:]))])
    dense = sum(_is_dense(state, step) for state in behind)
    # Ids that have outrun their own pace have jumped, or run fast. But a pace is measured on
    # shared frames, and sources that skip frames share too few to go by it alone.
    hasty = min(map(stream.haste, leaders)) > 1 + max(0, *map(stream.haste, behind))
    if going and hasty and (dense or leapt):
        return "alone"
    if all(state.early for state in leaders):
        if sum(state.advanced > opened - EARLY_WAIT for state in behind) < len(leaders):
            return None
        return "alone" if stream.front - edge > FAR * stream.step else "early"
    new = all(stream.last_matched(state) == NOTHING for state in leaders)
    # Unless it is outnumbered by sources of every frame, a source may simply be the quick one.
    apart = new or any(state.came_late == state.advanced for state in behind)
    if dense <= len(leaders) and (not leapt or (apart and skipped <= LONGEST_DELAY)):
        return None
    if leapt and (going if skipped > timing.restart_gap else min(going, dense)) > len(leaders):
        return "alone" if len(stream.steps) > 1 else "jumped"
    if leapt and (skipped > timing.restart_gap or new) and speaking >= len(leaders):
        return "jumped"
    # A backlog shows nobody's pace, so there it is enough that the others have spoken.
    votes = min(speaking if lone_for > 2 * timing.timeout else going, dense)
    # Of two sources, the one that is in time and has not leapt keeps the stream.
    return "early" if votes + (leapt and edge >= stream.closed) > len(leaders) else None


def _is_dense(state: SourceState, step: int) -> bool:
    """As far as it has shown, it sends one frame after another."""
    return state.latest > state.began and min(state.rhythm.rises, default=0) < 2 * step


def _goes_on(stream: Stream, state: SourceState, opened: float, timing: Timing) -> bool:
    """It has not stalled, but is steadily behind."""
    late = state.came_late == state.advanced and state.latest <= stream.closed
    # On a slow camera, no record need come within a timeout.
    period = (state.pace.period(stream.step) or 0) * stream.step / 1000
    lately = timing.timeout / 2 if period < timing.timeout / 2 else timing.timeout - 1.5 * period
    return state.advanced > opened + (min(-EARLY_WAIT, lately) if late else lately)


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
