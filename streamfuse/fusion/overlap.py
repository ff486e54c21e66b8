"""Finds the boxes that overlap a box, in time that does not grow with the crowd around it.

A crowd is filed by its centres in a grid whose cells are about as large as a box. Fewer boxes are
filed in blocks, each of which a few vector instructions compare with a box.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamfuse.arrays import F32, F64, I64
from streamfuse.fusion.lanes import LANES, lanes_between
from streamfuse.kernel import kernel, step

Box = tuple[float, float, float, float]

# Up to this many boxes, trying them all is quicker than a grid.
FEW = 512
SPARE_PAIRS = 1024
# A search ends at this many matches. No detector piles up more, unless it is broken, and then
# comparing them all would hold up every other stream for seconds.
PILE = 1024
BLOCK_BITS = LANES.bit_length() - 1
ALL_LANES = np.uint64((1 << LANES) - 1)


class Grid(NamedTuple):
    left: float
    top: float
    per_x: float
    per_y: float
    columns: int  # 0 if the boxes are in blocks
    rows: int


class Index(NamedTuple):
    """A linked list of boxes for each cell, or the blocks, and room for the answer to a query."""

    first: I64
    following: I64
    found: I64
    asked: I64
    ious: F64
    edges: F32  # by block, edge and lane


@kernel
def new_index(size: int) -> Index:
    first = np.empty(2 * size + 1, np.int64)
    edges, room = np.empty((FEW // LANES, 4, LANES), np.float32), size + SPARE_PAIRS + 4
    found, asked = np.empty(room, np.int64), np.empty(room, np.int64)
    return Index(first, np.empty(size, np.int64), found, asked, np.empty(room), edges)


@step
def box_at(boxes: F64, row: int) -> Box:
    # Unsigned, or every read would first ask whether the row counts from the end.
    at = np.uint64(row)
    return boxes[at, 0], boxes[at, 1], boxes[at, 2], boxes[at, 3]


@step
def iou(a: Box, b: Box) -> float:
    width = max(min(a[2], b[2]) - max(a[0], b[0]), 0.0)
    shared = width * max(min(a[3], b[3]) - max(a[1], b[1]), 0.0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@step
def _grid_for(boxes: F64) -> Grid:
    """A grid that suits `boxes`, of at most two cells a box."""
    count = len(boxes)
    grid = Grid(0.0, 0.0, 0.0, 0.0, 0, 0)
    if count > FEW:
        left, top, right, bottom = box_at(boxes, 0)
        widths = heights = 0.0
        for row in range(count):
            x1, y1, x2, y2 = box_at(boxes, row)
            left, top, right, bottom = min(left, x1), min(top, y1), max(right, x2), max(bottom, y2)
            widths += x2 - x1
            heights += y2 - y1
        across = min(1.5 * count * (right - left) / widths, 2.0 * count)
        down = min(1.5 * count * (bottom - top) / heights, 2.0 * count)
        shrink = min(1.0, np.sqrt(2 * count / (across * down)))
        columns = max(1, int(across * shrink))
        rows = max(1, min(int(down * shrink), 2 * count // columns))
        grid = Grid(left, top, columns / (right - left), rows / (bottom - top), columns, rows)
    return grid


@step
def empty_grid(index: Index, boxes: F64) -> Grid:
    """Empty the index, for items that are rows of `boxes` or lie among them."""
    grid = _grid_for(boxes)
    for cell in range(grid.columns * grid.rows):
        index.first[cell] = -1
    for block in range(0 if grid.columns else (len(boxes) + LANES - 1) // LANES):
        for lane in range(LANES):
            index.edges[block, 0, lane] = np.nan
    return grid


@step
def _place(grid: Grid, x: float, y: float) -> tuple[int, int]:
    column = min(max((x - grid.left) * grid.per_x, 0.0), grid.columns - 1.0)
    return int(column), int(min(max((y - grid.top) * grid.per_y, 0.0), grid.rows - 1.0))


@step
def _cell_of(grid: Grid, box: Box) -> int:
    column, row = _place(grid, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
    return row * grid.columns + column


@step
def file_box(index: Index, grid: Grid, box: Box, item: int) -> None:
    if grid.columns:
        cell = _cell_of(grid, box)
        index.following[item] = index.first[cell]
        index.first[cell] = item
    else:
        edges, block, lane = index.edges, item >> BLOCK_BITS, item & (LANES - 1)
        edges[block, 0, lane], edges[block, 1, lane] = box[0], box[1]
        edges[block, 2, lane], edges[block, 3, lane] = box[2], box[3]


@step
def unfile_box(index: Index, grid: Grid, box: Box, item: int) -> None:
    """Call before a filed box moves, and then file it again."""
    if grid.columns:
        cell = _cell_of(grid, box)
        before = index.first[cell]
        if before == item:
            index.first[cell] = index.following[item]
        else:
            while index.following[before] != item:
                before = index.following[before]
            index.following[before] = index.following[item]


@step
def _in_cells(
    index: Index, grid: Grid, boxes: F64, box: Box, above: float, below: int, count: int
) -> int:
    # At that IoU, centres are at most this many of the box's own sides apart.
    reach = (1 - above) * max(1.0, 0.5 / max(above, 1e-100)) + 1e-6
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    reach_x, reach_y = reach * (box[2] - box[0]), reach * (box[3] - box[1])
    left, top = _place(grid, x - reach_x, y - reach_y)
    right, bottom = _place(grid, x + reach_x, y + reach_y)
    matches = 0
    for row in range(top, bottom + 1):
        for cell in range(row * grid.columns + left, row * grid.columns + right + 1):
            item = index.first[cell]
            while item >= 0 and matches < PILE:
                index.found[count] = item
                count += item < below
                matches += iou(box, box_at(boxes, item)) > above
                item = index.following[item]
    return count


@step
def _in_blocks(index: Index, box: Box, above: float, below: int, count: int) -> int:
    # At that IoU, an edge lies at most this many of the box's own sides within its, or beyond.
    within, beyond = 1 - above + 1e-6, 1 / max(above, 1e-100) - 1 + 1e-6
    width, height, edges = box[2] - box[0], box[3] - box[1], index.edges
    out_x, out_y, in_x, in_y = beyond * width, beyond * height, within * width, within * height
    for block in range((below + LANES - 1) >> BLOCK_BITS):
        # Rounding keeps the order of numbers, so float32 lets every true match through.
        at = 4 * LANES * block
        near = lanes_between(edges, at, box[0] - out_x, box[0] + in_x)
        near &= lanes_between(edges, at + LANES, box[1] - out_y, box[1] + in_y)
        near &= lanes_between(edges, at + 2 * LANES, box[2] - in_x, box[2] + out_x)
        near &= lanes_between(edges, at + 3 * LANES, box[3] - in_y, box[3] + out_y)
        near &= ALL_LANES >> np.uint64(max(LANES * (block + 1) - below, 0))
        while True:
            # Taking a few at a time, needed or not, spares the processor its wrong guesses.
            for _ in range(3):
                index.found[np.uint64(count)] = LANES * block + np.int64(trailing_zeros(near))
                count += near != 0
                near &= near - np.uint64(1)
            if not near:
                break
    return count


@step
def _near(
    index: Index, grid: Grid, boxes: F64, box: Box, above: float, below: int, count: int
) -> int:
    """Add the filed rows `below` that may have an IoU `above` to the `count` found so far."""
    if grid.columns:
        return _in_cells(index, grid, boxes, box, above, below, count)
    return _in_blocks(index, box, above, below, count)


@step
def overlapping(index: Index, grid: Grid, boxes: F64, box: Box, above: float, below: int) -> int:
    """Count the filed `boxes`, of rows `below`, whose IoU with `box` is `above`.

    The index then lists them, in no set order.
    """
    count = 0
    for at in range(_near(index, grid, boxes, box, above, below, 0)):
        item = index.found[at]
        overlap = iou(box, box_at(boxes, item))
        index.found[count], index.ious[count] = item, overlap
        count += overlap > above
    return count


@step
def file_all(index: Index, boxes: F64) -> Grid:
    grid = empty_grid(index, boxes)
    for row in range(len(boxes)):
        file_box(index, grid, box_at(boxes, row), row)
    return grid


@step
def overlapping_pairs(
    index: Index, grid: Grid, filed: F64, asking: F64, row: int, above: float, same: bool
) -> tuple[int, int]:
    """As `overlapping` for the rows of `asking` from `row` on, but much quicker than one by one.

    If they are the `same` boxes, each pair comes once. Returns the row to go on from, since the
    index has only so much room, and the number of pairs, which are in the order of `asked`.
    """
    near = count = 0
    while row < len(asking) and near < SPARE_PAIRS:
        before = near
        below = row if same else len(filed)
        near = _near(index, grid, filed, box_at(asking, row), above, below, near)
        for at in range(4):
            index.asked[np.uint64(before + at)] = row
        for at in range(before + 4, near):
            index.asked[at] = row
        row += 1
    for at in range(near):
        item, asker = index.found[at], index.asked[at]
        overlap = iou(box_at(asking, asker), box_at(filed, item))
        index.found[count], index.asked[count], index.ious[count] = item, asker, overlap
        count += overlap > above
    return row, count
