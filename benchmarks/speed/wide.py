"""Inputs unlike MOT17 in size and form. Other than MOT17's own boxes, they are simulated."""

import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks import workload
from benchmarks.speed import backlog
from benchmarks.speed.turns import cpu_seconds
from benchmarks.splits import DATA, read_split
from streamfuse import Detections, Fuser
from streamfuse.core.batch import Frames, table_of
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.options import Source
from streamfuse.core.registry import METHODS
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit
from streamfuse.offline import fuse_tables
from streamfuse.tools import compare as report
from streamfuse.wire.messages import write_message
from tests.fusion.placings import video
from tests.fusion.scenes import one_video
from tests.service.in_memory import InMemory
from tests.wire import senders


def simulated(sources, boxes, classes, random):
    """One frame: each source has its share of the boxes, on the same objects."""
    count = -(-boxes // sources)
    corners = random.uniform(0, 200 * count**0.5, (count, 2))
    labels = [f"class {label}" for label in random.integers(classes, size=count)]
    names = [f"class {label}" for label in range(classes)]
    found = [np.c_[corners, corners + 60] + random.normal(0, 3, (count, 4)) for _ in range(sources)]
    return [Detections(each, random.random(count), labels, names) for each in found]


def in_memory(sources=3, boxes=75, classes=1, streams=100, frames=10_000):
    """CPU microseconds a frame through the worker, which leaves out only the Kafka client."""
    random = np.random.default_rng(0)
    scenes = [
        [*map(SourceDetections.of, simulated(sources, boxes, classes, random))] for _ in range(37)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        partitions = {f"s{number}": 6 for number in range(sources)}
        site = InMemory(Path(scratch), None, partitions, fusion={"method": "evidence"})
        for at in range(frames):
            (frame, stream), site.log.time = divmod(at, streams), at / streams / 30
            for name, each in zip(partitions, scenes[at % 37], strict=True):
                site.send_value(name, f"cam-{stream}", write_message(f"cam-{stream}", frame, each))
        replica = site.start()
        replica.worker.setup.warm_up()
        spent = cpu_seconds(lambda: site.until(lambda: len(site.read("fused")) == frames))
    return 1e6 * spent / frames


def crowd(method, count):
    found = simulated(3, count, 1, np.random.default_rng(0))
    fuse = partial(Fuser(method=method).fuse, dict(zip("abc", found, strict=True)))
    return 1e6 * min(cpu_seconds(fuse) for _ in range(4)) / count


def shapes(bench):
    cases = {
        "3 sources, 75 boxes, 1 class, 100 streams": {},
        "2 sources, 50 boxes": {"sources": 2, "boxes": 50},
        "10 sources, 250 boxes": {"sources": 10, "boxes": 250, "frames": 3000},
        "no boxes": {"boxes": 0},
        "5 boxes": {"boxes": 5},
        "3,000 boxes": {"boxes": 3000, "frames": 300},
        "1,000 classes": {"classes": 1000, "frames": 3000},
        "1 stream": {"streams": 1},
        "5,000 streams": {"streams": 5000, "frames": 50_000},
    }
    contenders = {name: partial(in_memory, **case) for name, case in cases.items()}
    bench.take_turns("The worker without Kafka, microseconds a frame", contenders)
    frames, tables, _ = read_split(DATA / "mot17/test")

    def method(name):
        crowds = {f"us a box among {count:,}": crowd(name, count) for count in (3000, 30_000)}
        spent = cpu_seconds(
            lambda: fuse_tables(Fuser(sources=[*tables], method=name), frames, tables)
        )
        return {"us a MOT17 frame": 1e6 * spent / len(frames), **crowds}

    bench.take_turns("Every method, unfitted", {name: partial(method, name) for name in METHODS})


@cache
def columns(source, at):
    message = workload.messages()[source][at]
    scores = np.frombuffer(message["scores"], "f4")
    return np.frombuffer(message["boxes"], "f4"), scores, ["person"] * len(scores)


def inputs(bench, cameras=20, frames=1000):
    def written(write, source, camera, frame):
        return write(f"cam-{camera}", frame, *columns(source, (frame + 157 * camera) % 1575))

    def unkeyed():
        with workload.deployment(broker) as site:
            fill = partial(workload.fill, site, 100, 500, keyed=False)
            return backlog.drain_together(site, fill, 50_000, 3, kafka={"session_timeout": "60s"})

    writers = {name: ({"format": name}, write) for name, write in senders.SENDERS.items()}
    writers["msgpack lists"] = {}, senders.listed_msgpack
    writers["custom"] = {"format": "custom", "paths": senders.CUSTOM_PATHS}, senders.custom
    with workload.broker() as broker:
        for title, (given, write) in writers.items():
            with workload.deployment(broker) as site:
                workload.fill(site, cameras, frames, partial(written, write))
                sources = dict.fromkeys(workload.SOURCES, given)
                settings = {"sources": sources, "alignment": {"fps": 30}}
                drain = partial(backlog.drain, site, cameras * frames, **settings)
                found = bench.take_turns("MOT17 through Kafka", {title: drain})
            bench.check(title, found[f"{title}, frames a CPU-second"], 3000)
        bench.take_turns("MOT17 through Kafka", {"unkeyed, on three replicas": unkeyed})


def repeated(dataset, times):
    def longer(table):
        rows = table.select(np.tile(np.arange(len(table)), times))
        return rows.with_columns(
            frame=rows.frames + np.repeat(np.arange(times) * count, len(table))
        )

    frames, count = dataset.frames, len(dataset.frames)
    names = tuple(f"{copy}-{name}" for copy in range(times) for name in frames.streams)
    streams = np.concatenate([frames.stream + copy * len(frames.streams) for copy in range(times)])
    more = Frames(names, frames.video * times, streams, np.tile(frames.ids, times))
    sources = {name: longer(table) for name, table in dataset.sources.items()}
    return replace(dataset, frames=more, sources=sources, truth=longer(dataset.truth))


def data(bench):
    def seconds(times):
        labelled, unseen = (repeated(workload.split(name), times) for name in ("fit", "test"))
        given = labelled.frames, labelled.sources, labelled.truth
        options = dict.fromkeys(unseen.sources, Source())
        return {
            "evaluate": cpu_seconds(
                lambda: [evaluate(unseen.truth, t) for t in unseen.sources.values()]
            ),
            "fit": cpu_seconds(lambda: fit(*given)),
            "compare": cpu_seconds(
                lambda: report.render(
                    report.compare(fit(*given, methods=METHODS), labelled, unseen, options), []
                )
            ),
        }

    bench.take_turns("MOT17, CPU-seconds", {f"{n} times": partial(seconds, n) for n in (1, 10)})


def crowds(bench):
    def seconds(boxes, count=10):
        frames, tables = list(video("clean", boxes, count, sources=["a", "b", "c", "truth"])), {}
        for name in frames[0]:
            columns = zip(*((f[name].boxes, f[name].scores) for f in frames), strict=True)
            edges, scores = (np.concatenate(each, dtype=np.float64) for each in columns)
            at = np.repeat(np.arange(count), boxes)
            tables[name] = table_of(at, edges, scores, np.zeros(len(at), np.int32), ("person",))
        truth = tables.pop("truth")
        return cpu_seconds(lambda: fit(one_video(count), tables, truth))

    seconds(100)
    sizes = {f"{n:,} boxes a source": partial(seconds, n) for n in (1000, 3000, 10_000)}
    bench.take_turns("`fit` on ten frames of a crowd, CPU-seconds", sizes)
