"""Non-maximum suppression, hard and soft."""

import heapq

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.fusion.clusters import DISCARDED, Ranker, lowest_first, new_ranker
from streamfuse.fusion.groups import Groups
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.index import Index, empty_tree, file_box, new_index, overlapping

# Soft-NMS drops a box that has less than this share of its value left.
LEAST_LEFT = 1e-3


@step
def suppress(boxes: F64, value: F64, above: float, index: Index, ranker: Ranker, rows: I64) -> None:
    """Discard each box that overlaps a better one that is kept. `rows` is scratch space."""
    count = 0
    for row in range(len(boxes)):
        rows[count], ranker.costs[count] = row, -value[row]
        count += value[row] != DISCARDED
    lowest_first(ranker, count)
    tree = empty_tree(index, boxes, above, count)
    for at in range(count):
        row = rows[ranker.order[at]]
        box = index.shape.at(boxes, row)
        if overlapping(index, tree, boxes, box, row, len(boxes)):
            value[row] = DISCARDED
        else:
            file_box(index, tree, box, row, row)


@kernel
def nms(groups: Groups, boxes: F64, values: F64, above: float) -> None:
    """`suppress` within each group."""
    size = groups.largest
    index, ranker, rows = new_index(groups.shape, size), new_ranker(size), np.empty(size, np.int64)
    for group in range(groups.frames[-1]):
        start, stop = groups.starts[group], groups.starts[group + 1]
        suppress(boxes[start:stop], values[start:stop], above, index, ranker, rows)


@kernel
def soft_nms(groups: Groups, all_boxes: F64, values: F64, above: float) -> None:
    """Linear Soft-NMS: each better box that overlaps a box takes that share of its value."""
    index = new_index(groups.shape, groups.largest)
    for group in range(groups.frames[-1]):
        start, stop = groups.starts[group], groups.starts[group + 1]
        boxes, value = all_boxes[start:stop], values[start:stop]
        tree = empty_tree(index, boxes, above, len(boxes))
        # A box's decay is worked out only when it comes to the top, which keeps crowds cheap.
        queue = [(-value[row], row) for row in range(stop - start) if value[row] != DISCARDED]
        heapq.heapify(queue)
        while queue:
            queued, row = heapq.heappop(queue)
            box, left = groups.shape.at(boxes, row), 1.0
            for at in range(overlapping(index, tree, boxes, box, row, len(boxes))):
                left *= 1 - index.ious[at]
            if left < LEAST_LEFT:
                value[row] = DISCARDED
            elif left * value[row] < -queued:
                heapq.heappush(queue, (-left * value[row], row))
            else:
                value[row] = -queued
                file_box(index, tree, box, row, row)
