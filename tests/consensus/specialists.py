"""Simulated sites where some sources see the usual people, and specialists see other things."""

import numpy as np

from benchmarks.breaking import in_order
from streamfuse import Detections
from streamfuse.core.batch import table_of
from tests.fusion.scenes import Scene, one_video

LABELS = ("person", "fire", "helmet", "smoke", *(f"class {n}" for n in range(76)))
KINDS = "label", "region", "size", "late"


def wandering(rng, frames, count, band, side):
    """Boxes by frame and object, which go to and fro within a `band` of rows of the image."""
    low, size = np.array([50, band[0]]), np.array([1500, band[1] - band[0]])
    way = rng.uniform(0, 2, (count, 2)) * size
    way = way + rng.normal(0, side / 30, (count, 2)) * np.arange(frames)[:, None, None]
    centres = low + np.abs(way % (2 * size) - size)
    half = side * rng.uniform(0.8, 1.2, (count, 1)) * [0.35, 0.7]
    return np.concatenate([centres - half, centres + half], axis=-1)


def seen(rng, boxes, share, label=0, start=0):
    at, which = np.nonzero(rng.random(boxes.shape[:2]) < share)
    at, which = at[at >= start], which[at >= start]
    true = boxes[at, which]
    near = true + rng.normal(0, 0.02, true.shape) * np.tile(true[:, 2:] - true[:, :2], 2)
    return table_of(at, near, rng.beta(8, 1.5, len(at)), np.full(len(at), label), LABELS)


def site(kinds, usual=2, people=6, own=3, strays=0.0, shared=0, frames=900, seed=0):
    """Sources `usual-N` and `KIND-N`. A specialist has `own` objects, finds `shared` of the people,
    and in a share of its frames `strays` onto the others' ground with a false person.
    """
    rng, near = np.random.default_rng(seed), (500, 1000)
    crowd = wandering(rng, frames, people, near, 100)
    tables = {f"usual-{n}": seen(rng, crowd, rng.uniform(0.8, 1)) for n in range(usual)}
    for n, kind in enumerate(kinds):
        band = (-300 * n, 200 - 300 * n) if kind == "region" else near
        boxes = wandering(rng, frames, own, band, 25 / 4**n if kind == "size" else 100)
        label = 0 if kind in ("region", "size") else 1 + n
        false = rng.permutation(wandering(rng, frames, 1, near, 100))
        tables[f"{kind}-{n}"] = in_order(
            seen(rng, boxes, 0.95, label, start=frames // 2 * (kind == "late")),
            seen(rng, crowd[:, :shared], 0.9),
            seen(rng, false, strays),
        )
    return Scene(one_video(frames), tables, None)


def sent(given, declared):
    """Frame by frame. If not `declared`, a source names only the labels of its boxes."""
    labels, names = np.array(LABELS, object), LABELS if declared else None
    for at in range(len(given.frames)):
        rows = {n: slice(*np.searchsorted(t.frames, [at, at + 1])) for n, t in given.tables.items()}
        yield {
            name: Detections(t.boxes[r], t.scores[r], labels[t.labels[r]], names)
            for (name, t), r in zip(given.tables.items(), rows.values(), strict=True)
        }
