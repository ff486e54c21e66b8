"""Membership of the consumer group, which hands out the state topic's partitions as shards."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from streamfuse.kafka import clients
from streamfuse.service.settings import Kafka

REBALANCE_TIMEOUT = 30.0


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, kafka: Kafka, access: clients.Access) -> None:
        self._name, self._topic, self._access = kafka.group, kafka.state_topic, access
        self._patience = REBALANCE_TIMEOUT + kafka.session_timeout + clients.DEADLINE
        self.consumer = AIOKafkaConsumer(
            **access,
            group_id=kafka.group,
            enable_auto_commit=False,
            session_timeout_ms=int(1000 * kafka.session_timeout),
            # A heartbeat is how a member learns of a rebalance, so this bounds a handover.
            heartbeat_interval_ms=int(min(300, 200 * kafka.session_timeout)),
            rebalance_timeout_ms=int(1000 * REBALANCE_TIMEOUT),
        )
        self.revoked = False
        self._shards: list[int] | None = None
        self._released = asyncio.Event()
        self._released.set()

    async def start(self) -> None:
        # Subscribing first would make `start` wait out the whole rebalance.
        await clients.start(self.consumer, self._access)
        self.consumer.subscribe([self._topic], listener=self)

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self._shards, self.revoked = None, True
        # Until this returns there is no new generation, under which stale state could commit.
        await self._released.wait()

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self.consumer.pause(*assigned)
        self._shards = sorted(partition.partition for partition in assigned)

    async def join(self) -> list[int]:
        async with clients.bounded("joining the consumer group", self._patience):
            while self._shards is None:
                await self._poll()
                await asyncio.sleep(0.01)
        self.revoked = False
        self._released.clear()
        return self._shards

    def release(self) -> None:
        self._released.set()

    async def _poll(self) -> None:
        """Shows the member to be alive, and raises what its background tasks met."""
        polling = asyncio.ensure_future(self.consumer.getmany())
        # During a rebalance `getmany` waits for its end, which may be waiting for us.
        await asyncio.sleep(0)
        if polling.done():
            polling.result()
        polling.cancel()

    async def committed(self, admin: Any, shards: Collection[int]) -> dict[int, tuple[int, str]]:
        partitions = [TopicPartition(self._topic, shard) for shard in shards]
        async with clients.bounded("reading the group's offsets"):
            found = await admin.list_consumer_group_offsets(self._name, partitions=partitions)
        return {p.partition: (at.offset, at.metadata) for p, at in found.items() if at.offset >= 0}

    async def commit(self, commits: Mapping[int, tuple[int, str]]) -> None:
        async with clients.bounded("committing a checkpoint"):
            await self._poll()
            if commits:
                await self.consumer.commit(
                    {TopicPartition(self._topic, shard): at for shard, at in commits.items()}
                )
