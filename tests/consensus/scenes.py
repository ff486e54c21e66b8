"""Simulated video: objects that drift, and sources that see them more or less well."""

from string import ascii_lowercase

import numpy as np

from benchmarks.breaking import broken, in_order
from benchmarks.faults import weigh
from streamfuse.core.batch import table_of
from tests.fusion.scenes import Scene, one_video, random_boxes

LABELS = ("bike", "bus", "car", "dog", "person")
NAMES = [*ascii_lowercase, *(f"z{letter}" for letter in ascii_lowercase)]


def video(frames=400, objects=12, moving=1.0, sees=(0.9, 0.8, 0.7), invents=1.0, seed=0):
    """Sources a, b, c...: each `sees` a share of the objects, and `invents` boxes a frame."""
    rng = np.random.default_rng(seed)
    speed = np.tile(rng.normal(0, 2, (objects, 2)), 2)
    speed[round(moving * objects) :] = 0
    boxes = (random_boxes(rng, objects) + speed * np.arange(frames)[:, None, None]).reshape(-1, 4)
    at, ones = np.repeat(np.arange(frames), objects), np.ones(len(boxes))
    labels = np.tile(np.arange(objects, dtype=np.int32) % len(LABELS), frames)
    truth, tables = table_of(at, boxes, ones, labels, LABELS, ignored=ones == 0), {}
    for name, share in zip(NAMES, sees, strict=False):
        rows, count = np.flatnonzero(rng.random(len(at)) < share), int(invents * frames)
        near = boxes[rows] + rng.normal(0, 2, (len(rows), 4))
        true = table_of(at[rows], near, rng.beta(6, 1.5, len(rows)), labels[rows], LABELS)
        where = rng.integers(frames, size=count), random_boxes(rng, count)
        which = rng.integers(len(LABELS), size=count, dtype=np.int32)
        tables[name] = in_order(true, table_of(*where, rng.beta(2, 5, count), which, LABELS))
    return Scene(one_video(frames), tables, truth)


def changed(given, **tables):
    return given._replace(tables=given.tables | tables)


def breaking(given, name, fault, start=0, stop=np.inf):
    return changed(given, **{name: broken(given.tables[name], given.frames, fault, start, stop)})


def weights_over(fuser, given):
    return weigh(fuser, given.frames, given.tables)[0]
