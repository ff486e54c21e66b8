"""Reads the newest records of each input partition. It joins no group and writes nothing."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from streamfuse.bus.kafka import clients, group, topics
from streamfuse.bus.kafka.fetcher import Fetcher
from streamfuse.bus.protocol import TopicPartition
from streamfuse.core.errors import DeniedError
from streamfuse.service.access import access
from streamfuse.service.avro import load_schemas
from streamfuse.service.settings.schema import Settings
from streamfuse.tools.doctor.samples import Sample, TopicSample
from streamfuse.wire.naming import Entry

# A topic gives at most this many partitions' worth of records, and this many bytes.
FULL_PARTITIONS = 12
TOPIC_BYTES = 128 << 20
# So long is a topic watched to tell a producer that has stopped from one whose clock is slow.
WATCH = 1.0


async def take_sample(settings: Settings, records: int, seconds: float) -> Sample:
    """Up to `records` of each partition. The topics are read together, for `seconds` at most."""
    login, kafka = access(settings.kafka), settings.kafka
    async with clients.admin(login) as admin:
        counts = await topics.partition_counts(admin)
        denied = [] if await group.may_see(admin, kafka.group) else [f"the group {kafka.group}"]
    found: dict[str, TopicSample] = {}

    async def look_at(topic: str) -> None:
        tps = [(topic, number) for number in range(counts[topic])]
        # A consumer each, since one that is denied a topic fails for all of them.
        async with Fetcher.connected(login) as consumer:
            try:
                await _try_reading(consumer, tps[0])
                if topic in settings.topics:
                    found[topic] = await _newest(consumer, tps, records, seconds)
            except DeniedError:
                denied.append(f"the topic {topic}")

    read = [*settings.topics, settings.output.topic, kafka.state_topic]
    now_ms = time.time_ns() // 1_000_000
    looks = (look_at(topic) for topic in read if topic in counts)
    for failure in await asyncio.gather(*looks, return_exceptions=True):
        if failure:
            raise failure
    await load_schemas(settings, [(topic, sample.all) for topic, sample in found.items()])
    return Sample(now_ms, counts, found, sorted(denied))


async def _try_reading(consumer: Fetcher, tp: TopicPartition) -> None:
    """Only a fetch shows the right to read, and an empty topic would get none."""
    consumer.follow(await consumer.offsets([tp], "latest"))
    async with clients.bounded(f"reading {tp[0]}"):
        while not await consumer.fetch(0.02, ()):
            pass


async def _newest(
    consumer: Fetcher, tps: list[TopicPartition], records: int, seconds: float
) -> TopicSample:
    firsts = await consumer.offsets(tps, "earliest")
    ends = await consumer.offsets(tps, "latest")
    each = min(records, max(FULL_PARTITIONS * records // len(tps), 1))
    ranges = {tp: range(max(firsts[tp], end - each), end) for tp, end in ends.items()}
    entries: dict[int, list[Entry]] = {number: [] for _, number in tps}
    size, finished = 0, False
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            async for batch in consumer.scan(ranges):
                tp = batch[0].topic, batch[0].partition
                entries[tp[1]] += [entry for entry in batch if entry.offset < ends[tp]]
                if (size := size + sum(len(entry.value or b"") for entry in batch)) > TOPIC_BYTES:
                    break
            else:
                finished = True
    cut = [entries[tp[1]] for tp, span in ranges.items() if span.start > firsts[tp]]
    since = max((listed[0].timestamp for listed in cut if listed), default=-1)
    sample = TopicSample(entries, since, cut_short=not finished)
    if sample.is_stale(time.time_ns() // 1_000_000):
        await asyncio.sleep(WATCH)
        return replace(sample, growing=await consumer.offsets(tps, "latest") != ends)
    return sample
