"""The bus on Apache Kafka."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient

from streamfuse.bus.kafka import clients, fetcher, metadata
from streamfuse.bus.kafka import consumer as reading
from streamfuse.bus.kafka.consumer import StartOffset, TopicPartition
from streamfuse.bus.kafka.fetcher import Fetcher
from streamfuse.bus.kafka.producer import BATCH_BYTES, Outgoing, Sender
from streamfuse.bus.kafka.topics import Topic
from streamfuse.bus.protocol import Bus, Fetched
from streamfuse.service import admission, layout
from streamfuse.service.access import access
from streamfuse.service.catalog import FRAMING, Catalog
from streamfuse.service.dead_letters import DeadLetters
from streamfuse.service.group import Group
from streamfuse.service.settings.schema import Settings
from streamfuse.service.status import Status
from streamfuse.wire.naming import Entry


class KafkaBus:
    def __init__(
        self,
        settings: Settings,
        admin: Any,
        lookup: Any,
        fetcher: Fetcher,
        sender: Sender,
        group: Group,
        catalog: Catalog,
        letters: DeadLetters,
    ) -> None:
        self._admin, self._lookup, self._fetcher = admin, lookup, fetcher
        self._sender, self._group, self._catalog = sender, group, catalog
        self._settings, self._letters = settings, letters
        self.corrupt = fetcher.corrupt

    @property
    def revoked(self) -> bool:
        return self._group.revoked

    def now(self) -> float:
        return time.monotonic()

    def wall_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def largest_record(self, topic: str) -> int:
        return self._catalog.largest_record(topic)

    def topics(self) -> Mapping[str, Topic]:
        return self._catalog.topics

    def is_compacted(self, topic: str) -> bool | None:
        return self._catalog.compacted.get(topic)

    async def join(self) -> list[int]:
        shards = await self._group.join()
        await admission.check_group(self._settings, self._admin, self)
        return shards

    def release(self) -> None:
        self._fetcher.follow({})
        self._group.release()

    async def offsets(
        self, tps: Collection[TopicPartition], moment: StartOffset
    ) -> dict[TopicPartition, int]:
        lookup = reading.offsets(self._lookup, tps, moment)
        return await self._catalog.while_present({topic for topic, _ in tps}, lookup)

    async def scan(self, ranges: Mapping[TopicPartition, range]) -> AsyncIterator[Sequence[Entry]]:
        async for entries in reading.scan(self._lookup, ranges):
            yield entries
        self._lookup.unsubscribe()

    def follow(self, positions: Mapping[TopicPartition, int]) -> None:
        self._fetcher.follow(positions)

    async def fetch(self, wait: float, full: Collection[TopicPartition]) -> list[Fetched]:
        return await self._fetcher.fetch(wait, full)

    async def send(self, topic: str, records: list[Outgoing], partition: int | None = None) -> None:
        await self._sender.send(topic, records, partition)
        # Lets the batch leave, and a heartbeat with it, before more is fused.
        await asyncio.sleep(0)

    def offer(self, topic: str, letters: list[Outgoing]) -> None:
        self._letters.offer(letters)

    async def flush(self) -> None:
        await self._catalog.while_present(layout.vital_topics(self._settings), self._sender.flush())

    async def committed(self, shards: Collection[int]) -> dict[int, tuple[int, str]]:
        return await self._group.committed(self._admin, shards)

    async def commit(self, commits: Mapping[int, tuple[int, str]]) -> None:
        await self._group.commit(commits)


@asynccontextmanager
async def connect(settings: Settings, status: Status | None = None) -> AsyncIterator[Bus]:
    """Run it in an event loop of its own: only closing that stops a client that is stuck."""
    kafka, login, status = settings.kafka, access(settings.kafka), status or Status()
    metadata.confine(layout.all_topics(settings))
    async with AsyncExitStack() as stack:

        async def client(kind: Any, **options: Any) -> Any:
            return await stack.enter_async_context(clients.connected(kind, login, **options))

        admin = await client(AIOKafkaAdminClient)
        catalog, vital = Catalog(settings, admin), layout.vital_topics(settings)
        await catalog.look()
        # Settings that have worked are not misspelt. Those that are must create no topic.
        proven = bool(status.counts["rebalances",])
        if not proven and kafka.state_topic not in catalog.topics:
            await admission.check_inputs(settings, admin, catalog.topics, None)
        await catalog.create(*vital)

        counts = layout.counts_of(catalog.topics)
        inputs = sum(counts.get(topic, 1) for topic in settings.topics)
        consumer = await client(AIOKafkaConsumer, **fetcher.options(inputs))
        lookup = await client(AIOKafkaConsumer, **fetcher.options(1))
        batch_bytes = min(BATCH_BYTES - FRAMING, *map(catalog.largest_record, vital))
        sender = await Sender.start(login, batch_bytes)
        client_id = admission.Wiring.of(settings).client_id(kafka.group)
        group = Group(kafka, {**login, "client_id": client_id})
        letters = DeadLetters(kafka.dead_letter_topic, login, catalog, status)
        bus = KafkaBus(settings, admin, lookup, Fetcher(consumer), sender, group, catalog, letters)
        try:
            await admission.check_group(settings, admin, bus, newcomer=not proven)
            if not proven:
                await admission.check_inputs(settings, admin, catalog.topics, bus)
            for upkeep in catalog.watch(), letters.run():
                stack.callback(asyncio.ensure_future(upkeep).cancel)
            stack.push_async_callback(letters.finish)
            await group.start()
            yield bus
        finally:
            # Leaving starts the next owner, who must find all that we will ever have written.
            if await sender.close():
                if group.consumer.subscription():
                    group.consumer.unsubscribe()
                group.release()
                await clients.close(group.consumer)
