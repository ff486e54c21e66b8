"""Keeps one broker that hangs, or a login that expires, from holding a client up.

aiokafka's own client tries brokers in turn, opens one connection at a time, and gives each
request 40 s. That cannot be shortened, since joining a group may take as long.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import CloseReason
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from streamfuse.bus.kafka.connection import Connection
from streamfuse.core.errors import BusError, RefusedError

# How long a broker has before the next is asked as well, and how long it has to let us in.
HEAD_START, CONNECTING = 0.25, 10.0
# In place of a node's id, for a request that any broker can answer.
ANY = "any"

_Key = tuple[int, ConnectionGroup]
_SHARED = ("client_id", "request_timeout_ms", "ssl_context", "security_protocol", "sasl_")


class Client(AIOKafkaClient):  # type: ignore[misc]
    _opening: dict[_Key, asyncio.Task[None]]
    _retired: list[Connection]
    _only_topics: list[str] | None
    _quickest: int | None = None
    _watching: asyncio.Task[None] | None = None

    @classmethod
    def install(cls, owner: Any, only_topics: list[str] | None) -> None:
        """In a consumer, producer or admin client that has not started. None takes a client."""
        client = getattr(owner, "client", None) or owner._client
        client.__class__, client._opening, client._retired = cls, {}, []
        client._only_topics = only_topics

    async def bootstrap(self) -> None:
        self.cluster.update_metadata(await _first_answer(self._introduce, self.hosts, HEAD_START))
        self._sync_task = asyncio.create_task(self._md_synchronizer())
        self._watching = asyncio.create_task(self._watch())

    async def close(self) -> None:
        for task in filter(None, [self._watching, *self._opening.values()]):
            task.cancel()
        for connection in self._retired:
            connection.close()
        await super().close()

    def get_random_node(self) -> str:
        return ANY

    async def send(self, node_id: int | str, request: Any, **group: Any) -> Any:
        if node_id != ANY:
            return await super().send(node_id, request, **group)

        # A broker gets producer ids from the controller in blocks, and waits 30 s for one that
        # hangs. So all are asked, which also has each of them fetch a block while it can.
        for_id = isinstance(request, InitProducerIdRequest)

        async def ask(node: int) -> tuple[int, Any]:
            answer = await self.send(node, request)
            while for_id and errors.for_code(answer.error_code).retriable:
                await asyncio.sleep(self._retry_backoff)
                answer = await self.send(node, request)
            return node, answer

        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        nodes.sort(key=lambda node: node != self._quickest)
        self._quickest, answer = await _first_answer(ask, nodes, 0 if for_id else HEAD_START)
        return answer

    async def _metadata_update(self, cluster: Any, topics: Collection[str] | None) -> bool:
        with contextlib.suppress(errors.KafkaError):
            metadata = await self.send(ANY, self._metadata_request([*topics] if topics else None))
            if metadata.brokers:
                cluster.update_metadata(metadata)
                return True
        await asyncio.sleep(self._retry_backoff)
        return False

    def _metadata_request(self, topics: list[str] | None) -> Any:
        """aiokafka lists the whole cluster while it has no topic, and recreates a deleted one."""
        return MetadataRequest(self._only_topics or topics, not self._only_topics)

    def _connection(self, host: str, port: int, **more: Any) -> Connection:
        options = {name[1:]: it for name, it in vars(self).items() if name[1:].startswith(_SHARED)}
        return Connection(host, port, max_idle_ms=self._connections_max_idle_ms, **options, **more)

    async def _introduce(self, address: tuple[str, int, int]) -> Any:
        connection = self._connection(*address[:2])
        try:
            async with asyncio.timeout(CONNECTING):
                await connection.connect()
                metadata = await connection.send(self._metadata_request([]))
        except (errors.KafkaError, OSError) as error:
            raise connection.explain(error) from None
        finally:
            connection.close()
        if not metadata.brokers:
            raise BusError(f"Kafka at {address[0]}:{address[1]} knows of no running broker")
        return metadata

    async def _get_conn(
        self, node_id: int, *, group: ConnectionGroup = ConnectionGroup.DEFAULT
    ) -> Connection | None:
        key = node_id, group
        found: Connection | None = self._conns.get(key)
        if not (found and found.usable and time.monotonic() < found.renew_at):
            if key not in self._opening:
                self._opening[key] = task = asyncio.create_task(self._open(key))
                task.add_done_callback(lambda _: self._opening.pop(key))
            if not (found and found.usable):
                await asyncio.wait([self._opening[key]])
                found = self._conns.get(key)
        if found and found.usable:
            return found
        self.force_metadata_update()
        return None

    async def _open(self, key: _Key) -> None:
        if (broker := self.cluster.broker_metadata(key[0])) is None:
            return
        old = self._conns.get(key)
        new = self._connection(broker.host, broker.port, on_close=self._on_connection_closed)
        try:
            async with asyncio.timeout(CONNECTING):
                await new.connect()
        except (errors.KafkaError, OSError, BusError):
            # While the old one serves, each of its requests would start another login.
            await asyncio.sleep(1 if old and old.usable else 0)
            return
        self._conns[key] = new
        if old:
            self._retired.append(old)

    async def _watch(self) -> None:
        """Stops waiting for a broker once the cluster has fenced it. aiokafka then tries anew."""
        while True:
            await asyncio.sleep(HEAD_START)
            for done in [each for each in self._retired if not each.busy]:
                self._retired.remove(done)
                done.close()
            connections = [*self._conns.values(), *self._retired]
            if self._opening or any(c.busy and c.quiet_for > HEAD_START for c in connections):
                with contextlib.suppress(errors.KafkaError):
                    if live := (await self.send(ANY, MetadataRequest([]))).brokers:
                        self._keep_only(live, connections)

    def _keep_only(self, brokers: list[Any], connections: list[Connection]) -> None:
        nodes, addresses = {each[0] for each in brokers}, {each[1:3] for each in brokers}
        for (node, _), opening in self._opening.items():
            if node not in nodes:
                opening.cancel()
        for connection in connections:
            if (connection.host, connection.port) not in addresses:
                connection.close(CloseReason.CONNECTION_TIMEOUT)


async def _first_answer(
    ask: Callable[[Any], Awaitable[Any]], candidates: list[Any], head_start: float
) -> Any:
    """Ask each in turn, without giving up on those before. If all fail, a refusal says the most."""
    pending: set[asyncio.Future[Any]] = set()
    failures = []
    try:
        while candidates or pending:
            if candidates:
                pending.add(asyncio.ensure_future(ask(candidates.pop(0))))
            done, pending = await asyncio.wait(
                pending,
                timeout=head_start if candidates else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            failures += [failure for task in done if (failure := task.exception())]
            for task in done:
                if not task.exception():
                    return task.result()
    finally:
        for task in pending:
            task.cancel()
    raise max(failures, key=lambda failure: isinstance(failure, RefusedError))
