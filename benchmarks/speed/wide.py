"""Inputs unlike MOT17 in size and form. Other than MOT17's own boxes, they are simulated."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgpack
import numpy as np

from benchmarks import workload
from benchmarks.speed import backlog, formats
from benchmarks.speed.turns import cpu_seconds
from benchmarks.splits import DATA, read_split
from streamfuse import Detections, Fuser
from streamfuse.core.batch import Frames, table_of
from streamfuse.core.garbage import collecting_seldom
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.masks import checked_mask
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


def in_memory(
    sources=3, boxes=75, classes=1, streams=100, frames=10_000, more=None, shape="box", stride=1
):
    """CPU microseconds a frame through the worker, which leaves out only the Kafka client.

    `more` gives a message's further fields, from its detections. `stride` is the first source's.
    """

    def message(found):
        packed = msgpack.unpackb(write_message("", 0, SourceDetections.of(found)))
        whole = packed | (more(found) if more else {})
        return {name: its for name, its in whole.items() if its is not None}

    random = np.random.default_rng(0)
    scenes = [[*map(message, simulated(sources, boxes, classes, random))] for _ in range(37)]
    with tempfile.TemporaryDirectory() as scratch:
        partitions = {f"s{number}": 6 for number in range(sources)}
        fusion = {"method": "evidence", "shape": shape}
        site = InMemory(Path(scratch), None, partitions, fusion=fusion)
        for at in range(frames):
            (frame, stream), site.log.time = divmod(at, streams), at / streams / 30
            about = {"stream": f"cam-{stream}", "frame": frame}
            for name, each in zip(partitions, scenes[at % 37], strict=True):
                if name != "s0" or not frame % stride:
                    site.send_value(name, about["stream"], msgpack.packb(each | about))
        replica = site.start()
        replica.worker.setup.warm_up()
        with collecting_seldom():
            spent = cpu_seconds(lambda: site.until(lambda: len(site.read("fused")) == frames))
        assert not site.read("dead-letters")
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


def features(bench):
    """Each of 75 boxes has the feature."""
    random = np.random.default_rng(0)

    def having(name, of_box):
        return lambda found: {name: [of_box(*box) for box in found.boxes.tolist()]}

    def shaped(name, of_box):
        return lambda found: {
            "boxes": None,
            name: np.array(having(name, of_box)(found)[name], "<f4").tobytes(),
        }

    def outline(x1, y1, x2, y2):
        turns = np.linspace(0, 2 * np.pi, 20, endpoint=False)
        ring = np.c_[np.cos(turns), np.sin(turns)] * (x2 - x1, y2 - y1) / 2
        return [(ring + np.add((x1, y1), (x2, y2)) / 2).ravel().tolist()]

    def run_lengths(*box):
        mask = checked_mask(outline(*box), width=1200, height=1200)
        return {"size": mask.size, "counts": mask.counts}

    def skeleton(x1, y1, x2, y2):
        return random.uniform((x1, y1, 0), (x2, y2, 1), (17, 3)).tolist()

    def masks(of_box):
        return lambda found: having("masks", of_box)(found) | size

    def on(more, **case):
        return partial(in_memory, more=more, **{"frames": 3000} | case)

    size, few = {"width": 1200, "height": 1200}, {"frames": 300, "streams": 10}
    attributes = having("attributes", lambda *_: {"colour": "red", "age": random.random()})
    tracked = having("attributes", lambda x, *_: {"track_id": int(x), "colour": "red"})
    embeddings = having("attributes", lambda *_: {"embedding": random.random(128).tolist()})
    oriented = shaped("oriented_boxes", lambda x, y, *_: (x, y, 60, 30, 0.5))
    in_space = shaped("boxes_3d", lambda x, y, *_: (x / 15, y / 15, 1, 4, 2, 1.5, 0.5))
    contenders = {
        "plain boxes": on(lambda _: {}),
        "a field of the frame's own": on(lambda _: {"site": "north"}),
        "two attributes": on(attributes),
        "the sources' track ids": on(lambda found: {"track_ids": [*range(len(found))]}),
        "a track id among the attributes": on(tracked),
        "embeddings of 128 numbers": on(embeddings, **few),
        "masks as run lengths": on(masks(run_lengths), **few),
        "masks as polygons": on(masks(outline), **few),
        "run lengths, one source on every fifth frame": on(masks(run_lengths), stride=5, **few),
        "17 key points": on(having("keypoints", skeleton), **few),
        "oriented boxes": on(oriented, shape="oriented"),
        "3D boxes": on(in_space, shape="box3d"),
        "one source on every fifth frame": on(lambda _: {}, stride=5, frames=10_000),
    }
    bench.take_turns("Features without Kafka, microseconds a frame", contenders)


def inputs(bench):
    def unkeyed():
        with workload.deployment(broker) as site:
            fill = partial(workload.fill, site, 100, 500, keyed=False)
            return backlog.drain_together(site, fill, 50_000, 3, kafka={"session_timeout": "60s"})

    with (
        workload.broker() as broker,
        workload.deployment(broker) as listed,
        workload.deployment(broker) as many,
    ):
        workload.fill(listed, 20, 1000, partial(formats.written, senders.listed_msgpack))
        workload.fill(many, 1000, 100)
        contenders = {
            "msgpack lists": partial(backlog.drain, listed, 20_000),
            "1,000 streams": partial(backlog.drain, many, 100_000),
            "unkeyed, on three replicas": unkeyed,
        }
        found = bench.take_turns("MOT17 through Kafka", contenders)
    bench.check("peak MB, 1,000 streams", found["1,000 streams, peak MB"], most=500)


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
