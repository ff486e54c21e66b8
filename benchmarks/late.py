"""PETS 2009 `test`, live on Apache Kafka, with and without a slow detector.

`hog` and `motion` send every frame at 10 fps, and `detr` every fifth, 400 ms late. The service has
its default settings and no model. One process sends and reads, on one clock.
"""

import contextlib
import sys
import time

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks import workload
from benchmarks.splits import DATA
from streamfuse import files, read_fused
from streamfuse.tools.replay import ticks
from tests.service.on_kafka import OnKafka
from tests.service.scraping import metric

FPS, STRIDE, DELAY = 10, 5, 4
FAST, SLOW = ("hog", "motion"), "detr"
SURE = 0.5
MOST_MS, MOST_SWING = 10, 0.05


def schedule(sources):
    """For each period of the camera, what is sent in it: sources, keys and values."""
    data = files.load({name: DATA / f"pets09/test/{name}.jsonl" for name in sources})
    periods = [[] for _ in range(len(data.frames) + DELAY)]
    for tick in ticks(data.frames, data.sources, sizes=[image.size for image in data.images]):
        for source, records in tick.records.items():
            sent = [(source, key, value) for key, value, _ in records]
            periods[tick.number + DELAY * (source == SLOW)] += sent
    return periods


def play(site, periods):
    """The frames, and for each the milliseconds from the fast sources' records to reading it."""
    options = {"bootstrap.servers": site.address, "group.id": "timing", "fetch.wait.max.ms": 10}
    sender, sent, read = workload.producer(site, linger_ms=0), [], []
    with contextlib.closing(Consumer(options)) as reader:
        reader.assign([TopicPartition(site.topic("fused"), 0, OFFSET_BEGINNING)])

        def listen(until):
            while (left := until - time.monotonic()) > 0:
                if record := reader.poll(left):
                    read.append((time.monotonic(), read_fused(record.value())))

        for source in site.partitions:
            sender.list_topics(site.topic(source))
        listen(began := time.monotonic() + 2)
        for number, period in enumerate(periods, 1):
            sent.append(time.monotonic())
            for source, key, value in period:
                sender.produce(site.topic(source), value, key)
            listen(began + number / FPS)
        listen(time.monotonic() + 2)
    times, frames = zip(*read, strict=True)
    assert len(frames) == len(periods) - DELAY, f"{len(frames)} frames were published"
    return frames, 1000 * (np.array(times) - sent[: len(frames)])


def run(broker, sources):
    """The frames, their latencies, and how many of the slow source's records were not used."""
    periods = schedule(sources)
    with contextlib.closing(OnKafka(broker.folder, broker, dict.fromkeys(sources, 1))) as site:
        site.settings["kafka"] = {"bootstrap_servers": broker.address, "group": site.prefix}
        replica = site.start()
        site.until(replica.ready, 300)
        frames, latencies = play(site, periods)
        outcomes = "accepted", "delayed"
        used = sum(metric(replica, "records_total", source=SLOW, outcome=o) or 0 for o in outcomes)
    return frames, latencies, sum(source == SLOW for each in periods for source, *_ in each) - used


def people(frame):
    found = frame.detections
    return np.count_nonzero((found.labels == "person") & (found.scores >= SURE))


def main():
    print(workload.machine())
    with workload.broker() as broker:
        _, without, _ = run(broker, FAST)
        frames, latencies, dropped = run(broker, (*FAST, SLOW))
    for name, each in ("without", without), ("with", latencies):
        median, most = np.percentile(each, [50, 95])
        print(f"latency {name} {SLOW}: median {median:.1f} ms, 95% within {most:.1f} ms")
    print(f"frames that waited for it: {sum(frame.closed != 'complete' for frame in frames)}")
    print(f"its records that were dropped: {dropped:.0f}")
    counts, phases = np.array([*map(people, frames)]), (np.arange(len(frames)) - DELAY) % STRIDE
    means = (f"{counts[phases == phase].mean():.2f}" for phase in range(STRIDE))
    print(f"people at a score of {SURE}, by frames since its record was sent: {', '.join(means)}")
    # Its record races the frame that is sent with it, so either of two can be the next.
    swing = max(abs(counts[phases == p].mean() / counts[phases != p].mean() - 1) for p in (0, 1))
    print(f"the frames just after its records differ from the others by {swing:.1%}")
    slower = np.median(latencies) - np.median(without)
    return slower <= MOST_MS and not dropped and swing < MOST_SWING


if __name__ == "__main__":
    sys.exit(not main())
