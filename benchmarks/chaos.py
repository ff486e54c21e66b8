"""Kills, stops and stalls replicas and three brokers under live load, then audits the topics.

The topics have replication 3 and `min.insync.replicas` 2, and the replicas default settings. A
frame is falsely partial if it lacks a record that the broker had stamped within the timeout. For a
short run, name the events, and on a busy machine add `--cameras 4`:

  - kill, stop, stall: a replica gets SIGKILL, SIGTERM, or SIGSTOP until its session has ended.
  - leader_kill: a broker that leads partitions is killed, and starts again once others lead.
  - rolling_restart: each broker in turn shuts down cleanly, and starts again.
  - hang: a broker gets SIGSTOP, and a replica starts while it is away.
  - outage: all brokers are killed at once, and start again.
"""

import argparse
import random
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from itertools import pairwise

from benchmarks import workload
from benchmarks.audit import audit
from tests.service.on_kafka import OnKafka, Process
from tests.service.scraping import metric

CAMERAS, FPS, LEAST_FRAMES = 20, 30, 200_000
SHARDS, SESSION, TIMEOUT = 12, 10, 0.2  # The defaults.
# How often each event happens in a full run. The first three befall a replica.
EVENTS = Counter(kill=20, stop=5, stall=1, outage=2, leader_kill=2, rolling_restart=1, hang=1)
LONGEST_GAP = {"join": 3, "stop": 3, "kill": SESSION + 5}


class Detectors(threading.Thread):
    """Three producers: keyed by murmur2, keyed by CRC32, and without keys."""

    def __init__(self, site: OnKafka, cameras: int) -> None:
        super().__init__(daemon=True)
        self._site, self._cameras, self.frames, self.done = site, cameras, 0, False

    def run(self) -> None:
        hashes = "murmur2_random", "consistent_random", "random"
        # By default librdkafka waits a minute on a hung broker, and its records are that late.
        senders = [workload.producer(self._site, each, timeout_ms=1000) for each in hashes]
        began = time.monotonic()
        while not self.done:
            time.sleep(max(began + self.frames / FPS - time.monotonic(), 0))
            for source, sender in zip(workload.SOURCES, senders, strict=True):
                for camera in range(self._cameras):
                    key = None if sender is senders[-1] else f"cam-{camera}"
                    value = workload.value(source, camera, self.frames)
                    sender.produce(self._site.topic(source), value, key)
                sender.poll(0)
            self.frames += 1
        for sender in senders:
            sender.flush(60)


