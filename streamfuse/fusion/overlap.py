"""Finds the boxes that overlap a box, in time that does not grow with the crowd around it.

Boxes are filed by their centres in a grid whose cells are about as large as a box.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.arrays import F64, I64
from streamfuse.kernel import kernel, step

Box = tuple[float, float, float, float]

# Up to this many boxes, trying them all is quicker than a grid.
FEW = 12


class Grid(NamedTuple):
    left: float
    top: float
    per_x: float
    per_y: float
    columns: int
    rows: int


class Index(NamedTuple):
    """A linked list of boxes for each cell, and room for the answer to a query."""

    first: I64
    following: I64
    found: I64
    ious: F64


@kernel
def new_index(size: int) -> Index:
    first = np.empty(2 * size + 1, np.int64)
    return Index(first, np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size))


@step
def box_at(boxes: F64, row: int) -> Box:
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@step
def iou(a: Box, b: Box) -> float:
    width = max(min(a[2], b[2]) - max(a[0], b[0]), 0.0)
    shared = width * max(min(a[3], b[3]) - max(a[1], b[1]), 0.0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


@step
def grid_for(boxes: F64) -> Grid:
    """A grid that suits `boxes`, of at most two cells a box."""
    count = len(boxes)
    grid = Grid(0.0, 0.0, 0.0, 0.0, 1, 1)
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
def empty_grid(first: I64, boxes: F64) -> Grid:
    grid = grid_for(boxes)
    for cell in range(grid.columns * grid.rows):
        first[cell] = -1
    return grid


@step
def _place(grid: Grid, x: float, y: float) -> tuple[int, int]:
    column = min(max((x - grid.left) * grid.per_x, 0.0), grid.columns - 1.0)
    return int(column), int(min(max((y - grid.top) * grid.per_y, 0.0), grid.rows - 1.0))


@step
def cell_of(grid: Grid, box: Box) -> int:
    column, row = _place(grid, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
    return row * grid.columns + column


@step
def file_box(index: Index, cell: int, item: int) -> None:
    index.following[item] = index.first[cell]
    index.first[cell] = item


@step
def unfile_box(first: I64, following: I64, cell: int, item: int) -> None:
    if first[cell] == item:
        first[cell] = following[item]
        return
    before = first[cell]
    while following[before] != item:
        before = following[before]
    following[before] = following[item]


@step
def cells_near(grid: Grid, box: Box, above: float) -> tuple[int, int, int, int]:
    """The left, top, right and bottom cells that can hold a box with an IoU `above`."""
    # At that IoU, centres are at most this many of the box's own sides apart.
    reach = (1 - above) * max(1.0, 0.5 / max(above, 1e-100)) + 1e-6
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    reach_x, reach_y = reach * (box[2] - box[0]), reach * (box[3] - box[1])
    left, top = _place(grid, x - reach_x, y - reach_y)
    right, bottom = _place(grid, x + reach_x, y + reach_y)
    return left, top, right, bottom


@step
def overlapping(index: Index, grid: Grid, boxes: F64, box: Box, above: float) -> int:
    """Count the filed `boxes` whose IoU with `box` is `above`; list them, in no set order."""
    left, top, right, bottom = cells_near(grid, box, above)
    count = 0
    for row in range(top, bottom + 1):
        for cell in range(row * grid.columns + left, row * grid.columns + right + 1):
            item = index.first[cell]
            while item >= 0:
                overlap = iou(box, box_at(boxes, item))
                index.found[count] = item
                index.ious[count] = overlap
                count += overlap > above
                item = index.following[item]
    return count
