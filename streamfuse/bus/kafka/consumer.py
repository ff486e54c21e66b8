"""Reads given partitions from given offsets, outside any consumer group."""

from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any, Literal

import aiokafka

from streamfuse.bus.kafka.clients import bounded

TopicPartition = tuple[str, int]  # topic, partition
# An end of a partition, or the first record from a time in milliseconds.
StartOffset = Literal["earliest", "latest"] | int

# Nothing is committed or skipped behind our back, and aborted transactions stay unseen.
OPTIONS = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
}


async def offsets(
    consumer: Any, tps: Collection[TopicPartition], moment: StartOffset
) -> dict[TopicPartition, int]:
    partitions = [aiokafka.TopicPartition(*tp) for tp in tps]
    async with bounded("looking up offsets"):
        if moment == "earliest":
            return dict(await consumer.beginning_offsets(partitions))
        found = dict(await consumer.end_offsets(partitions))
        if moment != "latest":
            timed = await consumer.offsets_for_times(dict.fromkeys(partitions, moment))
            found.update({tp: at.offset for tp, at in timed.items() if at})
    return found


def seek(consumer: Any, positions: Mapping[TopicPartition, int]) -> None:
    consumer.assign([aiokafka.TopicPartition(*tp) for tp in positions])
    for tp, offset in positions.items():
        consumer.seek(aiokafka.TopicPartition(*tp), offset)


async def scan(consumer: Any, ranges: Mapping[TopicPartition, range]) -> AsyncIterator[list[Any]]:
    """Yield the records in each range of offsets, and perhaps a few after it."""
    left = {aiokafka.TopicPartition(*tp): span for tp, span in ranges.items() if span}
    if left:
        seek(consumer, {tp: span.start for tp, span in left.items()})
    while left:
        fetched: dict[TopicPartition, list[Any]] = {}
        finished: list[TopicPartition] = []
        async with bounded("reading back"):
            while not (fetched or finished):
                fetched = await consumer.getmany(timeout_ms=100)
                finished = [
                    p for p, span in left.items() if await consumer.position(p) >= span.stop
                ]
        for tp in finished:
            consumer.pause(tp)
            del left[tp]
        for records in fetched.values():
            yield records
