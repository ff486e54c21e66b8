"""Sends records in whole batches, in order, and never lets a failure pass unseen."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from math import inf
from typing import Any, Self

from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import murmur2

from streamfuse.bus.kafka import clients
from streamfuse.bus.kafka.catalog import FRAMING
from streamfuse.bus.protocol import Outgoing
from streamfuse.core.errors import BusError

BATCH_BYTES = 512 << 10
# At most what a request adds to a batch: its header, and the names of the client and the topic.
REQUEST_FRAMING = 1024


@lru_cache(maxsize=1 << 16)
def java_hash(key: bytes) -> int:
    """As the Java client's. aiokafka computes it in Python, hence the cache."""
    return int(murmur2(key)) & 0x7FFFFFFF


class Sender:
    """`send` returns once its records are queued, and waits while the broker is behind."""

    def __init__(self, producer: Any, largest_request: float = inf) -> None:
        self._producer, self._largest_request = producer, largest_request
        # The batches that are not yet acknowledged, with their share of a request.
        self._pending: dict[asyncio.Future[Any], int] = {}
        self._failure: BaseException | None = None

    @classmethod
    async def start(cls, access: clients.Access, batch_bytes: int = BATCH_BYTES) -> Self:
        # Idempotence keeps a retry from repeating or reordering records.
        largest = access.get("max_request_size", inf)
        size = min(batch_bytes, largest - FRAMING)
        options = {"enable_idempotence": True, "max_batch_size": size}
        return cls(await clients.start(AIOKafkaProducer, access, **options), largest)

    async def send(
        self, topic: str, records: Iterable[Outgoing], partition: int | None = None
    ) -> None:
        async with clients.bounded(f"writing to {topic}"):
            self._check()
            shares: defaultdict[int, list[Outgoing]] = defaultdict(list)
            count = len(await self._producer.partitions_for(topic))
            for record in records:
                number = java_hash(record[0] or b"") % count if partition is None else partition
                shares[number].append(record)
            for number, share in shares.items():
                batch = self._producer.create_batch()
                for key, value, given in share:
                    headers = [*given]
                    # A batch always takes its first record, however large.
                    while not batch.append(timestamp=None, key=key, value=value, headers=headers):
                        await self._send_batch(batch, topic, number)
                        batch = self._producer.create_batch()
                await self._send_batch(batch, topic, number)

    async def _send_batch(self, batch: Any, topic: str, partition: int) -> None:
        if (size := batch.size() + REQUEST_FRAMING) > self._largest_request:
            limit = f"the largest request is set to {self._largest_request}"
            raise BusError(f"a record for {topic} takes {size} bytes, but {limit}")
        # aiokafka joins the waiting batches of all partitions into one request, however large.
        while self._largest_request < inf and (
            size + sum(self._pending.values()) > self._largest_request
        ):
            await asyncio.wait(self._pending, return_when=asyncio.FIRST_COMPLETED)
        delivery = await self._producer.send_batch(batch, topic, partition=partition)
        self._pending[delivery] = size
        delivery.add_done_callback(self._delivered)

    def _delivered(self, delivery: asyncio.Future[Any]) -> None:
        del self._pending[delivery]
        failure = None if delivery.cancelled() else delivery.exception()
        self._failure = self._failure or failure

    def _check(self) -> None:
        if self._failure:
            raise self._failure

    async def flush(self) -> None:
        """Return once the broker has acknowledged every record; aiokafka's own hides failures."""
        async with clients.bounded("waiting for records to be acknowledged"):
            while self._pending and not self._failure:
                await asyncio.wait(self._pending, return_when=asyncio.FIRST_EXCEPTION)
            self._check()

    async def aclose(self) -> bool:
        return await clients.close(self._producer)
