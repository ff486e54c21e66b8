"""Counts the healthy sources that lose weight in simulated scenes where nothing moves.

Run as `python -m benchmarks.still`. It fails if any does.
"""

import argparse
import logging

import numpy as np

from benchmarks.breaking import in_order
from benchmarks.faults import weigh
from streamfuse import Fuser
from streamfuse.core.batch import Frames, table_of

LABELS = ("car", "person")
SCORES = (
    lambda rng, count: rng.beta(6, 1.5, count),
    lambda rng, count: rng.uniform(0.8, 0.95, count),
    lambda rng, count: rng.uniform(0.3, 1, count),
    lambda rng, count: np.full(count, 0.9),
)


def boxes_in(rng, count, side):
    corner = rng.uniform(0, side, (count, 2))
    return np.hstack([corner, corner + rng.uniform(30, 120, (count, 2))])


def sightings(rng, frames, objects, recall, spell):
    """By frame and object: whether it is found. Each draw holds for `spell` frames on average."""
    drawn = np.maximum.accumulate(
        np.arange(frames)[:, None] * (rng.random((frames, objects)) < 1 / spell)
    )
    return np.take_along_axis(rng.random((frames, objects)) < recall, drawn, axis=0)


def still_scene(seed, frames):
    """1 to 30 objects and 2 to 5 sources, each with its own recall, flicker, jitter and scores."""
    rng = np.random.default_rng(seed)
    objects, side = round(30 ** rng.random()), rng.choice([300, 900])
    boxes, labels = boxes_in(rng, objects, side), rng.integers(rng.integers(1, 3), size=objects)
    sides, tables = np.tile(boxes[:, 2:] - boxes[:, :2], 2), {}
    for name in "abcde"[: rng.integers(2, 6)]:
        recall, spell = rng.uniform(0.4, 1), rng.choice([1, 1, 4, 16])
        at, which = np.nonzero(sightings(rng, frames, objects, recall, spell))
        near = boxes[which] + rng.normal(0, rng.uniform(0, 0.07), (len(at), 4)) * sides[which]
        scores = SCORES[rng.integers(len(SCORES))](rng, len(at))
        true = table_of(at, near, scores, labels[which], LABELS)
        count = int(rng.choice([0, 0.1, 1]) * frames)
        false = rng.integers(frames, size=count), boxes_in(rng, count, side), rng.beta(2, 5, count)
        tables[name] = in_order(true, table_of(*false, rng.choice(labels, count), LABELS))
    return Frames(("camera",), (True,), np.zeros(frames, np.int64), np.arange(frames)), tables


def losing(seeds, frames):
    """The seeds of the scenes in which a source loses any weight."""
    for seed in seeds:
        timeline, tables = still_scene(seed, frames)
        if (weigh(Fuser(sources=list(tables)), timeline, tables)[0] < 1).any():
            yield seed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the first run's seed")
    parser.add_argument("--frames", type=int, default=3000)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    lost = list(losing(range(options.first, options.first + options.runs), options.frames))
    print(f"a healthy source lost weight in {len(lost)} of {options.runs} runs", *lost)
    raise SystemExit(bool(lost))


if __name__ == "__main__":
    main()
