"""From a mask's runs to the polygons around them, and back, without a bitmap."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

import numpy as np

from streamfuse.core import runs
from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import Mask
from streamfuse.core.errors import InputError
from streamfuse.core.runs import APART, Edges, Size, by_column, first_pixels, ramps, united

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
