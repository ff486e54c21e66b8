"""Simulated detectors that watch the same cameras, each sending as it is told to."""

import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from zlib import crc32

import msgpack
import numpy as np
import yaml

from streamfuse.bus.kafka.producer import java_hash
from streamfuse.bus.memory import FIRST_MS, Stored
from streamfuse.service.setup import Setup
from streamfuse.tools.doctor.bootstrap import read_unfinished
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.diagnosis import diagnose
from streamfuse.tools.doctor.report import render
from streamfuse.tools.doctor.samples import Sample, TopicSample
from tests.service.deployment import merged
from tests.service.in_memory import InMemory

FPS, FRAMES, HD = 30, 150, (1920, 1080)
LABELS = "person", "person", "car", "car"


@cache
def walkers(camera, frame):
    """Four objects, each in a lane of its own."""
    random = np.random.default_rng(crc32(camera.encode()))
    start, speed = random.uniform(0, 6, 4), random.uniform(0.01, 0.02, 4)
    x = 960 + 800 * np.sin(start + speed * frame)
    y = np.array([40, 300, 560, 820]) + random.uniform(0, 30, 4)
    return np.c_[x - 60, y, x + 60, y + 200], np.array([0.9, 0.8, 0.7, 0.6]), LABELS


def native(boxes, scores, labels, **about):
    stated = {key: value for key, value in about.items() if value is not None and key != "clock"}
    return msgpack.packb({"boxes": boxes, "scores": scores, "labels": labels, **stated})


def deepstream(boxes, scores, labels, stream, frame, time_ns, **_):
    objects = [
        f"7|{'|'.join(map(str, box))}|{label}|#|||||||{score}"
        for box, score, label in zip(boxes, scores, labels, strict=True)
    ]
    time = datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat(timespec="milliseconds")
    about = {"id": str(frame), "@timestamp": time, "sensorId": stream}
    return json.dumps({**about, "objects": objects}).encode()


def dlstreamer(boxes, scores, labels, stream, clock, time_ns, width, height, **_):
    objects = [
        {"x": x, "y": y, "w": x2 - x, "h": y2 - y, "detection": {"confidence": s, "label": label}}
        for (x, y, x2, y2), s, label in zip(boxes, scores, labels, strict=True)
    ]
    about = {"source": stream, "timestamp": clock, "resolution": {"width": width, "height": height}}
    if time_ns:
        about["system_timestamp"] = datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat()
    return json.dumps({**about, "objects": objects}).encode()


def ultralytics(boxes, scores, labels, **_):
    corners = [dict(zip(("x1", "y1", "x2", "y2"), box, strict=True)) for box in boxes]
    rows = zip(corners, scores, labels, strict=True)
    return json.dumps([{"name": n, "confidence": s, "box": box} for box, s, n in rows]).encode()


def roboflow(boxes, scores, labels, frame, width, height, **_):
    found = [
        {"x": (x + x2) / 2, "y": (y + y2) / 2, "width": x2 - x, "height": y2 - y}
        | {"confidence": score, "class": label}
        for (x, y, x2, y2), score, label in zip(boxes, scores, labels, strict=True)
    ]
    image = {"width": width, "height": height}
    return json.dumps({"image": image, "frame_id": frame, "predictions": found}).encode()


def same(value, *_):
    return value


