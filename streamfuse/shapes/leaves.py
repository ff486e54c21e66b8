"""Sorts boxes into the leaves of the spatial index, so that a leaf's boxes are alike.

As in a k-d tree, the boxes are halved again and again at a median, which no outlier can move.
A poor split costs time, but never a result.
"""

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.jit.kernel import kernel, step, unsigned
from streamfuse.jit.simd import LANES
from streamfuse.shapes.shape import Shape

X, Y, WIDTH, HEIGHT = range(4)
AXES = 4
SAMPLE = 15  # the boxes from which a split is chosen
GOLDEN_RATIO = 0.6180339887498949  # steps of it fall in with no regular layout
# Each side of a split gets at least one box in so many, which bounds the depth.
MOST_UNEVEN = 8
SMALLEST_LEAF = LANES // MOST_UNEVEN
DEEPEST = 256


@kernel
def assign_leaves(shape: Shape, boxes: F64, leaf_of: I64) -> int:
    """Give each row a leaf of at most LANES, and count the leaves. Near leaves get near numbers."""
    keys, rows = np.empty((AXES, len(boxes))), np.empty(len(boxes), np.int64)
    for row in range(len(boxes)):
        x1, y1, x2, y2 = shape.at(boxes, row).envelope()
        keys[X, row], keys[Y, row] = (x1 + x2) / 2, (y1 + y2) / 2
        keys[WIDTH, row], keys[HEIGHT, row], rows[row] = x2 - x1, y2 - y1, row
    sample, sampled = np.empty((AXES, SAMPLE)), np.empty(SAMPLE, np.int64)
    stops = np.empty(DEEPEST, np.int64)  # of the parts that are still to be done, last first
    start = leaves = depth = 0
    stops[0] = len(boxes)
    while depth >= 0:
        part = rows[start : stops[depth]]
        if len(part) > LANES:
            for at in range(SAMPLE):
                sampled[at] = part[int(at * GOLDEN_RATIO % 1 * len(part))]
                for axis in range(AXES):
                    sample[axis, at] = keys[axis, sampled[at]]
            axis, pivot = _best_split(sample, sampled)
            lower, least = _partition(part, keys[axis], pivot), len(part) // MOST_UNEVEN
            depth += 1
            stops[depth] = start + min(max(lower, least), len(part) - least)
        else:
            for row in part:
                leaf_of[row] = leaves
            start, leaves, depth = stops[depth], leaves + 1, depth - 1
    return leaves


@step
def _precedes(key: float, row: int, other_key: float, other_row: int) -> bool:
    """Ties go by row, so that equal boxes are halved too."""
    return (key < other_key) | ((key == other_key) & (row < other_row))


@step
def _median(keys: F64, rows: I64) -> int:
    """Its place in the sample."""
    median = 0
    for at in range(SAMPLE):
        rank = 0
        for other in range(SAMPLE):
            rank += _precedes(keys[other], rows[other], keys[at], rows[at])
        median = at if rank == SAMPLE // 2 else median
    return median


@step
def _best_split(sample: F64, rows: I64) -> tuple[int, int]:
    """The axis, and the row of its median, at which the fewest searches will need both sides."""
    best, pivot, least = X, rows[0], np.inf
    for axis in range(AXES):
        median = _median(sample[axis], rows)
        middle, straddling = sample[axis, median], 0.0
        for at in range(SAMPLE):
            # A box's matches lie within about half its side, and a factor of two in size.
            key = sample[axis, at]
            reach = sample[WIDTH + axis, at] / 2 if axis < WIDTH else min(key, middle)
            straddling += reach / (reach + abs(key - middle))
        if straddling < least:
            best, pivot, least = axis, rows[median], straddling
    return best, pivot


@step
def _partition(rows: I64, keys: F64, pivot: int) -> int:
    """Move the rows that precede `pivot` to the front, and count them."""
    lower, middle = 0, keys[pivot]
    for at in range(len(rows)):
        row, front = rows[at], unsigned(lower)
        rows[at], rows[front] = rows[front], row
        lower += _precedes(keys[unsigned(row)], row, middle, pivot)
    return lower
