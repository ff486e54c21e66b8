"""Masks as runs of pixels, which are counted down each column in turn, and COCO's code for them.

A mask's *edges* are the rising positions at which a run of its pixels starts and ends. The code
is read here, since pycocotools trusts what it reads, and gives no runs without making a bitmap.
A call of numpy costs as much as the runs of a whole mask, so each works on many masks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.details import Mask
from streamfuse.core.errors import InputError

Size = tuple[int, int]  # a height and a width

LONGEST_SIDE, MOST_PIXELS = 1 << 15, 1 << 28
# A few bytes can stand for many runs once they are stretched or drawn. No mask gets more.
MOST_RUNS = 1 << 17
# A character is ZERO plus a digit of BITS, the lowest first, plus MORE unless it ends its number.
ZERO, BITS, MORE, SIGN, MOST_DIGITS = 48, 5, 32, 16, 7
# The masks of a group lie 1 << APART pixels apart on one line, where no run can join two of them.
APART = 29
# Or they stand side by side, with so many columns for each.
COLUMNS = 2 * LONGEST_SIDE
# Work on about so many runs at a time stays in the processor's cache.
GROUP_RUNS = 1 << 15
# Two numbers before each mask's own, in which the running sums start afresh.
_GAP = "00"


@dataclass(slots=True)
class Edges:
    """Those of several masks in a row. `bounds` has where each one's start, and the last's end."""

    flat: I64
    bounds: I64

    @classmethod
    def of(cls, each: Sequence[I64]) -> "Edges":
        return cls(np.concatenate(each), np.array([0, *accumulate(map(len, each))]))

    @classmethod
    def of_line(cls, starts: I64, stops: I64, count: int) -> "Edges":
        """From the runs of `count` masks that lie APART, in any state that `united` takes."""
        line = united(starts, stops)
        return cls(line & (1 << APART) - 1, line.searchsorted(np.arange(count + 1) << APART))

    def side_by_side(self, height: int) -> I64:
        """Masks of one height as one wide mask, in which each has COLUMNS."""
        lefts = np.arange(len(self.bounds) - 1) * (COLUMNS * height)
        return self.flat + lefts.repeat(self.bounds[1:] - self.bounds[:-1])

    def __iter__(self) -> Iterator[I64]:
        return (self.flat[start:stop] for start, stop in pairwise(self.bounds.tolist()))


def can_hold(size: Size) -> bool:
    return 0 < min(size) <= max(size) <= LONGEST_SIDE and size[0] * size[1] <= MOST_PIXELS


@lru_cache(maxsize=256)
def _pixels(height: int, width: int) -> int:
    """No counts add up to that of a size that no mask can have."""
    return height * width if can_hold((height, width)) else -1


def in_groups(runs: Sequence[float]) -> Iterator[slice]:
    """Cuts a list of masks that have about so many `runs` each."""
    start, total = 0, 0.0
    for stop, its in enumerate(runs, 1):
        if (total := total + its) >= GROUP_RUNS or stop == len(runs):
            yield slice(start, stop)
            start, total = stop, 0


def are_sound(masks: Sequence[Mask]) -> list[bool]:
    groups = in_groups([len(mask.counts) // 2 for mask in masks])
    return [sound for group in groups for sound in _counts(masks[group])[-1].tolist()]


def edges_of(masks: Sequence[Mask]) -> list[I64 | None]:
    """None for a mask that is malformed."""
    if not masks:
        return []
    edges, starts, stops = unpacked(masks)
    spans = zip(starts.tolist(), stops.tolist(), strict=True)
    return [edges[start:stop] if start <= stop else None for start, stop in spans]


def unpacked(masks: Sequence[Mask]) -> tuple[I64, I64, I64]:
    """Edges, and where each mask's start and stop among them: at -1, if it is malformed."""
    counts, gaps, totals, sound = _counts(masks)
    counts[gaps[1:-1]] = -totals[:-1]
    starts = gaps[:-1] + len(_GAP)
    stops = np.where(sound, starts + (gaps[1:] - starts & ~1), -1)
    return np.add.accumulate(counts, out=counts), starts, stops


