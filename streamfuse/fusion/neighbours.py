"""Which boxes of the other sources overlap each box."""

import numpy as np

from streamfuse.arrays import I32
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.overlap import box_at, cell_of, cells_near, grid_for, iou
from streamfuse.kernel import kernel

NOBODY = np.iinfo(np.int32).max


@kernel
def neighbours(groups: Groups, above: float) -> I32:
    """By row and source: its surest box with an IoU `above`, as a row of the group, or NOBODY.

    For a row's own source that is the row itself.
    """
    size, sources = groups.largest, groups.heard.shape[1]
    out = np.empty((len(groups.source), sources), np.int32)
    starts, cells = np.empty(2 * size + 2, np.int64), np.empty(size, np.int64)
    filed = np.empty(size, np.int64)
    for group in range(groups.frames[-1]):
        start, stop = groups.starts[group], groups.starts[group + 1]
        boxes, source, found = groups.boxes[start:stop], groups.source[start:stop], out[start:stop]
        # These boxes never move, so they are sorted by cell, and a run of cells is one range.
        grid = grid_for(boxes)
        for cell in range(grid.columns * grid.rows + 1):
            starts[cell] = 0
        for row in range(stop - start):
            cells[row] = cell_of(grid, box_at(boxes, row))
            starts[cells[row]] += 1
            for other in range(sources):
                found[row, other] = NOBODY
        for cell in range(grid.columns * grid.rows):
            starts[cell + 1] += starts[cell]
        for row in range(stop - start):
            starts[cells[row]] -= 1
            filed[starts[cells[row]]] = row
        for at in range(stop - start):
            a = filed[at]
            box = box_at(boxes, a)
            left, top, right, bottom = cells_near(grid, box, above)
            for line in range(top * grid.columns, (bottom + 1) * grid.columns, grid.columns):
                # Each pair is met once, from the box that is filed first.
                for later in range(max(starts[line + left], at + 1), starts[line + right + 1]):
                    b = filed[later]
                    apart = NOBODY * (iou(box, box_at(boxes, b)) <= above)
                    # Rows are surest first, so a source's lowest row is its best box.
                    found[a, source[b]] = min(found[a, source[b]], b | apart)
                    found[b, source[a]] = min(found[b, source[a]], a | apart)
            found[a, source[a]] = a
    return out