class Chaos:
    def __init__(self, site: OnKafka) -> None:
        self.site, self.cluster, self.random = site, site.broker, random.Random(0)
        self.replicas: list[Process] = []
        self.events: list[tuple[str, float]] = []

    def settle(self) -> None:
        def settled() -> bool:
            shards = [replica.ready() and metric(replica, "shards") for replica in self.replicas]
            if not all(shards) or sum(shards) != SHARDS:
                return False
            return all(
                metric(replica, "lag_records") < 5 * FPS * CAMERAS for replica in self.replicas
            )

        for _ in range(2):  # Gauges are up to a second old.
            time.sleep(1.2)
            self.site.until(settled, 180)

    def happen(self, name: str, event: Callable[[], object]) -> None:
        time.sleep(self.random.uniform(0, 1.5))
        self.events.append((name, began := time.time()))
        event()
        self.settle()
        took = time.time() - began
        print(f"{name}: {took:.0f} s, then {len(self.replicas)} replicas", flush=True)
        warnings = Counter(
            line["message"]
            for replica in self.site.replicas
            for line in replica.events()
            if line["level"] != "info" and datetime.fromisoformat(line["time"]).timestamp() > began
        )
        for message, count in warnings.items():
            print(f"{count:6} x {message}", flush=True)

    def join(self) -> None:
        self.replicas.append(self.site.start())

    def victim(self) -> Process:
        return self.replicas.pop(self.random.randrange(len(self.replicas)))

    def kill(self) -> None:
        self.victim().kill()
        if not self.replicas or self.random.random() < 0.5:
            self.join()

    def stop(self) -> None:
        self.victim().stop()

    def stall(self) -> None:
        stalled = self.victim()
        stalled.stall()
        self.settle()
        stalled.resume()
        self.replicas.append(stalled)
        self.site.until(lambda: metric(stalled, "recoveries_total"), 60)

    def outage(self) -> None:
        """All brokers are killed at once."""
        with self.site.broker_stopped():
            time.sleep(self.random.choice([0, SESSION + 2]))
        time.sleep(2 * SESSION)

    def leader_kill(self) -> None:
        with self.cluster.without(self.random.choice(self.cluster.leaders()), "killed"):
            self.settle()

    def rolling_restart(self) -> None:
        for node in self.cluster.brokers:
            with self.cluster.without(node, "shut down"):
                pass

    def hang(self) -> None:
        """A leader gets SIGSTOP, and a replica has to start while it is away."""
        with self.cluster.without(self.random.choice(self.cluster.leaders()), "hung"):
            self.join()
            self.settle()

    def run(self, names: list[str]) -> None:
        for name in names:
            wanted = self.random.choice([1, 1, 2, 3, 4]) if len(names) > len(EVENTS) else 1
            while len(self.replicas) < max(wanted, 2 * (name in ("stop", "stall"))):
                self.happen("join", self.join)
            self.happen(name, getattr(self, name))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", nargs="*", help=f"run only these, of: {', '.join(EVENTS)}")
    parser.add_argument("--cameras", type=int, default=CAMERAS, help="fewer suit a busy machine")
    arguments = parser.parse_args()
    chosen, cameras = arguments.events, arguments.cameras
    if unknown := set(chosen) - set(EVENTS):
        parser.error(f"no such event: {', '.join(sorted(unknown))}")
    stamped = {"log.message.timestamp.type": "LogAppendTime"}
    with workload.cluster(**stamped) as cluster, workload.deployment(cluster, (6, 8, 3)) as site:
        chaos, detectors = Chaos(site), Detectors(site, cameras)
        chaos.join()
        chaos.settle()
        detectors.start()
        chaos.run(chosen or chaos.random.sample([*EVENTS.elements()], EVENTS.total()))
        while not chosen and detectors.frames * cameras < LEAST_FRAMES:
            time.sleep(1)
        detectors.done = True
        detectors.join()
        chaos.settle()
        inputs = {source: site.topic(source) for source in workload.SOURCES}
        result = audit(site.address, inputs, site.topic("fused"), TIMEOUT)

    def during(moment: float) -> tuple[str, float]:
        return next((event for event in reversed(chaos.events) if event[1] <= moment), ("calm", 0))

    longest: defaultdict[tuple[str, float], float] = defaultdict(float)
    for times in result.published.values():
        for before, after in pairwise(times):
            if after - before > 0.1:
                longest[during(after)] = max(longest[during(after)], after - before)
    gaps = defaultdict(list)
    for event in chaos.events:
        gaps[event[0]].append(longest[event])
    counts = result.counts
    counts["repeats by the stalled owner"] = sum(during(t)[0] == "stall" for t in result.repeats)
    counts["other repeats"] = len(result.repeats) - counts["repeats by the stalled owner"]
    print(f"\n{workload.machine()}", *(f"{n:9,} {what}" for what, n in counts.items()), sep="\n")
    for name, each in gaps.items():
        print(f"longest gap in a stream's output, {name}: {max(each):.1f} s, of", end=" ")
        print(*(f"{gap:.1f}" for gap in each))
    for verdict, times in result.verdicts.items():
        for name, count in Counter(during(moment)[0] for moment in times).items():
            print(f"{verdict} during {name}: {count}")
    faults = [counts[what] for what in ("lost", "falsely partial", "out of order", "other repeats")]
    prompt = all(gap < limit for name, limit in LONGEST_GAP.items() for gap in gaps[name])
    return not any(faults) and prompt and counts["frames"] == detectors.frames * cameras


if __name__ == "__main__":
    sys.exit(not main())
