"""Reads a run's topics back with librdkafka and plain msgpack, and counts broken promises.

The brokers share a clock and stamp every record, so what was on time is not for us to say.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any

import msgpack
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition


def read(servers: str, topic: str) -> Iterator[tuple[float, dict[str, Any]]]:
    options = {"group.id": "audit", "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": servers, **options})
    unfinished = set(consumer.list_topics(topic, 30).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
    while unfinished:
        record = consumer.poll(60)
        if not record.error():
            yield record.timestamp()[1] / 1000, msgpack.unpackb(record.value())
        elif record.error().code() == KafkaError._PARTITION_EOF:
            unfinished.discard(record.partition())
        else:
            raise RuntimeError(record.error())
    consumer.close()


@dataclass
class Audit:
    """The times of repeats, of each stream's output, and by verdict those of the frames' input."""

    counts: Counter[str] = field(default_factory=Counter)
    repeats: list[float] = field(default_factory=list)
    verdicts: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    published: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


def audit(servers: str, inputs: Mapping[str, str], output: str, timeout: float) -> Audit:
    arrived: defaultdict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for source, topic in inputs.items():
        for time, message in read(servers, topic):
            arrived[message["stream"], message["frame"]].setdefault(source, time)
    result, heard, last = Audit(), {}, defaultdict(lambda: -1)
    for time, message in read(servers, output):
        stream, frame = name = message["stream"], message["frame"]
        if name in heard:
            result.repeats.append(time)
            continue
        result.counts["out of order"] += frame < last[stream] or message["epoch"] != 0
        heard[name], last[stream] = message["sources"], max(last[stream], frame)
        result.published[stream].append(time)
    opened: dict[str, float] = {}
    for name, times in sorted(arrived.items(), reverse=True):
        # A frame's time runs from its first record, or from that of any frame after it.
        opened[name[0]] = min(opened.get(name[0], inf), *times.values())
        timely = {source for source, time in times.items() if time < opened[name[0]] + timeout}
        result.counts["frames"] += 1
        verdicts = {
            "lost": name not in heard,
            "of the lost, late from every source": name not in heard and not timely,
            "falsely partial": name in heard and not timely <= set(heard[name]),
            "rightly partial": name in heard and timely <= set(heard[name]) < {*inputs},
        }
        for verdict, holds in verdicts.items():
            result.counts[verdict] += holds
            if holds:
                result.verdicts[verdict].append(min(times.values()))
    return result
