"""Writes dead letters with a producer of their own, so that no good frame waits for them."""

import asyncio
import logging
import time
from collections import deque
from contextlib import suppress
from math import inf
from typing import Any

from aiokafka import AIOKafkaProducer

from streamfuse.bus.kafka import clients
from streamfuse.bus.kafka.producer import Outgoing
from streamfuse.core.errors import BusError
from streamfuse.service.catalog import FRAMING, Catalog
from streamfuse.service.rejects import LOG_EVERY
from streamfuse.service.status import Status

log = logging.getLogger(__name__)

# What may wait to be written, and about what a letter's key and headers take in memory.
QUEUED_BYTES, OVERHEAD = 16 << 20, 1024
# So many are sent at once. The producer gives them up after about PATIENCE seconds.
ROUND, PATIENCE = 256, 5.0


class DeadLetters:
    def __init__(self, topic: str, login: clients.Access, catalog: Catalog, status: Status) -> None:
        self._topic, self._login, self._catalog, self._status = topic, login, catalog, status
        self._queue: deque[Outgoing] = deque()
        self._bytes, self._logged = 0, -inf
        self._waiting = asyncio.Event()

    def offer(self, letters: list[Outgoing]) -> None:
        for letter in letters:
            if self._bytes < QUEUED_BYTES:
                self._bytes += _size(letter)
                self._queue.append(letter)
            else:
                self._lose(1, "Kafka takes them more slowly than they come")
        self._waiting.set()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        while True:
            try:
                await self._catalog.create(self._topic)
                await self._write_all()
            except BusError as error:
                self._lose(len(self._take(len(self._queue))), error)
                await asyncio.sleep(1)
                await self._wait()

    async def _write_all(self) -> None:
        # Not idempotent: such a producer retries for ever.
        options = {"acks": "all", "request_timeout_ms": int(1000 * PATIENCE)}
        largest = self._catalog.largest_record(self._topic)
        sizes = {"max_batch_size": min(largest, 1 << 16), "max_request_size": largest + FRAMING}
        async with clients.connected(AIOKafkaProducer, self._login, **options, **sizes) as producer:
            while True:
                await self._wait()
                await self._catalog.create(self._topic)
                await self._write(producer, min(len(self._queue), ROUND))

    async def _write(self, producer: Any, count: int) -> None:
        async with clients.bounded("writing dead letters", 2 * PATIENCE):
            sent = [
                await producer.send(self._topic, value, key, headers=[*headers])
                for key, value, headers in (self._queue[at] for at in range(count))
            ]
            results = await asyncio.gather(*sent, return_exceptions=True)
        self._take(count)
        if failures := [each for each in results if isinstance(each, BaseException)]:
            self._lose(len(failures), failures[0])

    async def _wait(self) -> None:
        while not self._queue:
            self._waiting.clear()
            await self._waiting.wait()

    def _take(self, count: int) -> list[Outgoing]:
        letters = [self._queue.popleft() for _ in range(count)]
        self._bytes -= sum(map(_size, letters))
        return letters

    def _lose(self, count: int, cause: object) -> None:
        self._status.counts["lost_dead_letters",] += count
        if (now := time.monotonic()) - self._logged >= LOG_EVERY:
            self._logged = now
            lost = {"lost_so_far": self._status.counts["lost_dead_letters",]}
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
