"""Membership of the consumer group, which hands out the state topic's partitions as shards.

A replica publishes only within nine tenths of a session timeout of its last answered heartbeat.
After that it asks the group, and restores if it was dropped.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from math import inf
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.protocol.admin import DescribeGroupsRequest
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest, SyncGroupRequest

from streamfuse.bus.kafka import clients
from streamfuse.core.errors import BusError, RefusedError

REBALANCE_TIMEOUT, RETRY = 30.0, 0.1
# For this share of the session timeout after it has heard from us, the group cannot drop us.
LEASE = 0.9
_KNOWN = errors.NoError, errors.RebalanceInProgressError
_DROPPED = errors.UnknownMemberIdError, errors.IllegalGenerationError


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """It can be asked about its members and commits before `start`."""

    def __init__(self, admin: Any, name: str, topic: str, session_timeout: float) -> None:
        self._admin, self._name, self._topic = admin, name, topic
        self._session_timeout = session_timeout
        self.revoked = self._dropped = False
        self._leased_until = -inf
        self._consumer: Any = None
        self._shards: list[int] | None = None
        self._released = asyncio.Event()
        self._released.set()

    async def start(self, access: clients.Access) -> None:
        self._consumer = consumer = await clients.start(
            AIOKafkaConsumer,
            access,
            group_id=self._name,
            enable_auto_commit=False,
            session_timeout_ms=int(1000 * self._session_timeout),
            # A heartbeat is how a member learns of a rebalance, so this bounds a handover.
            heartbeat_interval_ms=int(min(300, 200 * self._session_timeout)),
            rebalance_timeout_ms=int(1000 * REBALANCE_TIMEOUT),
        )
        self._send, consumer._client.send = consumer._client.send, self._look_on
        # Subscribing first would make `start` wait out the whole rebalance.
        consumer.subscribe([self._topic], listener=self)

    async def leave(self) -> None:
        if self._consumer:
            self._consumer.unsubscribe()
            self.release()
            await clients.close(self._consumer)

    async def _look_on(self, node: int, request: Any, **group: Any) -> Any:
        asked, answer = time.monotonic(), await self._send(node, request, **group)
        if isinstance(request, HeartbeatRequest | SyncGroupRequest):
            self._dropped = (verdict := errors.for_code(answer.error_code)) in _DROPPED
            if verdict in _KNOWN:
                self._leased_until = asked + LEASE * self._session_timeout
        return answer

    async def confirm(self) -> None:
        """Return once the shards are sure to be ours, which they nearly always are already.

        After a stall of the process, or while the coordinator is away, the next heartbeat tells.
        """
        if time.monotonic() >= self._leased_until:
            async with clients.bounded("confirming that this replica is still in its group"):
                while not self._dropped and time.monotonic() >= self._leased_until:
                    await self._poll()
                    await asyncio.sleep(0.01)
        if self._dropped:
            raise BusError("the consumer group has dropped this replica, as after a long stall")

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self._shards, self.revoked = None, True
        # Until this returns there is no new generation, under which stale state could commit.
        await self._released.wait()

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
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
        polling = asyncio.ensure_future(self._consumer.getmany())
        # During a rebalance `getmany` waits for its end, which may be waiting for us.
        await asyncio.sleep(0)
        if polling.done():
            polling.result()
        polling.cancel()

    async def commit(self, commits: Mapping[int, tuple[int, str]]) -> None:
        async with clients.bounded("committing a checkpoint"):
            await self._poll()
            if commits:
                await self._consumer.commit(
                    {TopicPartition(self._topic, shard): at for shard, at in commits.items()}
                )

    async def committed(self, shards: Collection[int]) -> dict[int, tuple[int, str]]:
        """aiokafka's own calls overlook an error for the whole group, and so find no commit."""

        def rows(answer: Any) -> list[Any]:
            return [row for _, partitions in answer.topics for row in partitions]

        answer = await self._ask(
            "reading the group's offsets",
            OffsetFetchRequest(self._name, [(self._topic, [*shards])]),
            lambda answer: [answer.error_code, *(code for *_, code in rows(answer))],
        )
        return {shard: (offset, note) for shard, offset, note, _ in rows(answer) if offset >= 0}

    async def client_ids(self) -> list[str]:
        doing, request = "asking who is in the consumer group", DescribeGroupsRequest([self._name])
        answer = await self._ask(doing, request, lambda answer: answer.groups[0][:1])
        return [client_id for _, client_id, *_ in answer.groups[0][5]]

    async def _ask(self, doing: str, request: Any, codes: Callable[[Any], Iterable[int]]) -> Any:
        """The coordinator's answer, once it has none of the error `codes` that may pass."""
        async with clients.bounded(doing):
            while True:
                try:
                    coordinator = await self._admin.find_coordinator(self._name)
                    answer = await self._admin._send_request(request, coordinator)
                    if code := next(filter(None, codes(answer)), None):
                        raise errors.for_code(code)(self._name)
                    return answer
                except errors.KafkaError as error:
                    if not error.retriable:
                        raise
                await asyncio.sleep(RETRY)


async def may_see(admin: Any, group: str) -> bool:
    """Asks any broker: looking for the coordinator could create Kafka's topic of offsets."""
    async with clients.bounded("looking at the group"):
        answer = await admin._send_request(DescribeGroupsRequest([group]))
    return bool(answer.groups[0][0] != errors.GroupAuthorizationFailedError.errno)
