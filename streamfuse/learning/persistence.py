"""Follows a few of each source's boxes into its next report.

A box that lies on nobody else's ground is either an object that only this source can see, or a
false one. Objects persist, so it is doubted only if its source's such boxes come and go while its
confirmed ones stay. In stills nothing stays, and so nothing is doubted.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.jit.kernel import kernel, step
from streamfuse.learning.steadiness import measure_in_time
from streamfuse.shapes.shape import Shape, put

CONFIRMED, ALONE = range(KINDS := 2)
HELD = 8  # of each source and kind
# A source's habits, by kind: how many boxes are held, the share of such boxes that stayed near,
# and the share that stayed much as they were, less those that did not change at all.
COUNT, STAYING, LASTING = range(HABITS := 3)
UPTAKE = 0.1
STAYING_IOU, SAME_IOU, FROZEN_IOU = 0.2, 0.5, 0.999
# Doubt begins, and is full, where lone boxes stay so much less often than confirmed ones.
DOUBT = 0.3, 0.6
GOLDEN = 0.6180339887498949


class Held(NamedTuple):
    """By source and kind. A held box is followed by its errors, as `compare` gave them."""

    boxes: F32
    habits: F64


class Following(NamedTuple):
    """One frame's work, by source and kind."""

    boxes: F32  # to be held next
    offered: I64  # how many asked to be
    overlap: F64  # by held box: with its closest successor,
    row: I64  # which is this


def fresh_held(modelled: list[bool], numbers: int) -> Held:
    """A model expects each source to be confirmed, so its lone boxes start in doubt."""
    habits = np.zeros((len(modelled), KINDS, HABITS))
    habits[:, CONFIRMED, STAYING], habits[:, ALONE, STAYING] = modelled, np.logical_not(modelled)
    habits[:, ALONE, LASTING] = habits[:, ALONE, STAYING]
    return Held(np.zeros((len(modelled), KINDS, HELD, 2 * numbers), np.float32), habits)


@kernel
def new_following(sources: int, numbers: int) -> Following:
    size = sources, KINDS, HELD
    return Following(
        np.zeros((sources, KINDS, HELD, 2 * numbers), np.float32),
        np.zeros((sources, KINDS), np.int64),
        np.zeros(size),
        np.empty(size, np.int64),
    )


@step
def offer_confirmed(following: Following, source: int, box: Shape, errors: F64, seen: int) -> None:
    """Ask for a box to be held. Each has about the same chance."""
    count = following.offered[source, CONFIRMED]
    following.offered[source, CONFIRMED] = count + 1
    at = count if count < HELD else int((count + 1) * ((seen + count) * GOLDEN % 1))
    if at < HELD:
        put(following.boxes[source, CONFIRMED], at, box)
        for number in range(len(box)):
            following.boxes[source, CONFIRMED, at, len(box) + number] = errors[number]


@step
def offer_alone(following: Following, source: int, box: Shape) -> None:
    """The first are held, which are the surest of their labels."""
    if following.offered[source, ALONE] < HELD:
        put(following.boxes[source, ALONE], following.offered[source, ALONE], box)
        following.offered[source, ALONE] += 1


@step
def succeeds(held: Held, following: Following, source: int, box: Shape, row: int) -> bool:
    """Note the held boxes that this one follows on from. Returns whether any was alone."""
    stayed = False
    for kind in range(KINDS):
        for at in range(int(held.habits[source, kind, COUNT])):
            overlap = box.similarity(box.at(held.boxes[source, kind], at))
            stayed |= kind == ALONE and overlap > STAYING_IOU
            if overlap > following.overlap[source, kind, at]:
                following.overlap[source, kind, at], following.row[source, kind, at] = overlap, row
    return stayed


@step
def doubt(held: Held, source: int) -> float:
    """From 0 to 1: of a source's lone box that follows on from none."""
    less = held.habits[source, CONFIRMED, STAYING] - held.habits[source, ALONE, STAYING]
    return float(min(max((less - DOUBT[0]) / (DOUBT[1] - DOUBT[0]), 0.0), 1.0))


@step
def move_on(
    held: Held, following: Following, source: int, shape: Shape, boxes: F64, edges: F64
) -> None:
    """After a source's report: learn from the held boxes, and hold the new ones."""
    for kind in range(KINDS):
        habit, own = held.habits[source, kind], held.boxes[source, kind]
        count = min(following.offered[source, kind], HELD)
        for at in range(max(int(habit[COUNT]), count)):
            if at < habit[COUNT]:
                overlap, following.overlap[source, kind, at] = (
                    following.overlap[source, kind, at],
                    0,
                )
                habit[STAYING] += UPTAKE * ((overlap > STAYING_IOU) - habit[STAYING])
                lasted = -1.0 if overlap > FROZEN_IOU else 1.0 * (overlap > SAME_IOU)
                habit[LASTING] += UPTAKE / 2 * (lasted - habit[LASTING])
                if kind == CONFIRMED and overlap > SAME_IOU:
                    now = shape.at(boxes, following.row[source, kind, at])
                    measure_in_time(shape.at(own, at), now, own[at, len(shape) :], edges[source])
            for column in range(own.shape[1]):
                own[at, column] = following.boxes[source, kind, at, column] if at < count else 0
        habit[COUNT], following.offered[source, kind] = count, 0
