"""Simulated street cameras, and three simulated detectors with unlike strengths and scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamfuse.core.arrays import F64, Bools
from streamfuse.core.batch import Frames, Table, table_of

WIDTH, HEIGHT = 1920, 1080
LABELS = ("car", "person")
OBJECTS = 14
Random = np.random.Generator


@dataclass(frozen=True)
class Detector:
    """`sees` is its chance to find an object of each label; `score` maps a logit to its scale."""

    sees: tuple[float, float]
    jitter: float
    false_boxes: float
    score: Callable[[F64], F64]


def probability(logit: F64) -> F64:
    return np.asarray(1 / (1 + np.exp(-logit)))


DETECTORS = {
    "careful": Detector((0.80, 0.62), 0.035, 0.5, probability),
    "eager": Detector((0.90, 0.92), 0.065, 5.0, lambda logit: np.clip(50 + 15 * logit, 1, 100)),
    "margin": Detector((0.65, 0.85), 0.050, 2.0, lambda logit: logit / 2),
}


def simulate(
    cameras: int, length: int, seed: int, first: int = 0
) -> tuple[Frames, dict[str, Table], Table]:
    """The frames of some cameras, what each detector makes of them, and the truth.

    With the same seed, a later `first` frame continues the same scene.
    """
    random, ids = np.random.default_rng(seed), np.arange(first, first + length)
    frames = Frames(
        tuple(f"camera-{number + 1}" for number in range(cameras)),
        (True,) * cameras,
        np.repeat(np.arange(cameras), length),
        np.tile(ids, cameras),
    )
    shape = cameras, 1, OBJECTS
    labels = np.broadcast_to(random.integers(0, 2, shape), (cameras, length, OBJECTS)).ravel()
    start, speed = random.random((*shape, 2)), random.normal(0, (0.002, 0.0005), (*shape, 2))
    # Objects turn back at the image's edges.
    places = np.abs((start + speed * ids[:, None, None]) % 2 - 1).reshape(-1, 2)
    rows = np.repeat(np.arange(len(frames)), OBJECTS)
    boxes = _boxes(places, labels)
    ignored = np.zeros(len(rows), np.bool_)
    truth = table_of(
        rows, boxes, np.ones(len(rows)), labels.astype(np.int32), LABELS, ignored=ignored
    )
    random = np.random.default_rng([seed, first]) if first else random
    detections = {name: detect(d, truth, len(frames), random) for name, d in DETECTORS.items()}
    return frames, detections, truth


def _boxes(places: F64, labels: np.ndarray) -> F64:
    nearness = 0.5 + places[:, 1:]
    half = np.array([(110, 55), (30, 80)])[labels] * nearness
    centre = (0.1 + 0.8 * places) * (WIDTH, HEIGHT)
    return np.hstack([centre - half, centre + half])


def detect(detector: Detector, truth: Table, frames: int, random: Random) -> Table:
    seen = truth.select(random.random(len(truth)) < np.take(detector.sees, truth.labels))
    sides = np.tile(seen.boxes[:, 2:] - seen.boxes[:, :2], 2)
    found = seen.boxes + sides * random.normal(0, detector.jitter, sides.shape)
    count = int(detector.false_boxes * frames)
    false_labels = random.integers(0, 2, count, dtype=np.int32)
    logits = np.concatenate([random.normal(2, 1.3, len(seen)), random.normal(-0.5, 1.3, count)])
    table = table_of(
        np.concatenate([seen.frames, random.integers(0, frames, count)]),
        np.concatenate([found, _boxes(random.random((count, 2)), false_labels)]),
        detector.score(logits),
        np.concatenate([seen.labels, false_labels]),
        LABELS,
    )
    return table.select(np.argsort(table.frames, kind="stable"))


def broken(table: Table, frames: Frames, since: int) -> Table:
    """From frame `since`, its coordinates are halved, as after a wrong change of resolution."""
    return halved(table, frames.ids >= since)


def halved(table: Table, frames: Bools) -> Table:
    return replace(table, boxes=np.where(frames[table.frames, None], table.boxes / 2, table.boxes))
