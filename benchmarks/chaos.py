"""Kills, stops and stalls replicas and the broker under live load, then audits the topics."""

import random
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

from benchmarks import workload
from benchmarks.audit import audit
from tests.service.on_kafka import OnKafka, Process
from tests.service.scraping import metric

CAMERAS, FPS, LEAST_FRAMES = 20, 30, 200_000
SHARDS, SESSION, TIMEOUT = 12, 10, 0.2  # The defaults.
EVENTS = ["kill -9"] * 20 + ["SIGTERM"] * 5 + ["SIGSTOP"] + ["broker restart"] * 2
LONGEST_GAP = {"join": 3, "SIGTERM": 3, "kill -9": SESSION + 5}


class Detectors(threading.Thread):
    """Three producers: keyed by murmur2, keyed by CRC32, and without keys."""

    def __init__(self, site: OnKafka) -> None:
        super().__init__(daemon=True)
        self._site, self.frames, self.done = site, 0, False

    def run(self) -> None:
        hashes = "murmur2_random", "consistent_random", "random"
        senders = [workload.producer(self._site, partitioner) for partitioner in hashes]
        began = time.monotonic()
        while not self.done:
            time.sleep(max(began + self.frames / FPS - time.monotonic(), 0))
            for source, sender in zip(workload.SOURCES, senders, strict=True):
                for camera in range(CAMERAS):
                    key = None if sender is senders[-1] else f"cam-{camera}"
                    value = workload.value(source, camera, self.frames)
                    sender.produce(self._site.topic(source), value, key)
                sender.poll(0)
            self.frames += 1
        for sender in senders:
            sender.flush(60)


class Chaos:
    def __init__(self, site: OnKafka) -> None:
        self.site, self.random = site, random.Random(0)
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
        self.events.append((name, time.time()))
        event()
        self.settle()
        print(f"{name}, then {len(self.replicas)} replicas", flush=True)

    def join(self) -> None:
        self.replicas.append(self.site.start())

    def victim(self) -> Process:
        return self.replicas.pop(self.random.randrange(len(self.replicas)))

    def kill(self) -> None:
        self.victim().kill()
        if not self.replicas or self.random.random() < 0.5:
            self.join()

    def stall(self) -> None:
        stalled = self.victim()
        stalled.stall()
        self.settle()
        stalled.resume()
        self.replicas.append(stalled)
        self.site.until(lambda: metric(stalled, "recoveries_total"), 60)

    def restart_broker(self) -> None:
        with self.site.broker_stopped():
            time.sleep(self.random.choice([0, SESSION + 2]))
        time.sleep(2 * SESSION)

    def run(self) -> None:
        events = {
            "kill -9": self.kill,
            "SIGSTOP": self.stall,
            "broker restart": self.restart_broker,
        }
        events["SIGTERM"] = lambda: self.victim().stop()
        for name in self.random.sample(EVENTS, len(EVENTS)):
            wanted = self.random.choice([1, 1, 2, 3, 4])
            while len(self.replicas) < max(wanted, 2 * name.startswith("SIG")):
                self.happen("join", self.join)
            self.happen(name, events[name])


def main() -> bool:
    stamped = {"log.message.timestamp.type": "LogAppendTime"}
    with workload.broker(**stamped) as broker, workload.deployment(broker, (6, 8, 3)) as site:
        chaos, detectors = Chaos(site), Detectors(site)
        chaos.join()
        chaos.settle()
        detectors.start()
        chaos.run()
        while detectors.frames * CAMERAS < LEAST_FRAMES:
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
    counts["repeats by the stalled owner"] = sum(during(t)[0] == "SIGSTOP" for t in result.repeats)
    counts["other repeats"] = len(result.repeats) - counts["repeats by the stalled owner"]
    print(f"\n{workload.machine()}", *(f"{n:9,} {what}" for what, n in counts.items()), sep="\n")
    for name, each in gaps.items():
        print(f"longest gap in a stream's output, {name}: {max(each):.1f} s, of", end=" ")
        print(*(f"{gap:.1f}" for gap in each))
    faults = [counts[what] for what in ("lost", "falsely partial", "out of order", "other repeats")]
    prompt = all(max(gaps[name]) < limit for name, limit in LONGEST_GAP.items())
    return not any(faults) and prompt and counts["frames"] == detectors.frames * CAMERAS


if __name__ == "__main__":
    sys.exit(not main())
