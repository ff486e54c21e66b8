"""What the users of the spatial index must give, worked out from every pair of boxes."""

import numpy as np

from streamfuse.fusion.neighbours import NOBODY


def iou(a, b):
    """Of two boxes, or of arrays of them that broadcast."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    one, other = ((box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (a, b))
    return shared / (one + other - shared)


def neighbours(ious, source, above):
    rows, close = np.arange(len(ious)), ious > above
    each = [np.where(close & (source == s), rows, NOBODY).min(axis=1) for s in np.unique(source)]
    found = np.column_stack(each)
    found[rows, source] = rows
    return found


def nms(ious, above):
    """The rows that are kept, of boxes that are surest first."""
    kept = []
    for row in range(len(ious)):
        if not (ious[row, kept] > above).any():
            kept.append(row)
    return kept


def clusters(boxes, source, pull, above):
    """By cluster and source: the member, as `wbf` finds them among boxes that are surest first."""
    members, count = np.full((len(boxes), source.max() + 1), -1), 0
    sums, pulls = np.zeros((len(boxes), 4)), np.zeros((len(boxes), 1))
    for row, box in enumerate(boxes):
        ious = iou(box, sums[:count] / pulls[:count]) * (members[:count, source[row]] < 0)
        best = ious.argmax() if ious.max(initial=0) > above else count
        members[best, source[row]], count = row, max(count, best + 1)
        sums[best] += pull[row] * box
        pulls[best] += pull[row]
    return members[:count]


def matches(ious, least):
    """For each row in turn: the free column that it overlaps most, the last of equals, or -1."""
    free, found = np.ones(ious.shape[1], np.bool_), []
    for row in ious:
        best = len(row) - 1 - (row * free)[::-1].argmax()
        found.append(best if row[best] * free[best] >= least else -1)
        free[best] &= found[-1] < 0
    return found
