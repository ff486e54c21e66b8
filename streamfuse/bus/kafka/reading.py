"""Reads given partitions from given offsets, outside any consumer group."""

from collections.abc import AsyncIterator, Collection, Mapping
from typing import Any, Literal

from aiokafka import TopicPartition

from streamfuse.bus.kafka.clients import bounded

Place = tuple[str, int]  # topic, partition
# An end of a partition, or the first record from a time in milliseconds.
StartOffset = Literal["earliest", "latest"] | int

# Nothing is committed or skipped behind our back, and aborted transactions stay unseen.
OPTIONS = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
}


async def offsets(
    consumer: Any, places: Collection[Place], moment: StartOffset
) -> dict[Place, int]:
    partitions = [TopicPartition(*place) for place in places]
    async with bounded("looking up offsets"):
        if moment == "earliest":
            return dict(await consumer.beginning_offsets(partitions))
        found = dict(await consumer.end_offsets(partitions))
        if moment != "latest":
            timed = await consumer.offsets_for_times(dict.fromkeys(partitions, moment))
            found.update({place: at.offset for place, at in timed.items() if at})
    return found


def seek(consumer: Any, positions: Mapping[Place, int]) -> None:
    consumer.assign([TopicPartition(*place) for place in positions])
    for place, offset in positions.items():
        consumer.seek(TopicPartition(*place), offset)


async def scan(consumer: Any, ranges: Mapping[Place, range]) -> AsyncIterator[list[Any]]:
    """Yield the records in each range of offsets, and perhaps a few after it."""
    left = {TopicPartition(*place): span for place, span in ranges.items() if span}
    if left:
        seek(consumer, {place: span.start for place, span in left.items()})
    while left:
        fetched: dict[Place, list[Any]] = {}
        finished: list[Place] = []
        async with bounded("reading back"):
            while not (fetched or finished):
                fetched = await consumer.getmany(timeout_ms=100)
                finished = [
                    p for p, span in left.items() if await consumer.position(p) >= span.stop
                ]
        for place in finished:
            consumer.pause(place)
            del left[place]
        for records in fetched.values():
            yield records
