"""Fetches the input partitions, and notes how far each was known to reach, and when."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Collection, Mapping
from math import inf
from typing import Any

from aiokafka import errors

from streamfuse.bus.kafka import clients
from streamfuse.bus.kafka.consumer import FETCH_WAIT_MS, Consumer, as_named
from streamfuse.bus.kafka.ends import Ends
from streamfuse.bus.protocol import Fetched, TopicPartition
from streamfuse.core.errors import BusError, DeniedError

log = logging.getLogger(__name__)

# Once caught up, it asks no more often than this: a fetch costs as much as fusing ten frames.
PACE = 0.005


class Fetcher(Consumer):
    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._ends = Ends(client)
        self.corrupt: set[TopicPartition] = set()
        self.follow({})

    def follow(self, positions: Mapping[TopicPartition, int]) -> None:
        self._positions = self._seek(positions)
        self._ends.forget()
        self._paused: set[TopicPartition] = set()
        self._careful_until = self._resting_until = -inf
        self.corrupt.clear()

    async def fetch(self, wait: float, full: Collection[TopicPartition]) -> list[Fetched]:
        if not self._positions:
            await asyncio.sleep(wait)
            return []
        if wait and (rest := self._resting_until - time.monotonic()) > 0:
            await asyncio.sleep(rest)
        self._pause(self.corrupt.union(full))
        # `getmany` does not yield while it has data, and heartbeats need their turn.
        await asyncio.sleep(0)
        entries = await self._drain(wait)
        answered, self._ends.answered, fetched = self._ends.answered, set(), []
        for tp in self._positions:
            if tp in answered or tp in entries:
                position = self._positions[tp] = await self._client.position(tp)
                end, as_of = self._ends.known[tp]
                fetched.append(Fetched(tp, entries.get(tp, ()), position, end, as_of))
        if entries and all(each.position >= each.end for each in fetched):
            # Or aiokafka would ask at once, and the answer would be stale after the rest.
            self._pause(set(self._positions))
            self._resting_until = time.monotonic() + PACE
        return fetched

    def has_returned(self) -> bool:
        """Whether a partition has come back from an error since the last call."""
        returned, self._ends.returned = self._ends.returned, False
        return returned

    def _pause(self, paused: set[TopicPartition]) -> None:
        if paused != self._paused:
            self._client.pause(*as_named(paused - self._paused))
            self._client.resume(*as_named(self._paused - paused))
            self._paused = paused

    async def _drain(self, wait: float) -> Mapping[TopicPartition, list[Any]]:
        if time.monotonic() < self._careful_until:
            await asyncio.sleep(FETCH_WAIT_MS / 1000)
            return {tp: await self._drain_one(tp) for tp in self._positions}
        try:
            return await self._getmany(timeout_ms=1000 * wait)
        except _Unreadable:
            # What that call had drained from other partitions went with the exception.
            for tp, position in self._positions.items():
                self._client.seek(tp, position)
            self._careful_until = time.monotonic() + 5
            return {}

    async def _drain_one(self, tp: TopicPartition) -> list[Any]:
        """A record at a time, to learn which partition is corrupt and keep all before the fault."""
        entries: list[Any] = []
        with contextlib.suppress(KeyError):
            try:
                while True:
                    entries += (await self._getmany(tp, max_records=1))[tp]
            except _Unreadable as error:
                self.corrupt.add(tp)
                self._careful_until = -inf
                where = {"topic": tp[0], "partition": tp[1], "cause": error}
                log.error(
                    "a corrupt Kafka batch has paused a partition; its source counts as missing",
                    extra=where | {"offset": await self._client.position(tp)},
                )
        return entries

    async def _getmany(
        self, *tps: TopicPartition, **limits: Any
    ) -> Mapping[TopicPartition, list[Any]]:
        try:
            return dict(await self._client.getmany(*tps, **limits))
        except clients.DENIED as error:
            raise DeniedError(f"Kafka denied access while reading: {error}") from None
        except errors.CorruptRecordException as error:
            raise _Unreadable(error) from None
        except errors.KafkaError as error:
            raise BusError(f"Kafka failed while reading: {error}") from None
        except Exception as error:
            # Each decompressor has its own exception for a batch that is not what it claims.
            raise _Unreadable(repr(error)) from None


class _Unreadable(Exception):
    pass
