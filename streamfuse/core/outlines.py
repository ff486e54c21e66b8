"""From a mask's runs to the polygons around them, and back, without a bitmap."""

from collections.abc import Sequence

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.runs import Size, by_column, check_runs, first_pixels, ramps, united


def filled(rings: Sequence[F64], size: Size, holes: bool) -> I64:
    """The edges of the pixels whose centres lie within any of the `rings`, each of shape (n, 2).

    With `holes`, a ring within another is one.
    """
    if not rings:
        return np.zeros(0, np.int64)
    (x1, y1), (x2, y2) = np.vstack(rings).T, np.vstack([np.roll(r, 1, axis=0) for r in rings]).T
    one, other = first_pixels(x1, size[1]), first_pixels(x2, size[1])
    counts = abs(one - other)
    check_runs(counts.sum() // 2)
    columns, side = ramps(np.minimum(one, other), counts), np.arange(len(counts)).repeat(counts)
    along = (columns + 0.5 - x1[side]) / (x2 - x1)[side]
    crossings = columns * size[0] + first_pixels(y1[side] + along * (y2 - y1)[side], size[0])
    ring = np.arange(len(rings)).repeat([*map(len, rings)])[side]
    crossings = crossings[np.lexsort([crossings] if holes else [crossings, ring])]
    return united(crossings[::2], crossings[1::2])


def traced(edges: I64, height: int) -> list[tuple[F64, bool]]:
    """The rings along the sides of a mask's pixels, each with whether it is around a hole."""
    edges = united(edges[::2], edges[1::2])
    columns, tops, bottoms = by_column(edges, height)
    # A corner is where a run starts, or ends, in just one of two columns that are side by side.
    lines = height + 1
    marks = np.concatenate([2 * (columns * lines + tops), 2 * (columns * lines + bottoms) + 1])
    x, y = np.divmod(np.setxor1d(marks, marks + 2 * lines, assume_unique=True) >> 1, lines)
    # In this order corners pair up into upright sides, and in the order of rows into level ones.
    by_row, beside = y.argsort(kind="stable"), np.empty(len(y), np.int64)
    beside[by_row[::2]], beside[by_row[1::2]] = by_row[1::2], by_row[::2]
    inside = edges.searchsorted(x * height + y, side="right") % 2
    points, level, rings = np.column_stack([x, y]).astype(np.float64), beside.tolist(), []
    seen = [False] * (len(level) // 2)
    for first in range(0, len(level), 2):
        ring, corner = [], first
        while not seen[corner >> 1]:
            seen[corner >> 1] = True
            ring += [corner, corner ^ 1]
            corner = level[corner ^ 1]
        if ring:
            rings.append((points[ring], not inside[first]))
    return rings
