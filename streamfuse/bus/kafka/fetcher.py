"""Fetches the input partitions, and notes how far each was known to reach, and when.

It sends its own requests. aiokafka's loop cannot be paced, drops what it has fetched of a paused
partition, and loses other partitions' records to a corrupt batch.
"""

import asyncio
import logging
import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import asynccontextmanager
from itertools import islice
from math import inf
from typing import Any, Self

from aiokafka import errors
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from streamfuse.bus.kafka.clients import Access
from streamfuse.bus.kafka.consumer import FETCH_WAIT_MS, Consumer, as_named
from streamfuse.bus.kafka.ends import Ends
from streamfuse.bus.protocol import Fetched, TopicPartition
from streamfuse.core.errors import BusError, DeniedError
from streamfuse.wire.naming import Entry

log = logging.getLogger(__name__)

# Once caught up, it asks no more often than this: a fetch costs as much as fusing ten frames.
PACE = 0.004
# Once one broker has answered, the others have this long to be taken along.
TOGETHER = 0.001
RETRY = 0.1
# Records of a partition at a time. A producer's batch may hold thousands, and decoded they take
# over twice the memory.
PORTION = 256
# Of one answer, however many partitions it has.
ANSWER_BYTES = 50 << 20


class Fetcher(Consumer):
    """Each broker has one request at a time, which is made while its last answer is worked on."""

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._kafka, self._share = client._client, client._max_partition_fetch_bytes
        self._ends = Ends(self._kafka.send)
        self._asking: dict[int, asyncio.Task[None]] = {}
        self.corrupt: set[TopicPartition] = set()
        self.follow({})

    @classmethod
    @asynccontextmanager
    async def connected(cls, access: Access, partitions: int = 1) -> AsyncIterator[Self]:
        async with super().connected(access, partitions) as fetcher:
            try:
                yield fetcher
            finally:
                fetcher.follow({})

    def follow(self, positions: Mapping[TopicPartition, int]) -> None:
        while self._asking:
            self._asking.popitem()[1].cancel()
        self._positions = {tp: positions[tp] for tp in as_named(positions)}
        for topic in {topic for topic, _ in positions}:
            self._kafka.add_topic(topic)
        # What has come stays as it was sent until there is room for it.
        self._packed: dict[TopicPartition, tuple[_Records, Iterator[Entry]]] = {}
        self._failure: BusError | None = None
        self._due = -inf
        self._ends.forget()
        self.corrupt.clear()

    async def fetch(self, wait: float, full: Collection[TopicPartition]) -> list[Fetched]:
        deadline = time.monotonic() + wait
        # Also while there is always more to read, heartbeats need their turn.
        await asyncio.sleep(0)
        while not self._has_news(full) and (left := deadline - time.monotonic()) > 0:
            await self._await_answers(left)
        if self._failure:
            raise self._failure
        entries = {tp: self._unpack(tp) for tp in [*self._packed] if tp not in full}
        self._ask()
        answered, self._ends.answered, known = self._ends.answered, set(), self._ends.known
        return [
            Fetched(tp, entries.get(tp, ()), position, *known[tp])
            for tp, position in self._positions.items()
            if tp in answered or tp in entries
        ]

    def has_returned(self) -> bool:
        """Whether a partition has come back from an error since the last call."""
        returned, self._ends.returned = self._ends.returned, False
        return returned

    def _has_news(self, full: Collection[TopicPartition]) -> bool:
        return self._failure is not None or any(tp not in full for tp in self._packed)

    async def _await_answers(self, seconds: float) -> None:
        if not self._asking or any(task.done() for task in self._asking.values()):
            self._ask()
        if not (asked := self._asking.values()):
            await asyncio.sleep(min(seconds, FETCH_WAIT_MS / 1000))
            return
        _, others = await asyncio.wait(asked, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if others and self._packed:
            await asyncio.wait(others, timeout=TOGETHER)

    def _ask(self) -> None:
        """Give each broker that has answered its next request."""
        for node in [node for node, task in self._asking.items() if task.done()]:
            self._asking.pop(node).result()
        wanted: defaultdict[int, list[TopicPartition]] = defaultdict(list)
        for tp in self._positions:
            if tp not in self._packed and tp not in self.corrupt:
                wanted[self._kafka.cluster.leader_for_partition(tp)].append(tp)
        for node, tps in wanted.items():
            if node is None or node < 0:
                self._kafka.force_metadata_update()
            elif node not in self._asking:
                self._asking[node] = asyncio.create_task(self._fetch_from(node, tps))

    async def _fetch_from(self, node: int, tps: list[TopicPartition]) -> None:
        offsets = {tp: self._positions[tp] for tp in tps}
        if self._ends.has_more(offsets):
            # Only the first partition with records may pass its share, as a large batch needs to.
            random.shuffle(tps)
        elif (rest := self._due - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        self._due, topics = time.monotonic() + PACE, defaultdict(list)
        for tp in tps:
            topics[tp[0]].append((tp[1], offsets[tp], self._share))
        request = FetchRequest(FETCH_WAIT_MS, 1, ANSWER_BYTES, READ_COMMITTED, [*topics.items()])
        try:
            answers = await self._ends.fetch(node, request)
        except errors.KafkaError as error:
            log.debug("broker %s failed a fetch: %s", node, error)
            await asyncio.sleep(RETRY)
            return
        for tp, answer in answers.items():
            code, aborted, batches = answer[1], answer[-2], answer[-1]
            # A new leader may have answered meanwhile.
            if (offset := offsets[tp]) != self._positions[tp]:
                continue
            if code:
                self._note_refusal(tp, errors.for_code(code))
            elif batches and (records := MemoryRecords(batches)).has_next():
                reader = _Records(tp, records, aborted, offset)
                self._packed[tp] = reader, reader._unpack_records()
            elif batches:
                self._note_refusal(tp, errors.RecordTooLargeError)

    def _note_refusal(self, tp: TopicPartition, kind: type[Exception]) -> None:
        if kind is errors.TopicAuthorizationFailedError:
            self._failure = DeniedError(f"Kafka denied access while reading: {kind(tp[0])}")
        elif kind in (errors.OffsetOutOfRangeError, errors.RecordTooLargeError):
            where = f"{tp[0]}, partition {tp[1]}, offset {self._positions[tp]}"
            self._failure = BusError(f"Kafka failed while reading: {kind(where)}")
        else:
            self._kafka.force_metadata_update()

    def _unpack(self, tp: TopicPartition) -> list[Entry]:
        """All that came before a corrupt batch is kept."""
        records, unread = self._packed[tp]
        entries: list[Entry] = []
        try:
            entries.extend(islice(unread, PORTION))
        except Exception as error:
            # Each decompressor has its own exception for a batch that is not what it claims.
            self.corrupt.add(tp)
            where = {"topic": tp[0], "partition": tp[1], "offset": records.next_fetch_offset}
            log.error(
                "a corrupt Kafka batch has paused a partition; its source counts as missing",
                extra=where | {"cause": repr(error)},
            )
        if len(entries) < PORTION:
            del self._packed[tp]
        self._positions[tp] = records.next_fetch_offset
        return entries


class _Records(PartitionRecords):  # type: ignore[misc]
    """aiokafka's reader, which checks sums and skips aborted records, less its copy of each."""

    def __init__(self, tp: TopicPartition, records: Any, aborted: Any, offset: int) -> None:
        super().__init__(tp, records, aborted, offset, None, None, True, READ_COMMITTED)
        # It refers to this reader, and the cycle would keep the batches until the next collection.
        del self._records_iterator

    def _consumer_record(self, tp: TopicPartition, record: Entry) -> Entry:
        return record
