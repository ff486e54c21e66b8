"""Seeded scenes with a known truth, and ways to compare what is fused from them."""

from typing import NamedTuple

import numpy as np
import pytest

from streamfuse import Detections
from streamfuse.core.batch import Frames, Table, table_of
from streamfuse.core.inputs import SourceDetections, batch_of_frames
from streamfuse.jit.kernel import COMPILED

LABELS = ("car", "person")
large = pytest.mark.skipif(not COMPILED, reason="too large for plain Python")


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
    truth = table_of(at, random_boxes(rng, len(at)), ones, labels, LABELS, ignored=ones == 0)
    return _detected(rng, frames, truth, sources, tied)


def walk(seed, frames=40, objects=12):
    """A video of objects that drift slowly, and now and then are hidden from every source."""
    rng, at = np.random.default_rng(seed), np.repeat(np.arange(frames), objects)
    start, speed = random_boxes(rng, objects), np.tile(rng.normal(0, 1, (objects, 2)), 2)
    which, ones = np.tile(np.arange(objects, dtype=np.int32), frames), np.ones(len(at))
    truth = table_of(
        at, start[which] + at[:, None] * speed[which], ones, which % 2, LABELS, ignored=ones == 0
    )
    visible = truth.select((at + 7 * which) % 30 > 3)
    return _detected(rng, frames, visible, "abc", tied=False)._replace(truth=truth)


def _detected(rng, frames, truth, sources, tied):
    at, labels, tables = truth.frames, truth.labels, {}
    for name in sources:
        rows = np.repeat(np.arange(len(at)), rng.choice(3, len(at), p=(0.15, 0.55, 0.3)))
        true = rng.random(len(rows)) < 0.75
        near = truth.boxes[rows] + rng.normal(0, 2.5, (len(rows), 4))
        boxes = np.where(true[:, None], near, random_boxes(rng, len(rows)))
        scores = np.where(true, rng.beta(5, 2, len(rows)), rng.beta(2, 4, len(rows)))
        tables[name] = table_of(
            at[rows], boxes, scores.round(1 if tied else 9), labels[rows], LABELS
        )
    return Scene(one_video(frames), tables, truth)


def batch_of(fuser, frames):
    return batch_of_frames(
        [[SourceDetections.of(f[s]) if s in f else None for s in fuser.sources] for f in frames]
    )


def groups_of(fuser, batch):
    slots = fuser.streams.slots_of([""] * len(batch.by_frame["list"]))
    return fuser.calibrator.calibrate(
        batch, fuser.spaces.whole(batch.lists).lookup, slots, fuser.streams
    )[0]


def columns(batches):
    """All that successive outputs hold, in a form that compares."""
    arrays = [{"boxes": b.boxes, "scores": b.scores, **b.columns, **b.by_frame} for b in batches]
    return {
        "labels": [batch.names[label] for batch in batches for label in batch.labels],
        "counts": [count for batch in batches for count in np.diff(batch.offsets)],
        **{name: np.concatenate([each[name] for each in arrays]).tolist() for name in arrays[0]},
    }


def assert_same(got, expected, tolerance=0.0):
    assert got.labels.tolist() == expected.labels.tolist()
    np.testing.assert_allclose(got.boxes, expected.boxes, rtol=tolerance)
    np.testing.assert_allclose(got.scores, expected.scores, rtol=tolerance)
