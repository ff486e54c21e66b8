"""Times streamfuse and its peers side by side on MOT17 `test`, and checks the ratios.

Contenders take turns in every round, so that a busy spell of the machine falls on all.
"""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks import peers, workload
from streamfuse import Detections, Fuser
from streamfuse.offline import fuse_tables
from tests.service.on_kafka import OnKafka
from tests.service.scraping import samples

ROUNDS, CAMERAS, FRAMES, PEER_FRAMES = 5, 100, 1575, 30
SUPERVISION, PIPELINE = "supervision's Detections.fuse", "aiokafka with supervision's fusion"


def take_turns(contenders: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
    results = defaultdict(list)
    for _ in range(ROUNDS):
        for name, measure in contenders.items():
            results[name].append(measure())
    return results


def show(title: str, results: dict[str, list[float]], peer: str, rates: bool) -> dict[str, float]:
    print(f"\n{title:44}{'median':>9}{'range':>18}{'x peer':>9}")
    ratios = {}
    for name, values in results.items():
        ratios[name] = (median(values) / median(results[peer])) ** (1 if rates else -1)
        digits = ",.0f" if min(values) > 100 else ".1f"
        spread = f"{min(values):{digits}} to {max(values):{digits}}"
        print(f"  {name:42}{median(values):9{digits}}{spread:>18}{ratios[name]:9.1f}", flush=True)
    return ratios


def fusion() -> dict[str, list[float]]:
    dataset, model = workload.split("test"), workload.model()
    frames = list(zip(*workload.messages().values(), strict=True))
    theirs = [[peers.to_supervision(message) for message in frame] for frame in frames]
    ours = [
        {
            source: Detections(
                found.xyxy, np.frombuffer(m["scores"], "f4"), found.class_id, m["names"]
            )
            for source, m, found in zip(workload.SOURCES, frame, converted, strict=True)
        }
        for frame, converted in zip(frames, theirs, strict=True)
    ]

    def batched(method: str) -> None:
        fuse_tables(Fuser(model, method=method), dataset.frames, dataset.sources)

    def one_by_one() -> None:
        fuser = Fuser(model)
        for number, frame in enumerate(ours):
            fuser.fuse(frame, frame=number)

    def microseconds(work: Callable[[], Any]) -> float:
        began = time.process_time()
        work()
        return 1e6 * (time.process_time() - began) / len(frames)

    work = {f"batched, {name}": partial(batched, name) for name in (model.method, "dbf", "wbf")}
    work["Fuser.fuse, a frame a call"] = one_by_one
    for each in work.values():
        each()
    work[SUPERVISION] = lambda: [peers.sv.Detections.fuse(*f, threshold=0.55) for f in theirs]
    return take_turns({name: partial(microseconds, each) for name, each in work.items()})


def drain(site: OnKafka, frames: int, **settings: Any) -> tuple[float, float]:
    """A fresh deployment's frames a CPU-second on a backlog, and its peak megabytes."""
    name = f"{site.prefix}-{len(site.replicas)}"
    replica = site.start(kafka={"group": name}, output={"topic": f"{name}.fused"}, **settings)

    def progress() -> tuple[float, float]:
        found = samples(replica)
        closed = {s.labels["closed"]: s.value for s in found if s.name == "streamfuse_frames_total"}
        assert closed["complete"] == sum(closed.values()), closed
        return closed["complete"], next(s.value for s in found if "cpu_seconds" in s.name)

    site.until(replica.ready, 180)
    first = last = progress()
    while last[0] < frames:
        time.sleep(0.2)
        last = progress()
    peak = workload.megabytes(replica.process.pid)
    replica.stop()
    return (last[0] - first[0]) / (last[1] - first[1]), peak


def peer(site: OnKafka, kind: str, frames: int) -> float:
    topics = [site.topic(name) for name in ("peer", *workload.SOURCES)]
    command = [sys.executable, "-m", "benchmarks.peers", kind, site.address, str(frames), *topics]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def service() -> tuple[dict[str, list[float]], float]:
    peaks = []

    def ours() -> float:
        rate, peak = drain(site, CAMERAS * FRAMES)
        peaks.append(peak)
        return rate

    with (
        workload.broker(**{"num.partitions": 6}) as broker,
        workload.deployment(broker) as site,
        workload.deployment(broker) as short,
    ):
        workload.fill(site, CAMERAS, FRAMES)
        workload.fill(short, CAMERAS, PEER_FRAMES)
        contenders = {
            "streamfuse run": ours,
            PIPELINE: partial(peer, short, "fuse", CAMERAS * PEER_FRAMES),
            "aiokafka, joining only": partial(peer, site, "join", CAMERAS * FRAMES),
        }
        return take_turns(contenders), max(peaks)


def main() -> bool:
    print(f"MOT17 test, {workload.machine()}, {ROUNDS} rounds")
    ratios = show("Fusion, microseconds a frame", fusion(), SUPERVISION, rates=False)
    rates, peak = service()
    ratios |= show(f"{CAMERAS} streams, frames a CPU-second", rates, PIPELINE, rates=True)
    print(f"\nThe service's peak memory: {peak:.0f} MB\n")
    targets = {
        "batched fusion, at least 50 times supervision's": (
            min(ratio for name, ratio in ratios.items() if name.startswith("batched")) >= 50
        ),
        "the service, at least 20 times the pipeline": ratios["streamfuse run"] >= 20,
        "the service, under 400 MB": peak < 400,
    }
    for target, met in targets.items():
        print("met   " if met else "MISSED", target)
    return all(targets.values())


if __name__ == "__main__":
    sys.exit(not main())
