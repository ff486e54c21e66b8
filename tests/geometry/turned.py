"""Random turned boxes, and their overlaps by shapely."""

import numpy as np
from shapely import affinity
from shapely.geometry import box

from streamfuse.shapes.catalog import shape_of


def polygon(x, y, width, height, angle):
    upright = box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return affinity.rotate(upright, angle, use_radians=True)


def shapely_iou(a, b):
    if len(a) == 5:
        one, other = polygon(*a), polygon(*b)
        shared = one.intersection(other).area
        return shared / (one.area + other.area - shared)
    one, other = (polygon(*np.take(each, [0, 1, 3, 4, 6])) for each in (a, b))
    height = min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2)
    shared = one.intersection(other).area * max(height, 0)
    return shared / (one.area * a[5] + other.area * b[5] - shared)


def our_iou(a, b):
    rows = np.array([a, b], float)
    shape = shape_of(rows)
    return shape.at(rows, 0).similarity(shape.at(rows, 1))


def random_boxes(random, count, shape, reach=3.0):
    axes = 2 if shape == "oriented" else 3
    centres = random.uniform(-reach, reach, (count, axes)) * [1, 1, 1 / reach][:axes]
    return np.c_[centres, random.uniform(0.5, 5, (count, axes)), random.uniform(-7, 7, count)]


def rewritten(random, boxes):
    """The same boxes in other numbers. A 3D box keeps its heading."""
    turns, boxes = random.integers(-8, 8, len(boxes)), boxes.copy()
    if boxes.shape[1] == 7:
        boxes[:, 6] += 2 * np.pi * turns
    else:
        boxes[:, 4] += np.pi / 2 * turns
        boxes[turns % 2 == 1, 2:4] = boxes[turns % 2 == 1, 3:1:-1]
    return boxes
