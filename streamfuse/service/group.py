"""Membership of the consumer group, which hands out the state topic's partitions as shards."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.protocol.commit import OffsetFetchRequest

from streamfuse.bus.kafka import clients
from streamfuse.core.errors import RefusedError
from streamfuse.service.settings.schema import Kafka

REBALANCE_TIMEOUT, RETRY = 30.0, 0.1


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, kafka: Kafka, access: clients.Access) -> None:
        self._name, self._topic, self._access = kafka.group, kafka.state_topic, access
        self._session_timeout = kafka.session_timeout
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
        patience = REBALANCE_TIMEOUT + self._session_timeout + clients.DEADLINE
        async with clients.bounded("joining the consumer group", patience):
            while self._shards is None:
                try:
                    await self._poll()
                except errors.InvalidSessionTimeoutError:
                    raise RefusedError(
                        f"Kafka refused kafka.session_timeout: {self._session_timeout:g}s. Give "
                        "one between the brokers' group.min.session.timeout.ms and "
                        "group.max.session.timeout.ms, which by default are 6 s and 30 minutes"
                    ) from None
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
        async with clients.bounded("reading the group's offsets"):
            while True:
                try:
                    return await self._committed(admin, shards)
                except errors.KafkaError as error:
                    if not error.retriable:
                        raise
                await asyncio.sleep(RETRY)

    async def _committed(self, admin: Any, shards: Collection[int]) -> dict[int, tuple[int, str]]:
        """aiokafka's own calls overlook an error for the whole group, and so find no commit."""
        request = OffsetFetchRequest(self._name, [(self._topic, [*shards])])
        answer = await admin._send_request(request, await admin.find_coordinator(self._name))
        found = [each for _, partitions in answer.topics for each in partitions]
        for code in answer.error_code, *(code for *_, code in found):
            if code:
                raise errors.for_code(code)(self._name)
        return {shard: (offset, note) for shard, offset, note, _ in found if offset >= 0}

    async def commit(self, commits: Mapping[int, tuple[int, str]]) -> None:
        async with clients.bounded("committing a checkpoint"):
            await self._poll()
            if commits:
                await self.consumer.commit(
                    {TopicPartition(self._topic, shard): at for shard, at in commits.items()}
                )
