"""From a mask's runs to the polygons around them, and back, without a bitmap."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

import numpy as np

from streamfuse.core import runs
from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import Mask
from streamfuse.core.errors import InputError
from streamfuse.core.runs import APART, COLUMNS, Edges, Size, by_column, first_pixels, ramps, united

# The polygons of one mask, each of shape (corners, 2).
Outline = Sequence[F64]
_LARGEST = float(np.finfo(np.float32).max)


def filled(outlines: Sequence[Outline], size: Size, holes: bool) -> Iterator[Mask | InputError]:
    """For each, the pixels whose centres lie within any of its rings; or why it has no mask.

    With `holes`, a ring within another is one. They are drawn as they are asked for.
    """
    for some in runs.in_groups([sum(map(len, rings)) for rings in outlines]):
        sides = _Sides(outlines[some], size, holes)
        for group in runs.in_groups(sides.runs):
            masks = runs.packed(sides.edges(group), [size] * (group.stop - group.start))
            yield from (sides.faults.get(at, mask) for at, mask in enumerate(masks, group.start))


class _Sides:
    """Those of some outlines. `runs` and `faults` go by outline; one with a fault has no runs."""

    def __init__(self, outlines: Sequence[Outline], size: Size, holes: bool) -> None:
        rings, self._height = [*chain.from_iterable(outlines)], size[0]
        lengths = np.array([*map(len, rings)], np.int64)
        ends = np.concatenate([[0], lengths]).cumsum()
        self._bounds = ends[[0, *accumulate(map(len, outlines))]]
        self._outline = np.arange(len(outlines)).repeat(self._bounds[1:] - self._bounds[:-1])
        # The crossings of each such part pair up among themselves.
        self._part = self._outline if holes else np.arange(len(rings)).repeat(lengths)
        corners = np.concatenate([np.zeros((0, 2)), *rings])
        self.faults: dict[int, InputError] = {}
        if not (finite := abs(corners) <= _LARGEST).all():
            fault = InputError("a mask's polygon has a corner that is not finite")
            self.faults = dict.fromkeys(self._outline[~finite.all(axis=1)].tolist(), fault)
            corners[~finite] = 0
        before, drawn = np.arange(-1, len(corners) - 1), lengths > 0
        before[ends[:-1][drawn]] = ends[1:][drawn] - 1
        self._x, self._y = x, y = np.ascontiguousarray(corners.T)
        self._across, self._down, columns = x[before] - x, y[before] - y, first_pixels(x, size[1])
        self._firsts = np.minimum(columns, columns[before])
        self._counts = abs(columns - columns[before])
        self.runs: list[int] = (runs.sums(self._counts, self._bounds) // 2).tolist()
        for at, count in enumerate(self.runs):
            if count > runs.MOST_RUNS or at in self.faults:
                self.faults.setdefault(at, runs.too_many(count))
                self.runs[at] = self._counts[self._bounds[at] : self._bounds[at + 1]] = 0

    def edges(self, group: slice) -> Edges:
        start, stop = self._bounds[group.start], self._bounds[group.stop]
        counts = self._counts[start:stop]
        columns = ramps(self._firsts[start:stop], counts)
        side = np.arange(start, stop).repeat(counts)
        along = (columns + 0.5 - self._x[side]) / self._across[side]
        rows = first_pixels(self._y[side] + along * self._down[side], self._height)
        crossings = columns * self._height + rows | self._part[side] << APART
        crossings.sort()
        crossings = crossings & (1 << APART) - 1 | self._outline[side] - group.start << APART
        return Edges.of_line(crossings[::2], crossings[1::2], group.stop - group.start)


def traced(masks: Edges, height: int) -> list[list[tuple[F64, bool]]]:
    """By mask, the rings along the sides of its pixels, each with whether it is around a hole."""
    edges = masks.side_by_side(height)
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
    uprights, starts = _in_rings(beside.tolist())
    corners = np.column_stack([uprights, uprights ^ 1]).ravel()
    points = np.column_stack([x & COLUMNS - 1, y]).astype(np.float64).take(corners, axis=0)
    found: list[list[tuple[F64, bool]]] = [[] for _ in masks.bounds[1:]]
    firsts = uprights[starts[:-1]]
    rings = zip(
        (x[firsts] // COLUMNS).tolist(), inside[firsts].tolist(), pairwise(starts), strict=True
    )
    for mask, outer, (start, stop) in rings:
        found[mask].append((points[2 * start : 2 * stop], not outer))
    return found


def _in_rings(beside: list[int]) -> tuple[I64, list[int]]:
    """The corners at which the upright sides begin, ring by ring; and the bounds of the rings."""
    seen, order, bounds = [False] * (len(beside) // 2), [], [0]
    for side, is_seen in enumerate(seen):
        if not is_seen:
            corner = 2 * side
            while not seen[corner >> 1]:
                seen[corner >> 1] = True
                order.append(corner)
                corner = beside[corner ^ 1]
            bounds.append(len(order))
    return np.array(order, np.int64), bounds
