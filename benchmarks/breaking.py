"""Simulated faults: each takes a source's table and gives what the broken source would send."""

from dataclasses import replace

import numpy as np

from streamfuse.core.batch import Table


def resent(table, origin):
    """Frame f gets the boxes of frame `origin[f]`."""
    starts, stops = (np.searchsorted(table.frames, origin, side) for side in ("left", "right"))
    rows = np.concatenate([np.arange(*span) for span in zip(starts, stops, strict=True)])
    return table.select(rows).with_columns(frame=np.repeat(np.arange(len(origin)), stops - starts))


def in_order(*tables):
    joined = Table.join(tables)
    return joined.select(np.argsort(joined.frames, kind="stable"))


def extents(frames):
    """By frame: the first frame of its stream, and the one after its last."""
    return (np.searchsorted(frames.stream, frames.stream, side) for side in ("left", "right"))


def random_frames(table, frames, rng):
    # From the same camera, which is the harder case: whatever stands still is still right.
    return resent(table, rng.integers(*extents(frames)))


def three_times(table, frames, rng):
    return in_order(*(random_frames(table, frames, rng) for _ in range(3)))


def halved(table, frames, rng):
    return replace(table, boxes=table.boxes / 2)


def repeated(table, frames, rng, at=0):
    first, stop = extents(frames)
    return resent(table, np.minimum(first + at, stop - 1))


def behind(table, frames, rng):
    first, _ = extents(frames)
    return resent(table, np.maximum(np.arange(len(frames)) - 30, first))


def all_ones(table, frames, rng):
    return replace(table, scores=np.ones(len(table)))


def empty(table, frames, rng):
    return table.select(np.arange(0))


def shuffled(table, frames, rng):
    return replace(table, labels=rng.permutation(table.labels))


FAULTS = {
    "boxes from random frames": random_frames,
    "three times as many": three_times,
    "coordinates halved": halved,
    "one frame repeated": repeated,
    "frames 30 behind": behind,
    "all scores 1.0": all_ones,
    "only empty frames": empty,
    "labels shuffled": shuffled,
}


def broken(table, frames, fault, start=0, stop=np.inf):
    """The table with a fault from frame `start` to `stop` of each stream."""
    stuck = {"at": start} if fault is repeated else {}
    faulty = fault(table, frames, np.random.default_rng(0), **stuck)
    position = np.arange(len(frames)) - next(extents(frames))
    during = (position >= start) & (position < stop)
    return in_order(table.select(~during[table.frames]), faulty.select(during[faulty.frames]))


def jittered(table, spread=0.03):
    """A near-copy: each edge moves by a normal share of the box's side."""
    sides = np.tile(table.boxes[:, 2:] - table.boxes[:, :2], 2)
    noise = np.random.default_rng(0).normal(0, spread, sides.shape)
    return replace(table, boxes=table.boxes + noise * sides)
