"""What the service benchmarks share: MOT17 `test` as records, a fitted model and a broker."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgpack
from confluent_kafka import Producer

from benchmarks.splits import DATA, fitted
from streamfuse import files
from streamfuse.model.format import Model
from streamfuse.tools.replay import ticks
from tests.kafka.broker import Broker
from tests.kafka.cluster import Cluster
from tests.service.on_kafka import OnKafka

SOURCES = ("dpm", "frcnn", "sdp")


@cache
def split(name: str) -> files.Dataset:
    folder = DATA / "mot17" / name
    return files.load({source: folder / source for source in SOURCES}, truth=folder / "truth")


@cache
def model() -> Model:
    return fitted(DATA / "mot17/fit")


@cache
def messages() -> dict[str, list[dict[str, Any]]]:
    """By source, the packed message of each frame: one sequence, then the other."""
    dataset = split("test")
    found: dict[str, list[dict[str, Any]]] = {source: [] for source in SOURCES}
    for tick in ticks(dataset.frames, dataset.sources):
        for source, records in tick.records.items():
            found[source] += [msgpack.unpackb(value) for _, value, _ in records]
    return {s: sorted(each, key=lambda m: m["stream"]) for s, each in found.items()}


def place(camera: int, frame: int) -> int:
    """Each camera loops over the frames from a place of its own."""
    return (frame + 157 * camera) % len(messages()[SOURCES[0]])


def value(source: str, camera: int, frame: int) -> bytes:
    message = messages()[source][place(camera, frame)]
    return bytes(msgpack.packb(message | {"stream": f"cam-{camera}", "frame": frame}))


def producer(
    site: OnKafka, partitioner: str = "murmur2_random", linger_ms: int = 5, timeout_ms: int = 60_000
) -> Producer:
    """librdkafka, which shares no code with the service."""
    options = {"enable.idempotence": True, "partitioner": partitioner, "log_level": 0}
    options |= {"linger.ms": linger_ms, "socket.timeout.ms": timeout_ms}
    room = {"queue.buffering.max.messages": 500_000, "reconnect.backoff.max.ms": 500}
    return Producer({"bootstrap.servers": site.address, **options, **room})


def fill(
    site: OnKafka,
    cameras: int,
    frames: int,
    value: Callable[..., bytes] = value,
    keyed: bool = True,
) -> None:
    """Leave a backlog on the sources' topics."""
    sender = producer(site)
    for frame in range(frames):
        for source in SOURCES:
            for camera in range(cameras):
                key = f"cam-{camera}" if keyed else None
                sender.produce(site.topic(source), value(source, camera, frame), key)
        while len(sender) > 100_000:
            sender.poll(0.01)
        sender.poll(0)
    assert sender.flush(60) == 0


@contextlib.contextmanager
def broker(**properties: object) -> Iterator[Broker]:
    with tempfile.TemporaryDirectory() as folder, Broker(folder, properties=properties) as running:
        yield running


@contextlib.contextmanager
def cluster(**properties: object) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, properties) as running:
        yield running


@contextlib.contextmanager
def deployment(on: Broker | Cluster, partitions: tuple[int, ...] = (6, 6, 6)) -> Iterator[OnKafka]:
    """With the fitted model, and every setting at its default but where to start."""
    site = OnKafka(on.folder, on, dict(zip(SOURCES, partitions, strict=True)))
    kafka = {"bootstrap_servers": on.address, "group": site.prefix, "start": "earliest"}
    site.settings |= {"kafka": kafka, "model": str(on.folder / "model.json")}
    model().save(on.folder / "model.json")
    messages()  # Read now, or the first frames of a live run would come late.
    with contextlib.closing(site):
        yield site


def megabytes(pid: int, field: str = "VmHWM") -> float:
    """A process's peak resident memory, or with "VmRSS" its present one. Linux only."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.split(":")[1] for line in lines if line.startswith("model name")), "")
    return f"{os.cpu_count()} cores,{name}"
