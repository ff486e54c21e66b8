"""The bus on Apache Kafka."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack
from functools import partial

from streamfuse.bus.kafka import admission, clients
from streamfuse.bus.kafka.admission import LastUse, Wiring
from streamfuse.bus.kafka.catalog import FRAMING, Catalog
from streamfuse.bus.kafka.consumer import Consumer
from streamfuse.bus.kafka.dead_letters import DeadLetterWriter
from streamfuse.bus.kafka.fetcher import Fetcher
from streamfuse.bus.kafka.group import Group
from streamfuse.bus.kafka.producer import BATCH_BYTES, Sender
from streamfuse.bus.protocol import (
    Bus,
    Fetched,
    Offsets,
    Outgoing,
    StartOffset,
    Topic,
    TopicPartition,
)
from streamfuse.bus.topology import Topology


class KafkaBus(AsyncExitStack):
    """It reads after `connect`, and writes after `start`. Leaving its context disconnects.

    Run it in an event loop of its own: only closing that stops a client that is stuck.
    """

    now = staticmethod(time.monotonic)

    def __init__(
        self,
        topology: Topology,
        last_use: Callable[[Bus], Awaitable[LastUse]],
        prepare: Callable[[list[Fetched]], Awaitable[None]],
    ) -> None:
        """`prepare` gets all that was fetched, before the caller of `fetch` does."""
        super().__init__()
        self._prepare = prepare
        self._topology, self._last_use = topology, partial(last_use, self)

    async def connect(self, access: clients.Access, session_timeout: float) -> None:
        topology, enter = self._topology, self.enter_async_context
        self._access = access = {**access, "only_topics": topology.names}
        admin = await enter(clients.admin(access))
        self._catalog = catalog = Catalog(topology, admin, access.get("max_request_size"))
        await catalog.look()
        inputs = sum(catalog.topics.get(name, Topic(1)).partitions for name in topology.inputs)
        self._fetcher = fetcher = await enter(Fetcher.connected(access, inputs))
        self._lookup = await enter(Consumer.connected(access))
        self._group = group = Group(admin, topology.group, topology.state, session_timeout)
        self.largest_record, self.scan = catalog.largest_record, self._lookup.scan
        self.follow, self.corrupt = fetcher.follow, fetcher.corrupt
        self.committed, self.commit = group.committed, group.commit

    async def start(self, count_lost: Callable[[int], int]) -> None:
        """Create the topics that we write, and enter the group."""
        topology, access, catalog = self._topology, self._access, self._catalog
        await catalog.create(*topology.vital)
        self._letters = DeadLetterWriter(topology.dead_letters, count_lost)
        for upkeep in catalog.watch(), self._letters.run(access, catalog):
            self.callback(asyncio.create_task(upkeep).cancel)
        self.push_async_callback(self._letters.finish)
        batch_bytes = min(BATCH_BYTES - FRAMING, *map(catalog.largest_record, topology.vital))
        self._sender = await Sender.start(access, batch_bytes)
        self.push_async_callback(self._leave)
        client_id = Wiring.of(topology).client_id(topology.group)
        await self._group.start({**access, "client_id": client_id})

    async def _leave(self) -> None:
        # Leaving starts the next owner, who must find all that we will ever have written.
        if await self._sender.aclose():
            await self._group.leave()

    @property
    def revoked(self) -> bool:
        return self._group.revoked

    def wall_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def topics(self) -> Mapping[str, Topic]:
        return self._catalog.topics

    def is_compacted(self, topic: str) -> bool | None:
        return self._catalog.compacted.get(topic)

    async def check_group(self, newcomer: bool) -> None:
        members = await self._group.client_ids()
        await admission.check_group(self._topology, members, self._last_use, newcomer)

    async def join(self) -> list[int]:
        shards = await self._group.join()
        # For the sake of two deployments that start at the same time.
        await self.check_group(newcomer=False)
        return shards

    def release(self) -> None:
        self.follow({})
        self._group.release()

    async def offsets(self, tps: Collection[TopicPartition], moment: StartOffset) -> Offsets:
        lookup = self._lookup.offsets(tps, moment)
        return await self._catalog.while_present({topic for topic, _ in tps}, lookup)

    async def fetch(self, wait: float, full: Collection[TopicPartition]) -> list[Fetched]:
        fetched = await self._fetcher.fetch(wait, full)
        if self._fetcher.has_returned():
            # It may be of a topic made anew, which must show before its records are used.
            await self._catalog.refresh()
        await self._prepare(fetched)
        return fetched

    async def send(self, topic: str, records: list[Outgoing], partition: int | None = None) -> None:
        await self._group.confirm()
        await self._sender.send(topic, records, partition)
        # Lets the batch leave, and a heartbeat with it, before more is fused.
        await asyncio.sleep(0)

    def offer(self, topic: str, letter: Outgoing) -> None:
        self._letters.offer(letter)

    async def flush(self) -> None:
        await self._catalog.while_present(self._topology.vital, self._sender.flush())
