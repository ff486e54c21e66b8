"""Reads given partitions from given offsets, outside any consumer group."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self

import aiokafka

from streamfuse.bus.kafka.clients import Access, bounded, connected
from streamfuse.bus.protocol import Offsets, StartOffset, TopicPartition

# A frame times out up to three times this late, as watermarks move only when a fetch returns.
FETCH_WAIT_MS = 20
# Shared out among the partitions, it bounds what one round of fetches brings.
FETCH_BYTES = 4 << 20
# Nothing is committed or skipped behind our back, and aborted transactions stay unseen.
OPTIONS = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "fetch_max_wait_ms": FETCH_WAIT_MS,
}


class Consumer:
    def __init__(self, client: Any) -> None:
        self._client = client

    @classmethod
    @asynccontextmanager
    async def connected(cls, access: Access, partitions: int = 1) -> AsyncIterator[Self]:
        """For reading about this many partitions at once."""
        share = min(max(FETCH_BYTES // partitions, 32 << 10), 1 << 20)
        options = OPTIONS | {"max_partition_fetch_bytes": share}
        async with connected(aiokafka.AIOKafkaConsumer, access, **options) as client:
            yield cls(client)

    async def offsets(self, tps: Collection[TopicPartition], moment: StartOffset) -> Offsets:
        named = as_named(tps)
        async with bounded("looking up offsets"):
            if moment == "earliest":
                return dict(await self._client.beginning_offsets(named))
            found = dict(await self._client.end_offsets(named))
            if moment != "latest":
                timed = await self._client.offsets_for_times(dict.fromkeys(named, moment))
                found.update({tp: at.offset for tp, at in timed.items() if at})
        return found

    def _seek(self, positions: Mapping[TopicPartition, int]) -> Offsets:
        """Read these partitions alone. Returns the positions under keys that aiokafka takes."""
        self._client.unsubscribe()
        if named := as_named(positions):
            self._client.assign(named)
        for tp in named:
            self._client.seek(tp, positions[tp])
        return {tp: positions[tp] for tp in named}

    async def scan(self, ranges: Mapping[TopicPartition, range]) -> AsyncIterator[list[Any]]:
        """Yield the records in each range of offsets, and perhaps a few after it."""
        client = self._client
        left = set(self._seek({tp: span.start for tp, span in ranges.items() if span}))
        while left:
            fetched: dict[TopicPartition, list[Any]] = {}
            finished: set[TopicPartition] = set()
            async with bounded("reading back"):
                while not (fetched or finished):
                    fetched = await client.getmany(timeout_ms=100)
                    finished = {tp for tp in left if await client.position(tp) >= ranges[tp].stop}
            client.pause(*finished)
            left -= finished
            for records in fetched.values():
                yield records
        client.unsubscribe()


def as_named(tps: Collection[TopicPartition]) -> list[TopicPartition]:
    return [aiokafka.TopicPartition(*tp) for tp in tps]
