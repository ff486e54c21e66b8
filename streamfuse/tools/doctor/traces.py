"""The sample as the service would read it: each source's records, by stream."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.core.records import UNNUMBERED, Record
from streamfuse.service.deserializer import Deserializer
from streamfuse.service.ledger import Ledger, in_order
from streamfuse.service.settings.schema import Settings
from streamfuse.service.switch import Switch
from streamfuse.shapes.catalog import as_shape
from streamfuse.shapes.planes import Size
from streamfuse.streaming.scaling import rows_of
from streamfuse.tools.doctor.samples import TopicSample
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.naming import Entry
from streamfuse.wire.urls import without_secrets

# A URL that returns to a stream this often is no token being replaced.
TURNS = 5


def boxes_of(record: Record) -> F32:
    return np.frombuffer(record.boxes, np.float32).reshape(-1, 4)


def labels_of(record: Record) -> list[str | None]:
    """None for an id that is past the record's `names`."""
    names, ids = record.names.labels, memoryview(record.labels).cast("H")
    return [names[at] if at < len(names) else None for at in ids]


def position_of(record: Record) -> float:
    return record.frame if record.tick is None else record.tick


@dataclass(frozen=True, eq=False)
class Trace:
    """One source on one stream since it last restarted, a record a frame, in order of frames.

    Attributes:
        fps: by which its times became positions; None if it is matched by id.
        repeats: how many more records there were for the same frames.
        reorder: by how many frames a record came after a later one in its partition, at most.
    """

    records: list[Record]
    fps: float | None
    repeats: int
    reorder: float

    @cached_property
    def positions(self) -> F64:
        return np.array([position_of(record) for record in self.records], np.float64)

    @cached_property
    def timestamps(self) -> F64:
        """Kafka's timestamps, in seconds."""
        return np.array([record.timestamp / 1e3 for record in self.records], np.float64)

    @cached_property
    def times(self) -> F64 | None:
        """The capture times in seconds, if every record has one."""
        times = [record.time_ns for record in self.records]
        return None if None in times else np.array(times, np.float64) / 1e9

    @cached_property
    def counts(self) -> F64:
        return np.array([len(record.labels) // 2 for record in self.records], np.float64)

    @property
    def size(self) -> Size | None:
        stated = ((r.width, r.height) for r in reversed(self.records) if r.width and r.height)
        return next(stated, None)

    @cached_property
    def pace(self) -> float | None:
        """By how much its positions rise in a second."""
        clock = self.timestamps if self.times is None else self.times
        frames, seconds = self.positions[-1] - self.positions[0], clock[-1] - clock[0]
        return self.fps or (float(frames / seconds) if seconds > 0 else None)


@dataclass
class SourceSample:
    """All of one source's sample.

    Attributes:
        keyed: each good record with its Kafka key. The record's `partition` is Kafka's.
        spellings: by stream, what the source itself calls it.
        merged: by stream, the spellings whose records take turns in it, without their secrets.
        bad: how many records were refused for each cause; `places` has the last of each.
        ignored: how many were of each stream that the source is not set to cover.
        entries: all that may be its, each with its partition.
        unclaimed: how many of its topic's records were no source's, by what they said.
        named: the streams on which its frame ids are text.
        details: the names of its attributes, and whether it has masks and key points.
        faults: how many records lost some of those for each cause.
    """

    keyed: list[tuple[bytes | None, Record]] = field(default_factory=list)
    traces: dict[str, Trace] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    merged: dict[str, list[str]] = field(default_factory=dict)
    bad: Counter[str] = field(default_factory=Counter)
    places: dict[str, tuple[int, int]] = field(default_factory=dict)
    ignored: Counter[str] = field(default_factory=Counter)
    entries: list[tuple[int, Entry]] = field(default_factory=list)
    unclaimed: Counter[str] = field(default_factory=Counter)
    named: set[str] = field(default_factory=set)
    details: set[str] = field(default_factory=set)
    faults: Counter[str] = field(default_factory=Counter)

    def on(self, wanted: Callable[[str], bool]) -> "SourceSample":
        """Its records of some streams."""
        keyed = [(key, record) for key, record in self.keyed if wanted(record.stream)]
        return replace(
            self, keyed=keyed, traces={s: t for s, t in self.traces.items() if wanted(s)}
        )

    @property
    def records(self) -> list[Record]:
        return [record for _, record in self.keyed]

    @cached_property
    def scores(self) -> F32:
        scores = np.frombuffer(b"".join(record.scores for record in self.records), np.float32)
        return scores[np.isfinite(scores)]

    @cached_property
    def labels(self) -> Counter[str]:
        return Counter(x for record in self.records for x in labels_of(record) if x is not None)


def ledgers_of(readings: Iterable[SourceSample]) -> dict[str, Ledger]:
    """For the streams whose frame ids are text: one numbering for all sources."""
    lanes: dict[str, dict[tuple[int, int], deque[Record]]] = defaultdict(lambda: defaultdict(deque))
    for source, reading in enumerate(readings):
        for record in reading.records:
            if record.frame_id and record.stream in reading.named:
                lanes[record.stream][source, record.partition].append(copy(record))
    ledgers = {stream: Ledger() for stream in lanes}
    for stream, ledger in ledgers.items():
        for lane in in_order(ledger, lanes[stream].values()):
            ledger.number(lane.popleft())
    return ledgers


def read_topic(
    settings: Settings, topic: str, sample: TopicSample, ledgers: Mapping[str, Ledger] | None = None
) -> dict[str, SourceSample]:
    """By source. Where `alignment.fps` is lacking, a second counts as one frame.

    Without `ledgers`, each source's frame ids that are text are numbered by themselves.
    """
    names, timing = settings.topics[topic], settings.alignment
    rates = timing.fps or 1.0
    if isinstance(rates, Mapping):
        rates = {**rates, "*": rates.get("*", 1.0)}
    timing = replace(timing, fps=rates)
    sources = {number: settings.sources[name] for number, name in names.items()}
    timed = settings.model_copy(update={"alignment": timing})
    by_stream = timed.by_stream()
    usual = Deserializer(by_stream, names, 1)
    switch = Switch(timed, topic, 1) if settings.source_from(topic) else None
    unclaimed: Counter[str] = Counter()
    readings = {number: SourceSample(unclaimed=unclaimed) for number in names}
    spelt: dict[tuple[int, str], list[tuple[int, bytes]]] = defaultdict(list)
    for partition, entries in sample.entries.items():
        for entry in entries:
            if not (deserializer := _pick(switch, entry, unclaimed) if switch else usual):
                continue
            for number in deserializer.names:
                readings[number].entries.append((partition, entry))
            reading = readings[deserializer.first]
            try:
                parsed, route = deserializer.open(entry)
                reading = readings[route.source]
                if isinstance(route.read, str):
                    reading.ignored[route.stream] += 1
                    continue
                record = route.read(parsed, entry)
            except BadRecord as error:
                reading.bad[cause := str(error)] += 1
                reading.places[cause] = partition, entry.offset
                continue
            _strip(record, reading)
            record.stream, record.keyed = route.stream, entry.key == route.key
            record.partition = record.shard = partition
            record.timestamp, record.offset = entry.timestamp, entry.offset
            reading.keyed.append((entry.key, record))
            spelt[route.source, route.stream].append((entry.timestamp, route.key))
            if route.stream not in reading.spellings:
                reading.spellings[route.stream] = without_secrets(route.key.decode())
    for (number, stream), keys in spelt.items():
        turns = Counter(key for key, _ in groupby(key for _, key in sorted(keys)))
        if len(urls := [key.decode() for key, count in turns.items() if count > TURNS]) > 1:
            readings[number].merged[stream] = sorted({*map(without_secrets, urls)})
    for number, reading in readings.items():
        streams = defaultdict(list)
        for record in reading.records:
            streams[record.stream].append(record)
        for stream, records in sorted(streams.items()):
            if 2 * sum(record.frame == UNNUMBERED for record in records) > len(records):
                reading.named.add(stream)
                ledger = (ledgers or {}).get(stream) or Ledger()
                for record in records:
                    ledger.number(record)
            fps = timing.fps_of(stream) if sources[number].by_time(timing) else None
            restart_gap = by_stream.of(stream).alignment.restart_gap
            if trace := _trace(records, fps, sample.since, restart_gap):
                reading.traces[stream] = trace
    return {names[number]: reading for number, reading in readings.items()}


def _strip(record: Record, reading: SourceSample) -> None:
    """The checks look at upright boxes alone."""
    record.boxes = as_shape(rows_of(record), "box").tobytes()
    details, record.details = record.details, None
    if record.fault:
        reading.faults[record.fault] += 1
    if details:
        reading.details.update(*details.attributes or ())
        reading.details.update(kind for kind in ("masks", "keypoints") if getattr(details, kind))


def _pick(switch: Switch, entry: Entry, unclaimed: Counter[str]) -> Deserializer | None:
    try:
        if (picked := switch.pick(entry)) is None:
            unclaimed[switch.describe(entry)] += 1
    except BadRecord:
        unclaimed["a value that cannot be read"] += 1
        return None
    return picked


def _trace(records: list[Record], fps: float | None, since: int, restart_gap: int) -> Trace | None:
    falls = [
        (position_of(one) - position_of(following), following.timestamp)
        for one, following in pairwise(records)
        if one.partition == following.partition
    ]
    # Only a stream that is spread over partitions has holes before `since`.
    spread = len({record.partition for record in records}) > 1
    start = max(
        [since if spread else -1, *(timestamp for fall, timestamp in falls if fall > restart_gap)]
    )
    recent = [record for record in records if record.timestamp >= start]
    by_position = {position_of(record): record for record in reversed(recent)}
    highest: dict[int, float] = {}
    reorder = 0.0
    for record in recent:
        position = position_of(record)
        front = highest[record.partition] = max(highest.get(record.partition, 0), position)
        if by_position[position] is record and front - position <= restart_gap:
            reorder = max(reorder, front - position)
    ordered = [by_position[position] for position in sorted(by_position)]
    return Trace(ordered, fps, len(recent) - len(ordered), reorder) if ordered else None
