"""Finds the sources that are out of step with the others, and the likely cause."""

from collections.abc import Sequence
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from streamfuse.streaming.aligner import Aligner
from streamfuse.streaming.sequencer import Event
from streamfuse.streaming.stream import NOTHING, SPAN, Stream, Voice

# A source is given this many records to meet another.
PATIENCE = 30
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
    lately = now - 2 * aligner.timing.silent_after
    speaking = [source for source, spoke in enumerate(aligner.closing.spoke) if spoke > lately]
    found: dict[int, list[Stream]] = {}
    for stream in aligner.streams.values():
        for source in speaking:
            voice = stream.voices[source]
            if voice.heard < lately or not _out_of_step(stream, voice):
                continue
            if any(other != source and stream.voices[other].covers for other in speaking):
                found.setdefault(source, []).append(stream)
    return {
        source: Mismatch(len(streams), _cause(aligner, streams[0], source))
        for source, streams in found.items()
    }


def _out_of_step(stream: Stream, voice: Voice) -> bool:
    if voice.jump and voice.jump.kind != "behind":
        return voice.jump.confirmed and bool(voice.jump.witnesses or voice.jump.alone)
    if voice.alone < PATIENCE:
        return False
    missing = (
        voice.came_late == voice.heard and voice.latest - stream.last_matched(voice) > PATIENCE
    )
    return missing or not stream.has_matched(voice)


def _cause(aligner: Aligner, stream: Stream, source: int) -> str:
    voice = stream.voices[source]
    others = [v.latest for v in stream.voices if v is not voice and v.shown and not v.departed]
    if others:
        own = voice.jump.high if voice.jump else voice.latest % SPAN
        lead, ids = own - max(others) % SPAN, f"its frame ids on {stream.name!r}"
        if voice.jump and voice.jump.kind != "behind" and stream.last_matched(voice) != NOTHING:
            how = "restarted" if voice.jump.kind == "restart" else "jumped"
            return f"{ids} {how} alone and are {_apart(lead)}; {REJOINS}"
        late = "" if lead > 0 else ", or a longer timeout"
        return f"it never matches, as {ids} are {_apart(lead)}; set its {_offset(stream)}{late}"
    unheard = (name for name, other in aligner.streams.items() if not other.voices[source].shown)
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
