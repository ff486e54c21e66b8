"""Masks as runs of pixels, which are counted down each column in turn, and COCO's code for them.

A mask's *edges* are the rising positions at which a run of its pixels starts and ends. The code
is read here, since pycocotools trusts what it reads, and gives no runs without making a bitmap.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import Mask
from streamfuse.core.errors import InputError

Size = tuple[int, int]  # a height and a width

LONGEST_SIDE, MOST_PIXELS = 1 << 15, 1 << 28
# A few bytes can stand for many runs once they are stretched or drawn. No mask gets more.
MOST_RUNS = 1 << 17
# A character is ZERO plus a digit of BITS, the lowest first, plus MORE unless it ends its number.
ZERO, BITS, MORE, SIGN, MOST_DIGITS = 48, 5, 32, 16, 7


def can_hold(size: Size) -> bool:
    return 0 < min(size) <= max(size) <= LONGEST_SIDE and size[0] * size[1] <= MOST_PIXELS


def edges_of(masks: Sequence[Mask]) -> list[I64 | None]:
    """None for a mask that is malformed. Many at once are far quicker than each alone."""
    if not masks:
        return []
    # A character that is none of the code's spoils only its own mask.
    texts = [mask.counts.encode("ascii", "xmlcharrefreplace") or b"!" for mask in masks]
    ends = np.array([*accumulate(map(len, texts))])
    digits = np.frombuffer(b"".join(texts), np.uint8) - np.uint8(ZERO)
    wrong, last = digits >= 2 * MORE, digits < MORE
    wrong[ends - 1] |= ~last[ends - 1]
    last[ends - 1] = True
    [tops] = last.nonzero()
    lengths = np.diff(tops, prepend=-1)
    wrong[tops[lengths > MOST_DIGITS]] = True
    numbers, [longer] = (digits[tops] ^ SIGN).astype(np.int64) - SIGN, (lengths > 1).nonzero()
    for back in range(1, MOST_DIGITS):
        if not len(longer):
            break
        numbers[longer] = numbers[longer] << BITS | digits[tops[longer] - back] & MORE - 1
        longer = longer[lengths[longer] > back + 1]
    spoilt = set(ends.searchsorted(wrong.nonzero()[0], side="right").tolist())
    bounds = pairwise([0, *tops.searchsorted(ends).tolist()])
    return [
        None if at in spoilt else edges_of_counts(_summed(numbers[start:stop]), mask.size)
        for at, (mask, (start, stop)) in enumerate(zip(masks, bounds, strict=True))
    ]


def _summed(numbers: I64) -> I64:
    """From the fourth on, each is how much longer its run is than the last of its kind."""
    for kind in numbers[1::2], numbers[2::2]:
        np.add.accumulate(kind, out=kind)
    return numbers


def edges_of_counts(counts: I64, size: Size) -> I64 | None:
    """`counts` are the lengths of the runs outside and inside, in turn. None unless they add up."""
    pixels, edges = size[0] * size[1], np.add.accumulate(counts)
    # Without its sign, a count below 0 is the greatest.
    sound = can_hold(size) and edges[-1] == pixels and counts.view(np.uint64).max() <= pixels
    return edges[: len(edges) & ~1] if sound else None


def masks_of(edges: Sequence[I64], sizes: Sequence[Size]) -> list[Mask]:
    """The inverse of `edges_of`."""
    if not edges:
        return []
    each = list(map(_differences, edges, sizes))
    numbers = np.concatenate(each)
    # A number's last digit also holds its sign.
    lengths = np.frexp(numbers ^ numbers >> 63)[1] // BITS + 1
    ends = lengths.cumsum()
    digits = (numbers.repeat(lengths) >> BITS * ramps(0, lengths)) & MORE - 1 | MORE
    digits[ends - 1] -= MORE
    text = (digits + ZERO).astype(np.uint8).tobytes().decode()
    bounds = pairwise([0, *ends[[stop - 1 for stop in accumulate(map(len, each))]].tolist()])
    return [Mask(size, text[a:b]) for size, (a, b) in zip(sizes, bounds, strict=True)]


def _differences(edges: I64, size: Size) -> I64:
    pixels = size[0] * size[1]
    counts = np.full(len(edges) + (not len(edges) or edges[-1] < pixels), pixels)
    counts[: len(edges)] = edges
    counts[1:] -= edges[: len(counts) - 1]
    counts[3:] = counts[3:] - counts[1:-2]
    return counts


def ramps(starts: I64 | int, lengths: I64) -> I64:
    """The numbers from each start on, so many of each, all in a row."""
    moves: I64 = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return np.arange(len(moves)) + moves


def check_runs(count: int) -> None:
    if count > MOST_RUNS:
        raise InputError(f"a mask would have {count:,} runs; the most is {MOST_RUNS:,}")


def by_column(edges: I64, height: int) -> tuple[I64, I64, I64]:
    """The runs, cut where they pass into the next column: each one's column, top and bottom."""
    starts, stops = edges[::2], edges[1::2]
    firsts = starts // height
    counts = (stops - 1) // height - firsts + 1
    columns = ramps(firsts, counts)
    tops, bottoms = (each.repeat(counts) - columns * height for each in (starts, stops))
    return columns, np.maximum(tops, 0), np.minimum(bottoms, height)


def united(starts: I64, stops: I64) -> I64:
    """The edges of runs that may be empty, overlap, touch or be out of order."""
    [kept] = (starts < stops).nonzero()
    kept = kept[starts[kept].argsort(kind="stable")]
    starts, stops = starts[kept], np.maximum.accumulate(stops[kept])
    edges, apart = np.empty(2 * len(kept), np.int64), np.ones(2 * len(kept), np.bool_)
    edges[::2], edges[1::2] = starts, stops
    apart[2::2] = apart[1:-1:2] = starts[1:] > stops[:-1]
    return edges[apart]


def first_pixels(places: F64, count: int) -> I64:
    """Of `count` pixels in a line, the first whose centre is at or after each place."""
    return np.minimum(np.maximum(np.ceil(places - 0.5), 0), count).astype(np.int64)


def resampled(edges: I64, height: int, matrix: F64, size: Size) -> I64:
    """In a mask of `size`, through a matrix that only stretches and shifts, without mirroring."""
    (across, _, left), (_, down, top), _ = matrix.tolist()
    columns, *ends = by_column(edges, height)
    firsts = first_pixels(columns * across + left, size[1])
    counts = first_pixels((columns + 1) * across + left, size[1]) - firsts
    check_runs(counts.sum())
    places = ramps(firsts, counts) * size[0]
    return united(*(places + first_pixels(y * down + top, size[0]).repeat(counts) for y in ends))
