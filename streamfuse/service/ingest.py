"""Decodes what was fetched, and queues the records that belong to this replica's shards."""

from collections import Counter
from collections.abc import Iterable, Mapping

from streamfuse.bus.protocol import Fetched, Offsets, TopicPartition
from streamfuse.core.records import Record
from streamfuse.service.copartitioning import Copartitioning
from streamfuse.service.dead_letters import DeadLetters
from streamfuse.service.deserializer import Deserializer, deserializers, replay_deserializers
from streamfuse.service.layout import Layout
from streamfuse.service.numbering import Numbering
from streamfuse.service.settings.schema import Settings
from streamfuse.service.switch import Switch, switches
from streamfuse.streaming.aligner import Aligner
from streamfuse.streaming.watermarks import Partition
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.messages import write_message
from streamfuse.wire.naming import REPLAYED, Entry

# Over all partitions. One that holds more than its share is not fetched until it is read.
QUEUED_BYTES = 4 << 20
RECORD_OVERHEAD = 400
# However many partitions share that, each may hold so many records, or so many bytes of details.
LEAST_QUEUED, LEAST_BULK = 128, 1 << 20
FOREIGN = 1 << 63


class Ingest:
    """Makes and feeds an aligner.

    `starts` gives, by shard, the offset in each partition below which all is accounted for.
    With `restamp`, a record's timestamp is when it is taken, whatever its producer's clock said.
    """

    def __init__(
        self,
        settings: Settings,
        layout: Layout,
        starts: Mapping[int, Mapping[TopicPartition, int]],
        dead_letters: DeadLetters,
        now: float,
        restamp: bool = False,
    ) -> None:
        self._names, self._restamp = sorted(settings.sources), restamp
        self._shards, self._starts, self._dead_letters = layout.shards, starts, dead_letters
        self._deserializers = deserializers(settings, layout.shards)
        self._replayed = replay_deserializers(settings, layout.shards)
        self._switches = switches(settings, layout.shards)
        self.tps = layout.tps(starts)
        self._numbers = {tp: number for number, tp in enumerate(self.tps)}
        self._floors = [
            [starts.get(shard, {}).get(tp, FOREIGN) for shard in range(layout.shards)]
            for tp in self.tps
        ]
        self.beginning = dict(zip(self.tps, map(min, self._floors), strict=True))
        topics, timings = settings.topics, settings.by_stream().map(lambda its: its.timing)
        partitions = [Partition([*topics[t]], n, at) for (t, n), at in self.beginning.items()]
        self.aligner = Aligner(timings, settings.limits, partitions, now)
        self.numbering = Numbering(self.aligner, self._names)
        # By source: the versions heard, with their streams' patterns. Whoever reads empties them.
        self.versions: dict[str, set[tuple[str, str | None]]] = {n: set() for n in self._names}
        # By topic: the offsets that held no record. Whoever reads them empties them.
        self.gaps: Counter[str] = Counter()
        self.copartitioning = Copartitioning(layout.shards) if layout.copartitioned else None

    def full(self) -> list[TopicPartition]:
        share = QUEUED_BYTES // (len(self.tps) or 1)
        return [self.tps[n] for n, queued in self.numbering.queued() if _is_full(queued, share)]

    def positions(self, shard: int) -> Offsets:
        partitions = self.aligner.partitions
        return {
            tp: max(start, partitions[self._numbers[tp]].position)
            for tp, start in self._starts[shard].items()
        }

    def take(
        self,
        fetched: Iterable[Fetched],
        unreadable: Iterable[TopicPartition],
        now: float,
        wall_ms: int,
    ) -> None:
        for each in fetched:
            self._take(each, now, wall_ms)
        for tp in unreadable:
            # Frames must close without a partition that cannot be read.
            end = self.numbering.fetched(number := self._numbers[tp])
            self.numbering.take(number, [], Fetched(tp, (), end, end, now), now)
        self.numbering.release(now)
        while self.numbering.refused:
            self._reject_kind(self.numbering.refused.pop(0))

    def align(self, now: float) -> bool:
        """True if there is more to do at once."""
        more = self.aligner.read(now)
        self.numbering.label()
        return more

    def _take(self, fetched: Fetched, now: float, wall_ms: int) -> None:
        number = self._numbers[fetched.tp]
        floors, records = self._floors[number], []
        topic, usual, heard = fetched.tp[0], self._deserializers[fetched.tp[0]], set()
        # Where there is no stream to go by, the partition says whose record it is.
        home, checker = fetched.tp[1] % self._shards, self.copartitioning
        switch, oldest = self._switches.get(topic), wall_ms if self._restamp else 0
        for entry in fetched.entries:
            deserializer, shard, offset, timestamp = usual, home, entry.offset, entry.timestamp
            if switch:
                if not (picked := self._pick(switch, fetched.tp, entry, offset >= floors[home])):
                    continue
                deserializer = picked
            if entry.headers and entry.headers[0][0] == REPLAYED:
                deserializer = self._replayed.get((topic, entry.headers[0][1]), usual)
            source = deserializer.first
            try:
                parsed, (source, stream, key, hashed, read) = deserializer.open(entry)
                heard.add(source)
                shard = home if checker else hashed
                if offset < floors[shard]:
                    continue
                if isinstance(read, str):
                    self.aligner.outcomes[source, read] += 1
                    continue
                record = read(parsed, entry)
                record.stream, record.source, record.keyed = stream, source, entry.key == key
                record.shard, record.partition, record.offset = shard, number, offset
                record.timestamp = timestamp if oldest <= timestamp < wall_ms else wall_ms
                if checker:
                    checker.check(self._names[source], entry.key, record)
                if record.version is not None:
                    self._note_version(record, record.version)
                if record.fault:
                    self._report_fault(record, fetched.tp, entry)
                records.append(record)
            except BadRecord as error:
                if offset >= floors[shard]:
                    self._reject(source, fetched.tp, entry, error)
        for source in heard:
            self.aligner.closing.spoke[source] = now
        if (gap := fetched.position - self.numbering.fetched(number) - len(fetched.entries)) > 0:
            self.gaps[topic] += gap
        self.numbering.take(number, records, fetched, now)

    def _pick(
        self, switch: Switch, tp: TopicPartition, entry: Entry, ours: bool
    ) -> Deserializer | None:
        """Only the replica whose record it is accounts for one that no source claims."""
        try:
            if (picked := switch.pick(entry)) is None and ours:
                self._dead_letters.unclaimed(tp[0], switch.describe(entry))
        except BadRecord as error:
            if ours:
                self._dead_letters.unclaimed(tp[0], "a value that cannot be read")
                origin = tp, entry.offset
                self._dead_letters.add("", error.reason, str(error), origin, entry.key, entry.value)
            return None
        return picked

    def _note_version(self, record: Record, version: str) -> None:
        timings = self.aligner.timings
        pattern = timings.pattern_of(record.stream) if timings.by_pattern else None
        self.versions[self._names[record.source]].add((version, pattern))

    def _report_fault(self, record: Record, tp: TopicPartition, entry: Entry) -> None:
        name, detail = self._names[record.source], f"{record.fault}; its boxes were fused"
        self._dead_letters.add(
            name, "bad_details", detail, (tp, entry.offset), entry.key, entry.value
        )

    def _reject_kind(self, record: Record) -> None:
        self.aligner.outcomes[record.source, "invalid"] += 1
        its, others = ("text", "numbers") if record.frame_id else ("a number", "text")
        detail = f"its frame id is {its}, but those of its stream are {others}"
        value = write_message(record.stream, record.frame_id or record.frame, record, record.fields)
        name, origin = self._names[record.source], (self.tps[record.partition], record.offset)
        self._dead_letters.add(name, "invalid", detail, origin, record.stream.encode(), value)

    def _reject(self, source: int, tp: TopicPartition, entry: Entry, error: BadRecord) -> None:
        self.aligner.outcomes[source, error.reason] += 1
        name, origin = self._names[source], (tp, entry.offset)
        self._dead_letters.add(name, error.reason, str(error), origin, entry.key, entry.value)


def _is_full(queued: list[Record], share: int) -> bool:
    bulk = sum([record.bulk for record in queued])
    if len(queued) < LEAST_QUEUED and (len(queued) < 2 or bulk < LEAST_BULK):
        return False
    return bulk + sum([6 * len(record.scores) + RECORD_OVERHEAD for record in queued]) >= share
