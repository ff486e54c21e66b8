"""A log and a consumer group in memory, on a clock that moves only when it is told to.

No event loop is involved: every call of a bus hands control back to whoever drives the worker.
"""

import types
from collections.abc import AsyncIterator, Collection, Generator, Mapping, Sequence
from typing import NamedTuple

from streamfuse.bus.kafka.producer import java_hash
from streamfuse.bus.protocol import Fetched, Offsets, Outgoing, StartOffset, Topic, TopicPartition
from streamfuse.core.errors import BusError

FIRST_MS = 1_800_000_000_000


class Stored(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]]


class MemoryLog:
    def __init__(self, topics: Mapping[str, int], state_topic: str) -> None:
        self.time = 0.0
        self.counts, self.state_topic = dict(topics), state_topic
        self.ids: dict[str, str] = {}
        self.entries: dict[TopicPartition, list[Stored]] = {}
        self.firsts: Offsets = {}
        self._trimmed: Offsets = {}
        self.commits: dict[int, tuple[int, str]] = {}
        self.members: list[MemoryBus] = []

    @property
    def wall_ms(self) -> int:
        return FIRST_MS + int(1000 * self.time)

    def append(
        self,
        topic: str,
        record: Outgoing,
        partition: int | None = None,
        timestamp: int | None = None,
    ) -> None:
        if partition is None:
            partition = java_hash(record[0] or b"") % self.counts[topic]
        entry = Stored(self.end((topic, partition)), timestamp or self.wall_ms, *record)
        self.entries.setdefault((topic, partition), []).append(entry)

    def end(self, tp: TopicPartition) -> int:
        return self._trimmed.get(tp, 0) + len(self.entries.get(tp, ()))

    def between(self, tp: TopicPartition, start: int, stop: int) -> list[Stored]:
        gone = self._trimmed.get(tp, 0)
        return self.entries.get(tp, [])[max(start - gone, 0) : max(stop - gone, 0)]

    def trim(self, keep: int) -> None:
        """Delete all but each partition's last records, as retention would."""
        for tp, entries in self.entries.items():
            if len(entries) > keep:
                self._trimmed[tp] = first = self.end(tp) - keep
                self.firsts[tp] = max(first, self.firsts.get(tp, 0))
                del entries[: len(entries) - keep]

    def read(self, topic: str) -> list[Stored]:
        tps = [(topic, number) for number in range(self.counts[topic])]
        return [entry for tp in tps for entry in self.entries.get(tp, ())]

    def set_members(self, members: list["MemoryBus"]) -> None:
        for member in {*self.members, *members}:
            member.revoked, member.offered = True, None
        self.members = members


@types.coroutine
def turn(doing: str) -> Generator[str, None, None]:
    yield doing


class MemoryBus:
    """One member's view of the log. It yields "idle" where Kafka would have it wait."""

    fetch_records = 2000

    def __init__(self, log: MemoryLog) -> None:
        self.log = log
        self.revoked = self.holding = False
        self.offered: list[int] | None = None
        self.corrupt: set[TopicPartition] = set()
        self._positions: Offsets = {}

    def now(self) -> float:
        return self.log.time

    def wall_ms(self) -> int:
        return self.log.wall_ms

    def largest_record(self, topic: str) -> int:
        return 1 << 20

    def topics(self) -> Mapping[str, Topic]:
        return {name: Topic(n, self.log.ids.get(name, name)) for name, n in self.log.counts.items()}

    def is_compacted(self, topic: str) -> bool | None:
        return False

    async def join(self) -> list[int]:
        log = self.log
        while self.offered is None:
            if self not in log.members:
                log.set_members([*log.members, self])
            await turn("idle")
            if self.offered is None and not any(member.holding for member in log.members):
                for at, member in enumerate(log.members):
                    shards = range(at, log.counts[log.state_topic], len(log.members))
                    member.offered = list(shards)
        self.revoked, self.holding = False, True
        return self.offered

    def release(self) -> None:
        self.holding = False

    async def offsets(self, tps: Collection[TopicPartition], moment: StartOffset) -> Offsets:
        await turn("offsets")
        return {tp: self._offset(tp, moment) for tp in tps}

    def _offset(self, tp: TopicPartition, moment: StartOffset) -> int:
        first, end = self.log.firsts.get(tp, 0), self.log.end(tp)
        if isinstance(moment, str):
            return first if moment == "earliest" else end
        kept = self.log.between(tp, first, end)
        return next((entry.offset for entry in kept if entry.timestamp >= moment), end)

    async def scan(self, ranges: Mapping[TopicPartition, range]) -> AsyncIterator[list[Stored]]:
        await turn("scan")
        for tp, span in ranges.items():
            yield self.log.between(tp, span.start, span.stop)

    def follow(self, positions: Mapping[TopicPartition, int]) -> None:
        self._positions = dict(positions)

    def fetch_size(self, tp: TopicPartition) -> int | None:
        """How many records a fetch may bring, or None if the partition does not answer."""
        return self.fetch_records

    async def fetch(self, wait: float, full: Collection[TopicPartition]) -> list[Fetched]:
        wanted = {tp: at for tp, at in self._positions.items() if tp not in full}
        behind = any(at < self._offset(tp, "latest") for tp, at in wanted.items())
        await turn("fetch" if behind or not wait else "idle")
        fetched = []
        for tp, start in wanted.items():
            if start < self._offset(tp, "earliest"):
                raise BusError(f"offset {start} of {tp} has been deleted")
            if (size := self.fetch_size(tp)) is not None:
                entries, end = self.log.between(tp, start, start + size), self.log.end(tp)
                position = self._positions[tp] = start + len(entries)
                fetched.append(Fetched(tp, entries, position, end, self.now()))
        return fetched

    async def send(self, topic: str, records: list[Outgoing], partition: int | None = None) -> None:
        await turn("send")
        self.check_member()
        for record in records:
            self.log.append(topic, record, partition)

    def offer(self, topic: str, letter: Outgoing) -> None:
        self.log.append(topic, letter)

    async def flush(self) -> None:
        await turn("flush")

    async def committed(self, shards: Collection[int]) -> dict[int, tuple[int, str]]:
        return {shard: at for shard, at in self.log.commits.items() if shard in shards}

    async def commit(self, commits: Mapping[int, tuple[int, str]]) -> None:
        await turn("commit")
        self.check_member()
        self.log.commits.update(commits)

    def check_member(self) -> None:
        if self not in self.log.members:
            raise BusError("the group no longer knows this member")