def _counts(masks: Sequence[Mask]) -> tuple[I64, I64, I64, Bools]:
    """The lengths of their runs, each mask's after a _GAP; the places of those, and of the end;
    each mask's total; and whether it is sound.
    """
    counts, gaps, spoilt = _numbers([mask.counts for mask in masks])
    starts = gaps[:-1]
    firsts, counts[starts + len(_GAP)] = counts[starts + len(_GAP)], 0
    # From the fourth on, each number is how much longer its run is than the last of its kind.
    for kind, places in (counts[::2], starts + 1 >> 1), (counts[1::2], starts >> 1):
        kind[places[1:]] = -np.add.reduceat(kind, places)[:-1]
        np.add.accumulate(kind, out=kind)
    counts[starts + len(_GAP)] = firsts
    totals = np.add.reduceat(counts, starts)
    # Without its sign, a count below 0 is the greatest.
    sound = np.bitwise_or.reduceat(counts.view(np.uint64), starts) < 2 * MOST_PIXELS
    sound &= totals == [_pixels(*mask.size) for mask in masks]
    sound[spoilt] = False
    return counts, gaps, totals, sound


def _numbers(texts: list[str]) -> tuple[I64, I64, I64]:
    """The numbers, and their gaps as in `_counts`; and the texts that are not of the code."""
    # A text must end its last number, or that would run on into the next.
    texts = [text if "0" <= text[-1:] < "P" and text.isascii() else "0" for text in texts]
    gaps = np.array([0, *accumulate([len(text) + len(_GAP) for text in texts])])
    digits = np.frombuffer(_GAP.join(["", *texts]).encode(), np.uint8) - np.uint8(ZERO)
    last = digits < MORE
    numbers = ((digits[last] ^ SIGN).view(np.int8) - SIGN).astype(np.int64)
    # Most numbers have one digit. Each further one also moves the top digit up a place.
    [lower] = (~last).nonzero()
    owners, digits = lower - (order := np.arange(len(lower))), digits[lower] - np.uint8(MORE)
    places = order - owners.searchsorted(owners)
    np.add.at(numbers, owners, digits + (MORE - 1) * numbers[owners] << BITS * places)
    wrong = lower[(digits >= MORE) | (places >= MOST_DIGITS - 1)]
    return numbers, gaps - lower.searchsorted(gaps), gaps.searchsorted(wrong) - 1


def edges_of_counts(counts: I64, size: Size) -> I64 | None:
    """`counts` are the lengths of the runs outside and inside, in turn. None unless they add up."""
    pixels, edges = size[0] * size[1], np.add.accumulate(counts)
    # Without its sign, a count below 0 is the greatest.
    sound = can_hold(size) and edges[-1] == pixels and counts.view(np.uint64).max() <= pixels
    return edges[: len(edges) & ~1] if sound else None


def masks_of(edges: Sequence[I64], sizes: Sequence[Size]) -> list[Mask]:
    """The inverse of `edges_of`."""
    return packed(Edges.of(edges), sizes) if edges else []


def packed(edges: Edges, sizes: Sequence[Size]) -> list[Mask]:
    places = _inserted(edges.flat, edges.bounds[1:], [height * width for height, width in sizes])
    bounds = edges.bounds + np.arange(len(edges.bounds))
    counts, firsts = np.empty_like(places), bounds[:-1]
    counts[1:], counts[firsts] = places[1:] - places[:-1], places[firsts]
    # The last run is outside the mask, and is left out if it is empty.
    stops = bounds[1:] - (counts[bounds[1:] - 1] == 0)
    heads = np.minimum(firsts[:, None] + (0, 1, 2), len(counts) - 1)
    numbers = np.empty_like(counts)
    numbers[2:], numbers[heads] = counts[2:] - counts[:-2], counts[heads]
    text, owners = _text(numbers)
    spans = ((each + owners.searchsorted(each)).tolist() for each in (firsts, stops))
    return [Mask(size, text[start:stop]) for size, start, stop in zip(sizes, *spans, strict=True)]


