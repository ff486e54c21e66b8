"""Topics that several detectors share, whether or not the settings say so."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from streamfuse.tools.doctor.case import ENOUGH, Case
from streamfuse.tools.doctor.findings import Finding, listed
from streamfuse.tools.doctor.traces import SourceSample, position_of
from streamfuse.wire.decoding import BadRecord, Parser
from streamfuse.wire.naming import Entry
from streamfuse.wire.redaction import redacted_text

# No topic is taken to hold more detectors than this.
MOST = 16
_parse = Parser(dict[str, Any]).parse


def check_unclaimed(case: Case) -> Iterator[Finding]:
    for topic, sharing in case.settings.topics.items():
        names = [name for name in sharing.values() if name in case.readings]
        if not (names and (where := case.settings.source_from(topic))):
            continue
        unheard = [name for name in names if not case.readings[name].entries]
        if unclaimed := case.readings[names[0]].unclaimed:
            kinds = "; ".join(f"{n:,} with {kind}" for kind, n in unclaimed.most_common(5))
            yield Finding(
                f"No source claims some records of {topic}, so they are ignored: {kinds}.",
                problem=False,
            )
        for name in unheard if case.sample.topics[topic].all else ():
            source = case.settings.sources[name]
            yield Finding(
                f"No record of {topic} has the {where.replace(':', ' ', 1)} = "
                f"{source.source_id or name!r}, so {name!r} has none. If its detector is running, "
                "set its `source_id` to what that sends.",
                problem=source.silence != "empty" or bool(unclaimed),
            )


def check_mixing(case: Case) -> Iterator[Finding]:
    """Frames that come several times, each time with another value of some header or field."""
    for name, reading in case.readings.items():
        traces, source = reading.traces.values(), case.settings.sources[name]
        repeats, frames = sum(t.repeats for t in traces), sum(len(t.records) for t in traces)
        if source.source_from or repeats < max(ENOUGH, frames / 10):
            continue
        if found := _telling(reading):
            where, ids = found
            yield Finding(
                f"The topic of {name!r} seems to hold several detectors, and only the first record "
                f"of each frame would be used. Give each of {listed(ids)} a source of that name, "
                f"with `topic: {source.topic}` and `source_from: {where}`."
            )


def _telling(reading: SourceSample) -> tuple[str, list[str]] | None:
    """The place with the fewest values by which no frame comes twice, and those values."""
    entries = {(partition, entry.offset): entry for partition, entry in reading.entries}
    seen: defaultdict[str, Counter[tuple[str, str, float]]] = defaultdict(Counter)
    for record in reading.records:
        for where, id in _marks(entries[record.partition, record.offset]):
            seen[where][id, record.stream, position_of(record)] += 1
    telling = [
        (where, sorted({redacted_text(id) for id, _, _ in counts}))
        for where, counts in seen.items()
        if len(counts) >= 0.95 * len(reading.keyed)
    ]
    few = [each for each in telling if 1 < len(each[1]) <= MOST]
    return min(few, key=lambda each: len(each[1]), default=None)


def _marks(entry: Entry) -> Iterator[tuple[str, str]]:
    for name, value in entry.headers:
        yield f"header:{name}", (value or b"").decode(errors="replace")
    with suppress(BadRecord):
        yield from _fields("field:", _parse(entry.value))


def _fields(prefix: str, values: dict[Any, Any]) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _fields(f"{prefix}{name}.", value)
        elif isinstance(value, str | int):
            yield f"{prefix}{name}", str(value)
