"""Finds the sources whose records never meet another's, and the likely cause."""

from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from streamfuse.alignment.aligner import Aligner
from streamfuse.alignment.stream import SPAN, Stream

# A source is given this many records to meet another.
PATIENCE = 30


class Mismatch(NamedTuple):
    streams: int
    cause: str


def mismatches(aligner: Aligner, now: float) -> dict[int, Mismatch]:
    """By source: on how many live streams it has never matched, and why on one of them."""
    lately = now - 2 * aligner.timing.silent_after
    speaking = [source for source, spoke in enumerate(aligner.closing.spoke) if spoke > lately]
    found: dict[int, list[Stream]] = {}
    for stream in aligner.streams.values():
        for source in speaking:
            voice = stream.voices[source]
            if voice.alone < PATIENCE or voice.heard < lately or stream.has_matched(voice):
                continue
            if any(other != source and stream.voices[other].covers for other in speaking):
                found.setdefault(source, []).append(stream)
    return {
        source: Mismatch(len(streams), _cause(aligner, streams[0], source))
        for source, streams in found.items()
    }


def _cause(aligner: Aligner, stream: Stream, source: int) -> str:
    voice = stream.voices[source]
    if others := [other.latest for other in stream.voices if other is not voice and other.shown]:
        lead = voice.latest % SPAN - max(others) % SPAN
        where = f"its frame ids on {stream.name!r} are about {abs(lead)}"
        offset = "clock_offset or frame_offset" if stream.phases else "frame_offset"
        if lead > 0:
            return f"{where} ahead of the other sources'; set its {offset}"
        return f"{where} behind the other sources'; set its {offset}, or a longer timeout"
    unheard = (name for name, other in aligner.streams.items() if not other.voices[source].shown)
    if similar := get_close_matches(stream.name, list(islice(unheard, 1000)), n=1):
        return f"it says {stream.name!r} where others say {similar[0]!r}; set its stream_aliases"
    return f"no other source sends {stream.name!r}; check its spelling, or run `streamfuse doctor`"
