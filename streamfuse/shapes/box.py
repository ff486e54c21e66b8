"""A box as its left, top, right and bottom edges, and how much two boxes overlap."""

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step

Box = tuple[float, float, float, float]


@step
def box_at(boxes: F64, row: int) -> Box:
    # Unsigned, or every read would first ask whether the row counts from the end.
    at = np.uint64(row)
    return boxes[at, 0], boxes[at, 1], boxes[at, 2], boxes[at, 3]


@step
def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


@step
def intersection(a: Box, b: Box) -> float:
    """The area that they share. No constant appears, so edges in float32 stay in float32."""
    left, top = max(a[0], b[0]), max(a[1], b[1])
    return (max(min(a[2], b[2]), left) - left) * (max(min(a[3], b[3]), top) - top)


@step
def iou(a: Box, b: Box) -> float:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared)
