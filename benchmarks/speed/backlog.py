"""The service on a backlog in Apache Kafka."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks import workload
from tests.service.scraping import metric, samples

CAMERAS, FRAMES, PEER_FRAMES = 100, 1000, 30
PIPELINE, JOIN = "aiokafka with supervision's fusion", "aiokafka, joining only"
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
        workload.fill(short, CAMERAS, PEER_FRAMES)
        contenders = {
            "streamfuse": partial(drain, site, CAMERAS * FRAMES),
            PIPELINE: partial(peer, short, "fuse", CAMERAS * PEER_FRAMES),
            JOIN: partial(peer, site, "join", CAMERAS * FRAMES),
            QUIX: partial(peer, site, "dict", CAMERAS * FRAMES, QUIX_PYTHON),
            QUIX_STORED: partial(peer, site, "stored", CAMERAS * FRAMES, QUIX_PYTHON),
        }
        found = bench.take_turns(f"MOT17, {CAMERAS} streams, frames a CPU-second", contenders)
    for name, least in (PIPELINE, 20), (QUIX, 2), (QUIX_STORED, 2), (JOIN, 0.4):
        bench.check(f"x {name}", found[OURS] / found[name], least)
    bench.check("frames a CPU-second", found[OURS], 10_000)


def scaling(bench):
    def copartitioned(replicas):
        with workload.deployment(broker) as site:
            fill = partial(workload.fill, site, CAMERAS, FRAMES)
            kafka = {"copartitioned": True, "session_timeout": "60s"}
            return drain_together(site, fill, CAMERAS * FRAMES, replicas, kafka=kafka)

    with workload.broker() as broker, workload.deployment(broker) as many:
        workload.fill(many, 1000, 100)
        contenders = {
            "one copartitioned": partial(copartitioned, 1),
            "two copartitioned": partial(copartitioned, 2),
            "1,000 streams": partial(drain, many, 100_000),
        }
        found = bench.take_turns("Scaling", contenders)
    one, two = (found[f"{count} copartitioned, frames a CPU-second"] for count in ("one", "two"))
    bench.check("CPU a frame of two replicas, x one's", one / two, most=1.1)
    bench.check("MB at 1,000 streams", found["1,000 streams, peak MB"], most=500)
