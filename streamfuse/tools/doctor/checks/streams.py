"""Streams that the sources spell differently, or that only some of them send."""

import glob
import re
from collections.abc import Iterator, Mapping

from streamfuse.streaming.similarity import ALIKE
from streamfuse.tools.doctor.case import ENOUGH, Case
from streamfuse.tools.doctor.findings import Finding, listed, note, of_source
from streamfuse.tools.doctor.pairs import rough_similarity
from streamfuse.tools.doctor.traces import Trace

# Boxes are compared for at most so many pairs of streams.
COMPARED = 256


def check_spellings(case: Case) -> Iterator[Finding]:
    def rank(name: str) -> tuple[int, float]:
        """The commonest spelling stays, or else the shortest."""
        streams = case.traces[name]
        peers = sum(bool(case.shared(name, other, 1)) for other in case.traces)
        return -peers, sum(map(len, streams)) / len(streams)

    known: dict[str, Trace] = {}
    for name in sorted(case.traces, key=rank):
        traces, spelt = case.traces[name], case.readings[name].spellings
        alone = {stream: trace for stream, trace in traces.items() if stream not in known}
        lacking = {stream: trace for stream, trace in known.items() if stream not in traces}
        meant = _meant(alone, lacking)
        if not meant and len(alone) == len(lacking) == len(traces) == 1:
            meant = dict(zip(alone, lacking, strict=True))
        if meant:
            yield Finding(
                f"{name!r} says {listed(meant)} where other sources say {listed(meant.values())}, "
                "so their frames never meet. If the cameras are the same, give them one name.",
                {("sources", name, "stream_aliases", spelt[s]): to for s, to in meant.items()},
            )
        known |= {stream: trace for stream, trace in alone.items() if stream not in meant}


def _meant(alone: Mapping[str, Trace], lacking: Mapping[str, Trace]) -> dict[str, str]:
    """By their names where those are alike, and otherwise by their boxes."""
    by_name = {_canonical(stream): stream for stream in lacking}
    meant = {}
    for stream in alone:
        if found := by_name.pop(_canonical(stream), None):
            meant[stream] = found
    ours, theirs = sorted(alone.keys() - meant), sorted(lacking.keys() - meant.values())
    if len(ours) * len(theirs) <= COMPARED:
        ranked = [(rough_similarity(alone[a], lacking[b]), a, b) for a in ours for b in theirs]
        for alike, one, other in ranked:
            rivals = [r for r, a, b in ranked if (a == one) != (b == other)]
            if alike >= ALIKE and alike > 1.5 * max(rivals, default=0):
                meant[one] = other
    return meant


def _canonical(stream: str) -> tuple[str, ...]:
    """The same for cam1, Cam-01 and CAM_1."""
    parts = re.findall(r"\d+|[^\W\d_]+", stream.casefold())
    return tuple(part.lstrip("0") for part in parts) or (stream,)


def check_merging(case: Case) -> Iterator[Finding]:
    for name, reading in case.readings.items():
        for stream, spellings in reading.merged.items():
            if stream in reading.traces and reading.traces[stream].repeats:
                told = listed(spellings) if spellings[1:] else "URLs that differ only in secrets"
                yield Finding(
                    f"{name!r} sends {told} at the same time, and all become {stream!r}. If they "
                    "are different cameras, give each its own entry in `stream_aliases`, with the "
                    "parameter that tells it from the others."
                )


def check_coverage(case: Case) -> Iterator[Finding]:
    for name, reading in case.readings.items():
        topic = case.settings.sources[name].topic
        # On a shared topic, a stream that nobody claims may be any source's.
        ignored = sorted({stream for each in case.read(topic).values() for stream in each.ignored})
        if ignored and reading.entries and not reading.keyed:
            yield Finding(
                f"The topic of {name!r} has {listed(ignored)}, which its `streams` and "
                "`stream_aliases` do not cover, so it has no records."
            )
    for name, traces in case.traces.items():
        source = case.settings.sources[name]
        others = [other for other in case.traces if other != name]
        start = min(trace.timestamps.min() for trace in traces.values())
        end = max(trace.timestamps.max() for trace in traces.values())
        unsent = {
            stream
            for other in others
            for stream, trace in case.traces[other].items()
            if stream not in case.readings[name].spellings
            and source.covers(stream)
            and ((start <= trace.timestamps) & (trace.timestamps <= end)).sum()
            >= ENOUGH * source.stride
        }
        if others and not any(case.shared(name, other, 1) for other in others):
            theirs = sorted({stream for other in others for stream in case.traces[other]})
            yield Finding(
                f"{name!r} sends {listed(traces)}, but the other sources {listed(theirs)}, so it "
                "is fused with nobody. Say which is which in its `stream_aliases`.",
                problem=any(map(source.covers, theirs)),
            )
        elif unsent and source.silence == "empty":
            yield note(
                f"{name!r} sent nothing on {listed(sorted(unsent))}, which counts as seeing "
                "nothing there. If it does not watch them, list those that it does in `streams`."
            )
        elif unsent:
            yield Finding(
                f"{name!r} sent nothing on {listed(sorted(unsent))}, where it will be waited for "
                "and then be missing. If it is not meant to watch them, say what it covers.",
                of_source(name, streams=tuple(map(glob.escape, case.readings[name].spellings))),
            )
