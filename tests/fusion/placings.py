"""Simulated boxes, placed in the ways that are hardest on a spatial index.

A placing takes a generator and a number of objects, and gives their boxes.
"""

from functools import partial

import numpy as np

from streamfuse import Detections

SIDE = 40.0


def around(centres, sides):
    return np.hstack([centres - sides / 2, centres + sides / 2])


def field(rng, count):
    """Centres that leave each object about nine times its own area."""
    return rng.uniform(0, 3 * SIDE * count**0.5, (count, 2))


def usual_sides(rng, count):
    return SIDE * rng.lognormal(0, 0.25, (count, 2))


def clean(rng, count):
    return around(field(rng, count), usual_sides(rng, count))


def huge(rng, count, every):
    boxes = clean(rng, count)
    boxes[::every] = [0, 0, 1e7, 1e7]
    return boxes


def outliers(rng, count):
    boxes = clean(rng, count)
    far = 10 ** rng.uniform(5, 15, (len(boxes[::20]), 2))
    boxes[::20] = around(far * rng.choice([-1, 1], far.shape), far / 1000)
    return boxes


def mixed_sizes(rng, count, axes=1):
    return around(field(rng, count), 10 ** rng.uniform(0, 5, (count, axes)) * np.ones(2))


def slivers(rng, count, crossed):
    """Each spans the field, so crossed ones touch half of all the others."""
    across, span = 3.0 * rng.permutation(count), np.full(count, 3.0 * count)
    boxes = np.column_stack([0 * span, across, span, across + 1])
    if crossed:
        boxes[::2] = boxes[::2, [1, 0, 3, 2]]
    return boxes


def line(rng, count, direction):
    return around(SIDE * np.arange(count)[:, None] * direction, np.full((count, 2), SIDE))


def lattice(rng, count):
    return around(SIDE * np.column_stack(np.divmod(np.arange(count), 32)), np.full(2, SIDE))


def distant_clusters(rng, count):
    return clean(rng, count) + 1e7 * (np.arange(count) % 2)[:, None]


def scaled(rng, count, by):
    return clean(rng, count) * by


def specks(rng, count):
    return around(field(rng, count), usual_sides(rng, count) / 400)


def every_magnitude(rng, count):
    """From float32's least to its greatest, where a box's width overflows."""
    scale = 10 ** rng.uniform(-42, 38, (count, 1))
    boxes = around(rng.uniform(-2, 2, (count, 2)), rng.uniform(0.02, 0.2, (count, 2))) * scale
    boxes[0] = [-3e38, -3e38, 3e38, 3e38]
    return boxes


def identical(rng, count):
    return np.tile([0, 0, SIDE, SIDE], (count, 1))


def heaps(rng, count, size):
    """A detector's output before NMS: `size` boxes on each object."""
    boxes = clean(rng, -(-count // size))[np.arange(count) // size]
    return boxes + rng.normal(0, SIDE / 12, boxes.shape).clip(-SIDE / 5, SIDE / 5)


def nested(rng, count):
    return around(np.zeros((count, 2)), np.geomspace(1, 1e4, count)[:, None])


def star(rng, count):
    """One centre and every shape."""
    return around(np.zeros((count, 2)), 10 ** rng.uniform(0, 4, (count, 2)))


def carpet(rng, count):
    """Anchors at a fine stride: very many overlaps, most of them too small to match."""
    return around(field(rng, count) / 25, usual_sides(rng, count))


# Here no box overlaps many others much, so every result is exact.
SPREAD = {
    "clean": clean,
    "one huge box": partial(huge, every=10**9),
    "far outliers": outliers,
    "slivers": partial(slivers, crossed=False),
    "crosses": partial(slivers, crossed=True),
    "a row": partial(line, direction=(1, 0)),
    "a column": partial(line, direction=(0, 1)),
    "a diagonal": partial(line, direction=(1, 1)),
    "a lattice": lattice,
    "two distant clusters": distant_clusters,
    "specks": specks,
    "all tiny": partial(scaled, by=1e-40),
    "all vast": partial(scaled, by=1e33),
    "every magnitude": every_magnitude,
    "jumping": clean,
}
HEAPED = {
    "many huge boxes": partial(huge, every=10),
    "all sizes": mixed_sizes,
    "all sizes and shapes": partial(mixed_sizes, axes=2),
    "identical": identical,
    "heaps of 30": partial(heaps, size=30),
    "heaps of 300": partial(heaps, size=300),
    "one heap": partial(heaps, size=10**9),
    "nested": nested,
    "a star": star,
    "a carpet": carpet,
}
PLACINGS = SPREAD | HEAPED
# Their boxes and scores are left tied, which is hardest on sorting too.
TIED = {"identical", "a column", "a lattice"}


def video(placing, count, frames, seed=0, sources="abc"):
    """Frames in which each source sees `count` objects. Only "jumping" ones change place."""
    rng, place = np.random.default_rng(seed), PLACINGS[placing]
    boxes, noise = place(rng, count), placing not in TIED
    for _ in range(frames):
        boxes = place(rng, count) if placing == "jumping" else boxes
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        yield {
            name: Detections(
                rng.permutation(boxes + noise * sides * rng.uniform(-0.04, 0.04, boxes.shape)),
                0.9 - noise * rng.uniform(0, 0.6, count),
                np.zeros(count, int),
                ("person",),
            )
            for name in sources
        }
