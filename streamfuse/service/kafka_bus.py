"""The bus on Apache Kafka."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient

from streamfuse.errors import RefusedError
from streamfuse.kafka import clients, reading, topics
from streamfuse.kafka.reading import Moment, Place
from streamfuse.kafka.sending import BATCH_BYTES, Outgoing, Sender
from streamfuse.service import following, layout
from streamfuse.service.access import access
from streamfuse.service.bus import Bus, Fetched
from streamfuse.service.following import Follower
from streamfuse.service.group import Group
from streamfuse.service.settings import Settings
from streamfuse.wire.naming import Entry

log = logging.getLogger(__name__)

# Kafka's default limit on a batch, and what a batch adds to its one record's value.
LARGEST_BATCH, FRAMING = 1 << 20, 4096


class KafkaBus:
    def __init__(
        self,
        admin: Any,
        lookup: Any,
        follower: Follower,
        sender: Sender,
        group: Group,
        largest: Mapping[str, int],
    ) -> None:
        self._admin, self._lookup, self._follower = admin, lookup, follower
        self._sender, self._group, self._largest = sender, group, largest
        self.corrupt = follower.corrupt

    @property
    def revoked(self) -> bool:
        return self._group.revoked

    def now(self) -> float:
        return time.monotonic()

    def wall_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def largest_record(self, topic: str) -> int:
        return self._largest[topic] - FRAMING

    async def partition_counts(self) -> Mapping[str, int]:
        return await topics.partition_counts(self._admin)

    async def join(self) -> list[int]:
        return await self._group.join()

    def release(self) -> None:
        self._follower.follow({})
        self._group.release()

    async def offsets(self, places: Collection[Place], moment: Moment) -> dict[Place, int]:
        return await reading.offsets(self._lookup, places, moment)

    async def scan(self, ranges: Mapping[Place, range]) -> AsyncIterator[Sequence[Entry]]:
        async for entries in reading.scan(self._lookup, ranges):
            yield entries
        self._lookup.unsubscribe()

    def follow(self, positions: Mapping[Place, int]) -> None:
        self._follower.follow(positions)

    async def fetch(self, wait: float, full: Collection[Place]) -> list[Fetched]:
        return await self._follower.fetch(wait, full)

    async def send(self, topic: str, records: list[Outgoing], partition: int | None = None) -> None:
        await self._sender.send(topic, records, partition)
        # Lets the batch leave, and a heartbeat with it, before more is fused.
        await asyncio.sleep(0)

    async def flush(self) -> None:
        await self._sender.flush()

    async def committed(self, shards: Collection[int]) -> dict[int, tuple[int, str]]:
        return await self._group.committed(self._admin, shards)

    async def commit(self, commits: Mapping[int, tuple[int, str]]) -> None:
        await self._group.commit(commits)


@asynccontextmanager
async def connect(settings: Settings) -> AsyncIterator[Bus]:
    """Run it in an event loop of its own: only closing that stops a client that is stuck."""
    login = access(settings.kafka)
    async with AsyncExitStack() as stack:

        async def client(kind: Any, **options: Any) -> Any:
            return await stack.enter_async_context(clients.connected(kind, login, **options))

        admin = await client(AIOKafkaAdminClient)
        counts = await topics.partition_counts(admin)
        own = layout.own_topics(settings, counts)
        absent = {topic: wanted for topic, wanted in own.items() if topic not in counts}
        if refused := await topics.create(admin, absent):
            needed = {topic: wanted for topic, wanted in absent.items() if topic in refused}
            raise RefusedError(
                f"Kafka refused to create topics ({', '.join(sorted(set(refused.values())))}). "
                f"Create them: {layout.describe(needed)}. {layout.rights(settings)}"
            )
        if absent:
            log.info("created topics", extra={"topics": layout.describe(absent)})
        largest = dict.fromkeys(own, LARGEST_BATCH) | await topics.largest_records(admin, own)

        inputs = sum(layout.input_counts(settings, counts).values())
        consumer = await client(AIOKafkaConsumer, **following.options(inputs))
        lookup = await client(AIOKafkaConsumer, **following.options(1))
        sender = await Sender.start(login, min(BATCH_BYTES, *largest.values()) - FRAMING)
        # Bad input must not stop the good, whatever is wrong with this topic.
        sender.optional.add(settings.kafka.dead_letter_topic)
        group = Group(settings.kafka, login)
        try:
            await group.start()
            yield KafkaBus(admin, lookup, Follower(consumer), sender, group, largest)
        finally:
            # Leaving starts the next owner, who must find all that we will ever have written.
            if await sender.close():
                group.consumer.unsubscribe()
                group.release()
                await clients.close(group.consumer)
