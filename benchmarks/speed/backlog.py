"""The service on a backlog in Apache Kafka."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks import workload
from tests.service.scraping import metric, samples

CAMERAS, FRAMES = 100, 1000
# The slow peers get fewer frames, on streams that are long enough for tracks to build up.
PEER_CAMERAS, PEER_FRAMES = 10, 300
PIPELINE, JOIN = "aiokafka with supervision's fusion", "aiokafka, joining only"
SAME_JOB = "aiokafka with supervision's fusion and ByteTrack"
QUIX, QUIX_STORED = "Quix Streams, joining in a dict", "Quix Streams, joining in its state store"
QUIX_PYTHON = Path("build/quix/bin/python")
OURS = "streamfuse, frames a CPU-second"


def progress(replicas):
    """Frames published, all of which must be whole, and CPU-seconds used."""
    found = [sample for replica in replicas for sample in samples(replica)]
    closed = [(s.labels["closed"], s.value) for s in found if s.name == "streamfuse_frames_total"]
    assert not any(count for reason, count in closed if reason != "complete"), closed
    return sum(count for _, count in closed), sum(s.value for s in found if "cpu_sec" in s.name)


def start(site, replicas=1, kafka=None, **settings):
    """A fresh deployment, once every replica has its shards."""
    name = f"{site.prefix}-{len(site.replicas)}"
    settings |= {"kafka": {"group": name, **(kafka or {})}, "output": {"topic": f"{name}.fused"}}
    started = [site.start(**settings) for _ in range(replicas)]
    site.until(lambda: all(each.ready() and metric(each, "shards") for each in started), 180)
    return started


def finish(replicas, frames, first=None):
    first = last = first or progress(replicas)
    while last[0] < frames:
        time.sleep(0.25)
        last = progress(replicas)
    peak = max(workload.megabytes(replica.process.pid) for replica in replicas)
    for replica in replicas:
        replica.stop()
    return {"frames a CPU-second": (last[0] - first[0]) / (last[1] - first[1]), "peak MB": peak}


def drain(site, frames, **settings):
    return finish(start(site, **settings), frames)


def drain_together(site, fill, frames, replicas, **settings):
    """The replicas are held while the backlog is written, so that none has a head start."""
    started = start(site, replicas, **settings)
    first = progress(started)
    for replica in started:
        replica.stall()
    fill()
    for replica in started:
        replica.resume()
    return finish(started, frames, first)


def peer_command(site, kind, frames, python=sys.executable):
    topics = [site.topic(name) for name in ("peer", *workload.SOURCES)]
    script = Path(__file__).with_name("quix.py" if python == QUIX_PYTHON else "peers.py")
    return [python, "-P", script, kind, site.address, str(frames), *topics]


def peer(*arguments):
    return float(subprocess.run(peer_command(*arguments), check=True, capture_output=True).stdout)


def against_peers(bench):
    with (
        workload.broker(**{"num.partitions": 6}) as broker,
        workload.deployment(broker) as site,
        workload.deployment(broker) as short,
    ):
        workload.fill(site, CAMERAS, FRAMES)
        workload.fill(short, PEER_CAMERAS, PEER_FRAMES)
        contenders = {
            "streamfuse": partial(drain, site, CAMERAS * FRAMES),
            PIPELINE: partial(peer, short, "fuse", PEER_CAMERAS * PEER_FRAMES),
            SAME_JOB: partial(peer, short, "track", PEER_CAMERAS * PEER_FRAMES),
            JOIN: partial(peer, site, "join", CAMERAS * FRAMES),
            QUIX: partial(peer, site, "dict", CAMERAS * FRAMES, QUIX_PYTHON),
            QUIX_STORED: partial(peer, site, "stored", CAMERAS * FRAMES, QUIX_PYTHON),
        }
        found = bench.take_turns(f"MOT17, {CAMERAS} streams, frames a CPU-second", contenders)
    targets = {JOIN: {"least": 0.55, "aim": 0.7}, SAME_JOB: {"least": 50, "aim": 80}}
    for name in JOIN, SAME_JOB, PIPELINE, QUIX_STORED, QUIX:
        bench.check(f"backlog, x {name}", found[OURS] / found[name], **targets.get(name, {}))
    bench.check(f"peak MB, {CAMERAS} streams", found["streamfuse, peak MB"], most=300, aim=200)


def scaling(bench):
    def copartitioned(replicas):
        # Three partitions for each of the most replicas.
        with workload.deployment(broker, (24, 24, 24)) as site:
            fill = partial(workload.fill, site, CAMERAS, FRAMES)
            kafka = {"copartitioned": True, "session_timeout": "60s"}
            found = drain_together(site, fill, CAMERAS * FRAMES, replicas, kafka=kafka)
        return 1e6 / found["frames a CPU-second"]

    with workload.broker() as broker:
        contenders = {
            f"{count} copartitioned": partial(copartitioned, count) for count in (1, 4, 8)
        }
        found = bench.take_turns("Replicas, CPU microseconds a frame of all together", contenders)
    one = found.pop("1 copartitioned")
    for name, its in found.items():
        bench.check(f"CPU a frame of {name} replicas, x one's", its / one)