def _text(numbers: I64) -> tuple[str, I64]:
    """Also, for each digit that does not end a number, which number it is of."""
    [longer] = ((numbers + SIGN).view(np.uint64) >= MORE).nonzero()
    # A number's last digit also holds its sign.
    long, tops = numbers[longer], numbers.astype(np.uint8)
    further = np.frexp(long ^ long >> 63)[1] // BITS
    tops[longer], owners = long >> BITS * further, longer.repeat(further)
    lower = long.repeat(further) >> BITS * ramps(0, further) & MORE - 1 | MORE
    return (_inserted(tops & MORE - 1, owners, lower) + ZERO).tobytes().decode(), owners


def _inserted(values: NDArray[Any], before: I64, new: Any) -> NDArray[Any]:
    """As `np.insert`, which is slow to find that the places do not fall."""
    places, count = before + np.arange(len(before)), len(values) + len(before)
    out, old = np.empty(count, values.dtype), np.ones(count, np.bool_)
    out[places], old[places] = new, False
    out[old] = values
    return out


def ramps(starts: I64 | int, lengths: I64) -> I64:
    """The numbers from each start on, so many of each, all in a row."""
    moves: I64 = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return np.arange(len(moves)) + moves


def too_many(runs: int) -> InputError:
    return InputError(f"a mask would have {runs:,} runs; the most is {MOST_RUNS:,}")


def sums(values: I64 | Bools, bounds: I64) -> I64:
    """Of those between each two bounds."""
    running = np.zeros(len(values) + 1, np.int64)
    values.cumsum(out=running[1:])
    return running[bounds[1:]] - running[bounds[:-1]]


def by_column(edges: I64, height: int) -> tuple[I64, I64, I64]:
    """The runs, cut where they pass into the next column: each one's column, top and bottom."""
    starts, stops = edges[::2], edges[1::2]
    firsts = starts // height
    counts = (stops - 1) // height - firsts + 1
    columns = ramps(firsts, counts)
    tops, bottoms = (each.repeat(counts) - columns * height for each in (starts, stops))
    return columns, np.maximum(tops, 0), np.minimum(bottoms, height)


def most_runs(edges: I64, height: int, across: float = 1) -> float:
    """A bound on a mask's runs, once they are cut `by_column` and stretched `across`."""
    columns = (edges.item(-1) - edges.item(0)) // height + 1 if len(edges) else 0
    return (len(edges) // 2 + columns) * (across + 1)


def united(starts: I64, stops: I64) -> I64:
    """The edges of runs that may be empty, overlap, touch or be out of order."""
    [kept] = (starts < stops).nonzero()
    kept = kept[starts[kept].argsort(kind="stable")]
    starts, stops = starts[kept], np.maximum.accumulate(stops[kept])
    edges, apart = np.empty(2 * len(kept), np.int64), np.ones(2 * len(kept), np.bool_)
    edges[::2], edges[1::2] = starts, stops
    apart[2::2] = apart[1:-1:2] = starts[1:] > stops[:-1]
    return edges[apart]


def first_pixels(places: F64, count: int | I64) -> I64:
    """Of `count` pixels in a line, the first whose centre is at or after each place."""
    return np.minimum(np.maximum(np.ceil(places - 0.5), 0), count).astype(np.int64)


def resampled(edges: Edges, height: int, stretches: F64, size: Size) -> tuple[Edges, I64]:
    """Masks of one `height` in masks of one `size`, and the runs that each would take.

    A row of `stretches` scales a mask's x and y by more than 0, and then shifts them. One that
    would take more than MOST_RUNS is left empty.
    """
    count, (columns, *ends) = len(stretches), by_column(edges.side_by_side(height), height)
    bounds = columns.searchsorted(np.arange(count + 1) * COLUMNS)
    lengths = bounds[1:] - bounds[:-1]
    columns &= COLUMNS - 1
    across, down, left, top = stretches.T.repeat(lengths, axis=1)
    firsts = first_pixels(columns * across + left, size[1])
    counts = first_pixels((columns + 1) * across + left, size[1]) - firsts
    if (runs := sums(counts, bounds)).max() > MOST_RUNS:
        counts *= (runs <= MOST_RUNS).repeat(lengths)
    places, line = ramps(firsts, counts) * size[0], (np.arange(count) << APART).repeat(lengths)
    starts, stops = (
        places + (first_pixels(y * down + top, size[0]) + line).repeat(counts) for y in ends
    )
    return Edges.of_line(starts, stops, count), runs
