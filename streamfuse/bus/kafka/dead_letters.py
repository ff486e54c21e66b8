"""Writes dead letters with a producer of their own, so that no good frame waits for them."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaProducer

from streamfuse.bus.kafka import clients
from streamfuse.bus.kafka.catalog import FRAMING, Catalog
from streamfuse.bus.protocol import Outgoing
from streamfuse.core.errors import BusError
from streamfuse.core.throttle import Throttle

log = logging.getLogger(__name__)

# What may wait to be written, and about what a letter's key and headers take in memory.
QUEUED_BYTES, OVERHEAD = 16 << 20, 1024
# So many are sent at once. The producer gives them up after about PATIENCE seconds.
ROUND, PATIENCE = 256, 5.0


class DeadLetterWriter:
    """`count_lost` is told of each loss, and returns the total."""

    def __init__(self, topic: str, count_lost: Callable[[int], int]) -> None:
        self._topic, self._count_lost = topic, count_lost
        self._queue: list[Outgoing] = []
        self._bytes, self._throttle = 0, Throttle(time.monotonic)
        self._waiting = asyncio.Event()

    def offer(self, letter: Outgoing) -> None:
        if self._bytes < QUEUED_BYTES:
            self._bytes += _size(letter)
            self._queue.append(letter)
            self._waiting.set()
        else:
            self._lose(1, "Kafka takes them more slowly than they come")

    async def run(self, access: clients.Access, catalog: Catalog) -> None:
        """Runs until it is cancelled."""
        while True:
            try:
                await self._write_all(access, catalog)
            except BusError as error:
                self._lose(self._drop(len(self._queue)), error)
                await asyncio.sleep(1)
                await self._waiting.wait()

    async def _write_all(self, access: clients.Access, catalog: Catalog) -> None:
        await catalog.create(self._topic)
        # Not idempotent: such a producer retries for ever.
        options = {"acks": "all", "request_timeout_ms": int(1000 * PATIENCE)}
        largest = catalog.largest_record(self._topic)
        sizes = {"max_batch_size": min(largest, 1 << 16), "max_request_size": largest + FRAMING}
        async with clients.connected(AIOKafkaProducer, access, **options, **sizes) as producer:
            while await self._waiting.wait():
                await catalog.create(self._topic)
                await self._write(producer, self._queue[:ROUND])

    async def _write(self, producer: Any, letters: list[Outgoing]) -> None:
        async with clients.bounded("writing dead letters", 2 * PATIENCE):
            sent = [
                await producer.send(self._topic, value, key, headers=[*headers])
                for key, value, headers in letters
            ]
            results = await asyncio.gather(*sent, return_exceptions=True)
        self._drop(len(letters))
        if failures := [each for each in results if isinstance(each, BaseException)]:
            self._lose(len(failures), failures[0])

    def _drop(self, count: int) -> int:
        self._bytes -= sum(map(_size, self._queue[:count]))
        del self._queue[:count]
        if not self._queue:
            self._waiting.clear()
        return count

    def _lose(self, count: int, cause: object) -> None:
        lost = {"lost_so_far": self._count_lost(count)}
        if self._throttle.allows():
            log.error("records for %s are being lost: %s", self._topic, cause, extra=lost)

    async def finish(self) -> None:
        """Give what is queued a moment to be written."""
        with suppress(TimeoutError):
            async with asyncio.timeout(0.3):
                while self._queue:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
        if self._queue:
            self._lose(len(self._queue), "the connection closed before Kafka had taken them")


def _size(letter: Outgoing) -> int:
    return len(letter[1] or b"") + OVERHEAD
