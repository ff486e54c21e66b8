"""What the fetcher delivers from a real broker."""

import asyncio
import uuid
from collections import defaultdict

import pytest
from aiokafka import AIOKafkaProducer

from streamfuse.bus.kafka import clients, topics
from streamfuse.bus.kafka.fetcher import PORTION, Fetcher
from streamfuse.core.errors import BusError


@pytest.fixture
async def topic(kafka):
    async with clients.admin({"bootstrap_servers": kafka}) as admin:
        await topics.create(admin, {(name := uuid.uuid4().hex): topics.Wanted(2)})
    return name


@pytest.fixture
async def fetcher(kafka, topic):
    # So many partitions leave each the least share of a fetch.
    async with Fetcher.connected({"bootstrap_servers": kafka}, 1000) as fetcher:
        fetcher.follow({(topic, 0): 0, (topic, 1): 0})
        yield fetcher


async def values(fetcher, count, full=()):
    found = defaultdict(list)
    async with asyncio.timeout(30):
        while sum(map(len, found.values())) < count:
            for each in await fetcher.fetch(0.1, full):
                for entry in each.entries:
                    found[each.tp[1]].append(entry.value)
    return found


async def test_a_full_partition_waits_and_loses_nothing_however_large(kafka, topic, fetcher):
    sent = [bytes([number]) * 100_000 for number in range(4)]
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        for value in sent:
            for partition in 0, 1:
                await producer.send_and_wait(topic, value, partition=partition)
    assert await values(fetcher, 4, full=[(topic, 0)]) == {1: sent}
    assert await values(fetcher, 4) == {0: sent}


@pytest.mark.parametrize("count", [2 * PORTION, 2 * PORTION + 1])
async def test_a_large_batch_comes_in_portions_each_with_its_position(kafka, topic, fetcher, count):
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        batch = producer.create_batch()
        for _ in range(count):
            batch.append(key=None, value=b"", timestamp=None)
        await (await producer.send_batch(batch, topic, partition=0))
        await producer.send_and_wait(topic, b"", partition=0)
    offsets = []
    async with asyncio.timeout(30):
        while len(offsets) <= count:
            for each in await fetcher.fetch(0.1, [(topic, 1)]):
                offsets += [entry.offset for entry in each.entries]
                assert len(each.entries) <= PORTION
                assert each.tp[1] or each.position == len(offsets)
    assert offsets == list(range(count + 1))


async def test_an_aborted_transaction_stays_unseen(kafka, topic, fetcher):
    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topic) as producer:
        for value, end in (
            (b"no", producer.abort_transaction),
            (b"yes", producer.commit_transaction),
        ):
            await producer.begin_transaction()
            await producer.send_and_wait(topic, value, partition=0)
            await end()
    assert await values(fetcher, 1) == {0: [b"yes"]}


async def test_an_offset_that_the_log_lacks_is_a_failure(topic, fetcher):
    fetcher.follow({(topic, 0): 5})
    with pytest.raises(BusError, match=r"OffsetOutOfRange.*partition 0, offset 5"):
        await values(fetcher, 1)
