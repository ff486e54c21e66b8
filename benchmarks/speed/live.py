"""Cameras at 30 fps: the share of a core, and the time from a last record to its frame.

The cameras fire at evenly spread moments. One process sends and reads, on one clock.
"""

import subprocess
import time
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from benchmarks import workload
from benchmarks.speed import backlog
from streamfuse.bus.kafka import topics
from streamfuse.bus.topology import Wanted
from streamfuse.wire.fused import FrameName

FPS, WARM, SECONDS = 30, 6, 12
# The cameras fire in so many groups.
GROUPS = 10


class Name(FrameName, kw_only=True):
    epoch: int = 0


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def play(site, pid, output, values):
    options = {"bootstrap.servers": site.address, "group.id": "timing", "fetch.wait.max.ms": 10}
    reader, name_of = Consumer(options), msgspec.msgpack.Decoder(Name).decode
    reader.assign([TopicPartition(output, number, OFFSET_END) for number in range(6)])
    sender, names = workload.producer(site, linger_ms=1), [*map(site.topic, workload.SOURCES)]
    count = len(values[0])
    (sent, read), group = np.full((2, len(values), count), np.inf), count // GROUPS

    def listen(until):
        while (left := until - time.monotonic()) > 0:
            records = reader.consume(500, 0)
            now = time.monotonic()
            for name in (name_of(record.value()) for record in records):
                read[name.frame, int(name.stream[4:])] = now
            if not records:
                time.sleep(min(left, 0.0005))

    listen(began := time.monotonic() + 2)
    for frame, cameras in enumerate(values):
        if frame == WARM * FPS:
            before = cpu_seconds(pid)
        for first in range(0, count, group):
            listen(began + (frame + first / count) / FPS)
            for camera in range(first, first + group):
                for topic, value in zip(names, cameras[camera], strict=True):
                    sender.produce(topic, value, f"cam-{camera}")
            sent[frame, first : first + group] = time.monotonic()
            sender.poll(0)
    share = (cpu_seconds(pid) - before) / SECONDS
    listen(time.monotonic() + 2)
    reader.close()
    median, p99 = np.percentile(1000 * (read - sent)[WARM * FPS :], [50, 99])
    return {"% of a core": 100 * share, "median ms": median, "p99 ms": p99}


def ours(broker, values):
    with workload.deployment(broker) as site:
        replica = site.start()
        site.until(replica.ready, 180)
        return play(site, replica.process.pid, site.topic("fused"), values)


def bare_join(broker, values):
    with workload.deployment(broker) as site:
        site.call(topics.create(site.admin, {site.topic("peer"): Wanted(6)}))
        with subprocess.Popen(backlog.peer_command(site, "join", 0)) as process:
            try:
                return play(site, process.pid, site.topic("peer"), values)
            finally:
                process.kill()


def measure(bench, cameras):
    values = [
        [[workload.value(s, camera, frame) for s in workload.SOURCES] for camera in range(cameras)]
        for frame in range((WARM + SECONDS) * FPS)
    ]
    with workload.broker() as broker:
        contenders = {"streamfuse": ours, "a bare join": bare_join}
        bound = {name: partial(each, broker, values) for name, each in contenders.items()}
        # The broker's own code is compiled as it runs.
        bound["a bare join"]()
        return bench.take_turns(f"Live, {cameras} cameras at {FPS} fps", bound)


def full_replica(bench):
    measure(bench, 300)


def run(bench):
    found = measure(bench, 100)
    ours, join = (
        {what: found[f"{name}, {what}"] for what in ("% of a core", "median ms", "p99 ms")}
        for name in ("streamfuse", "a bare join")
    )
    share = ours["% of a core"] / join["% of a core"]
    bench.check("live, 100 cameras: CPU, x the bare join's", share, most=0.55, aim=0.4)
    later = ours["median ms"] - join["median ms"]
    bench.check("live: ms behind the bare join at the median", later, most=3, aim=1.5)
    bench.check("live: ms behind the bare join at p99", ours["p99 ms"] - join["p99 ms"])
