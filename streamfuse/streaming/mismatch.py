"""Finds the sources that are out of step with the others, and the likely cause."""

from collections.abc import Sequence
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from streamfuse.streaming.aligner import Aligner
from streamfuse.streaming.sequencer import Event
from streamfuse.streaming.stream import NOTHING, SPAN, SourceState, Stream

# A source is given this many records to meet another, and a new stream so many seconds.
PATIENCE, NEW_FOR = 30, 3.0
STUCK_AFTER = 2.0  # seconds
REJOINS = "it rejoins when its capture times or its boxes show which frames it means"
_FOLLOWED = {
    "restart": "the frame ids have restarted, which opens an epoch",
    "ahead": "the frame ids have jumped ahead",
    "behind": "it had been led past their frame ids, so it goes back to them in a new epoch",
    "renumbered": "no source counts as it does any more, so it takes their ids in a new epoch",
}


class Mismatch(NamedTuple):
    streams: int
    cause: str


def mismatches(aligner: Aligner, now: float) -> dict[int, Mismatch]:
    """By source: on how many live streams it is out of step, and why on one of them."""
    found: dict[int, list[Stream]] = {}
    lately, speaking = now, []
    for stream in aligner.streams.values():
        if lately != (lately := now - 2 * stream.timing.silent_after):
            speaking = [source for source, at in enumerate(aligner.closing.spoke) if at > lately]
        for source in speaking:
            state = stream.states[source]
            if state.heard < lately or not _out_of_step(stream, state, now):
                continue
            if any(other != source and stream.states[other].covers for other in speaking):
                found.setdefault(source, []).append(stream)
    return {
        source: Mismatch(len(streams), _cause(aligner, streams[0], source))
        for source, streams in found.items()
    }


def _out_of_step(stream: Stream, state: SourceState, now: float) -> bool:
    if state.jump and state.jump.kind != "behind":
        return state.jump.confirmed and bool(state.jump.peers or state.jump.alone)
    if _is_stuck(stream, state):
        return True
    if state.alone < PATIENCE or now - stream.since < NEW_FOR:
        return False
    missing = (
        state.came_late == state.heard
        and state.latest - stream.last_matched(state) > PATIENCE * stream.step
    )
    return missing or not stream.has_matched(state)


def _is_stuck(stream: Stream, state: SourceState) -> bool:
    behind = stream.closed - state.latest > PATIENCE * stream.step
    return behind and state.heard - state.advanced > STUCK_AFTER and not state.jump


def _cause(aligner: Aligner, stream: Stream, source: int) -> str:
    state = stream.states[source]
    others = [v.latest for v in stream.states if v is not state and v.shown and not v.departed]
    if _is_stuck(stream, state):
        return f"its frame ids on {stream.name!r} have stopped rising"
    if others:
        own = state.jump.high if state.jump else state.latest % SPAN
        lead, ids = own - max(others) % SPAN, f"its frame ids on {stream.name!r}"
        if state.jump and state.jump.kind != "behind" and stream.last_matched(state) != NOTHING:
            how = "restarted" if state.jump.kind == "restart" else "jumped"
            return f"{ids} {how} alone and are {_apart(lead)}; {REJOINS}"
        late = "" if lead > 0 else ", or a longer timeout"
        return f"it never matches, as {ids} are {_apart(lead)}; set its {_offset(stream)}{late}"
    unheard = (name for name, other in aligner.streams.items() if not other.states[source].shown)
    if similar := get_close_matches(stream.name, list(islice(unheard, 1000)), n=1):
        return f"it says {stream.name!r} where others say {similar[0]!r}; set its stream_aliases"
    return f"no other source sends {stream.name!r}; check its spelling, or run `streamfuse doctor`"


def describe(event: Event, aligner: Aligner, names: Sequence[str]) -> str:
    """What alignment has done by itself, for the log."""
    who, where = ", ".join(repr(names[source]) for source in event.sources), repr(event.stream)
    if event.cause == "realigned":
        stream = aligner.streams.get(event.stream)
        cure = f"; set its {_offset(stream)} if that is always so" if stream and event.shift else ""
        ids = f"its frame ids were {_apart(-event.shift)}" if event.shift else "it ran far ahead"
        return f"source {who} was out of step on {where}, and has rejoined: {ids}{cure}"
    if event.cause == "early":
        return f"source {who} runs ahead of the others on {where}, so it starts no timeout"
    return f"{where} follows {who}: {_FOLLOWED[event.cause]}"


def _apart(lead: int) -> str:
    return f"about {abs(lead)} {'ahead of' if lead > 0 else 'behind'} the other sources'"


def _offset(stream: Stream) -> str:
    return "clock_offset or frame_offset" if stream.phases else "frame_offset"