@dataclass
class Detector:
    """Times are in seconds. The functions turn what is true into what it sends."""

    format: Callable = native
    sees: Callable = walkers
    noise: float = 2.0
    boxes: Callable = same
    scores: Callable = same
    labels: dict = field(default_factory=dict)
    size: tuple | Callable = HD
    stream: Callable = same
    frame: Callable = same
    sends: Callable = lambda frame, camera: True
    step: float = 1
    clock: float | None = 0.0
    jitter: float = 0.0
    delay: float | Callable = 0.02
    key: Callable = same
    headers: Callable = lambda camera, frame, time_ns: {}
    partitions: int = 1
    hash: Callable = java_hash

    def records(self, name, cameras, frames, first_ms):
        random = np.random.default_rng(crc32(name.encode()))
        for turn, at in enumerate(np.arange(0, frames, self.step).tolist()):
            for camera in cameras:
                if not self.sends(frame := int(at), camera):
                    continue
                boxes, scores, labels = self.sees(camera, at)
                boxes = self.boxes(boxes + random.normal(0, self.noise, boxes.shape), camera)
                seconds = 10 + at / FPS + (self.clock or 0) + random.uniform(-1, 1) * self.jitter
                time_ns = 1_000_000 * (first_ms - 10_000) + round(1e9 * seconds)
                width, height = self.size(camera) if callable(self.size) else self.size
                value = self.format(
                    boxes.tolist(),
                    self.scores(scores).tolist(),
                    [self.labels.get(label, label) for label in labels],
                    stream=self.stream(camera),
                    frame=self.frame(300 + frame, camera),
                    time_ns=None if self.clock is None else time_ns,
                    clock=round(1e9 * seconds),
                    width=width,
                    height=height,
                )
                key = (key := self.key(camera, 300 + frame)) and key.encode()
                headers = self.headers(camera, 300 + frame, time_ns).items()
                delay = self.delay(frame) if callable(self.delay) else self.delay
                stamp = first_ms + round(1000 * (at / FPS + delay))
                partition = (self.hash(key) if key else turn) % self.partitions
                yield stamp, name, partition, key, value, [(k, str(v).encode()) for k, v in headers]


class Site:
    """The sources a, b and c, on the topics test.a, test.b and test.c."""

    def __init__(self, settings=None, cameras=("cam1",), frames=FRAMES, **detectors):
        self.detectors = {name: Detector() for name in "abc"} | detectors
        self.detectors = {name: each for name, each in self.detectors.items() if each}
        self.cameras, self.frames, self.given = cameras, frames, settings or {}
        self.partitions = {name: each.partitions for name, each in self.detectors.items()}
        self.now_ms = FIRST_MS + 1000 * frames // FPS + 500

    @property
    def settings(self):
        base = {
            "kafka": {"bootstrap_servers": "memory:0"},
            "sources": {name: {"topic": f"test.{name}"} for name in self.detectors},
            "output": {"topic": "test.fused"},
        }
        return merged(base, self.given)

    def records(self, first_ms=FIRST_MS):
        sent = (
            d.records(n, self.cameras, self.frames, first_ms) for n, d in self.detectors.items()
        )
        return sorted((record for each in sent for record in each), key=lambda record: record[0])

    def sample(self):
        topics = {name: {n: [] for n in range(count)} for name, count in self.partitions.items()}
        for stamp, name, partition, *record in self.records():
            entries = topics[name][partition]
            entries.append(Stored(len(entries), stamp, *record))
        counts = {f"test.{name}": count for name, count in self.partitions.items()}
        return Sample(self.now_ms, counts, {f"test.{n}": TopicSample(t) for n, t in topics.items()})

    def diagnose(self, folder, settings=None, sample=None):
        path = folder / "doctor.yaml"
        path.write_text(yaml.safe_dump(settings or self.settings))
        setup = Setup.of(read_unfinished(path))
        return diagnose(Case(setup.settings, sample or self.sample(), setup.model, setup.models))

    def fused(self, folder, settings):
        """What the service publishes when the records arrive live."""
        deployment = InMemory(folder, None, self.partitions, **settings)
        deployment.started()
        for stamp, name, partition, key, value, headers in self.records(deployment.now_ms() + 100):
            if stamp > deployment.now_ms() + 10:
                deployment.run((stamp - deployment.now_ms()) / 1000)
            deployment.append(f"test.{name}", partition, key, value, stamp, headers)
        deployment.run(1)
        deployment.close()
        return deployment.frames()


def said(diagnosis):
    return "\n".join(render(diagnosis, 10_000))


def following(text, settings):
    """The settings, with every piece of YAML in the printed text merged in."""
    for is_yaml, lines in groupby(text.splitlines(), key=lambda line: line.startswith(" " * 7)):
        if is_yaml:
            settings = merged(settings, yaml.safe_load(textwrap.dedent("\n".join(lines))))
    return settings


def is_whole(frame):
    """It closed complete, and each object is one box that every source there backs."""
    found = frame.detections
    backed = len(found) == len(LABELS) and (found.support == len(found.sources)).all()
    return frame.closed == "complete" and backed


def share_whole(site, frames):
    return sum(map(is_whole, frames)) / max(len(frames), site.frames * len(site.cameras))
