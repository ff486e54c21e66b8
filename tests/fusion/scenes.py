"""Seeded scenes with a known truth, and ways to compare what is fused from them."""

from typing import NamedTuple

import numpy as np

from streamfuse import Detections
from streamfuse.batches import Batch, Report
from streamfuse.detections import Frames, Table

LABELS = ("car", "person")


class Scene(NamedTuple):
    frames: Frames
    tables: dict[str, Table]
    truth: Table

    def frame(self, index):
        return {name: detections(table, index) for name, table in self.tables.items()}

    def __call__(self):
        return [self.frame(index) for index in range(len(self.frames))]


def detections(table, frame):
    rows = slice(*np.searchsorted(table.frames, (frame, frame + 1)))
    return Detections(table.boxes[rows], table.scores[rows], table.labels[rows], table.names)


def one_video(count):
    return Frames(("camera",), (True,), np.zeros(count, np.int64), np.arange(count))


def random_boxes(rng, count):
    corner = rng.uniform(0, 900, (count, 2))
    return np.hstack([corner, corner + rng.uniform(30, 120, (count, 2))])


def scene(seed, frames=40, sources="abc", objects=12, shares=(0.5, 0.5), tied=True):
    """Each source finds most objects, some twice, and invents a few boxes at lower scores."""
    rng = np.random.default_rng(seed)
    at = np.repeat(np.arange(frames), objects)
    labels = rng.choice(len(LABELS), len(at), p=shares).astype(np.int32)
    ones = np.ones(len(at))
    truth = Table(at, random_boxes(rng, len(at)), ones, labels, LABELS, ones == 0)
    tables = {}
    for name in sources:
        rows = np.repeat(np.arange(len(at)), rng.choice(3, len(at), p=(0.15, 0.55, 0.3)))
        true = rng.random(len(rows)) < 0.75
        near = truth.boxes[rows] + rng.normal(0, 2.5, (len(rows), 4))
        boxes = np.where(true[:, None], near, random_boxes(rng, len(rows)))
        scores = np.where(true, rng.beta(5, 2, len(rows)), rng.beta(2, 4, len(rows)))
        tables[name] = Table(at[rows], boxes, scores.round(1 if tied else 9), labels[rows], LABELS)
    return Scene(one_video(frames), tables, truth)


def batch_of(fuser, frames):
    return Batch.of_reports(
        [[Report.of(f[s]) if s in f else None for s in fuser.sources] for f in frames]
    )


def groups_of(fuser, batch):
    slots = fuser.streams.slots_of([""] * (len(batch.lists) // len(fuser.sources)))
    return fuser.group(batch, fuser.plan.space(batch.names), slots)[0]


def assert_same(got, expected, tolerance=0.0):
    assert got.labels.tolist() == expected.labels.tolist()
    np.testing.assert_allclose(got.boxes, expected.boxes, rtol=tolerance)
    np.testing.assert_allclose(got.scores, expected.scores, rtol=tolerance)
