"""Masks from and to their other forms: bitmaps, polygons and COCO's `segmentation`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, index
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamfuse.core import runs
from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.details import Mask
from streamfuse.core.errors import InputError
from streamfuse.core.outlines import Outline, filled, traced

# Asking for a dict first is several times quicker.
_MAPPINGS = dict, Mapping


class _Unpacked(msgspec.Struct, gc=False):
    """A mask that waits to be packed with others."""

    edges: I64
    size: runs.Size


def checked_mask(segmentation: Any, *, width: int | None = None, height: int | None = None) -> Mask:
    """From run lengths, compressed or not, from a bitmap, or from polygons in an image's pixels."""
    return raised(next(masks_or_faults([segmentation], width, height)))


def checked_masks(
    segmentations: Iterable[Any], *, width: int | None = None, height: int | None = None
) -> list[Mask | None]:
    """As `checked_mask`, and quicker for many. None, or a list of no polygons, is no mask."""
    given = [None if isinstance(each, list) and not each else each for each in segmentations]
    found = masks_or_faults([each for each in given if each is not None], width, height)
    return [None if each is None else raised(next(found)) for each in given]


def raised(found: Mask | InputError) -> Mask:
    if isinstance(found, InputError):
        raise found
    return found


def masks_or_faults(
    segmentations: Iterable[Any], width: int | None, height: int | None
) -> Iterator[Mask | InputError]:
    """What `checked_mask` returns or raises for each. Polygons are drawn as they are asked for."""
    parsed: list[Mask | _Unpacked | list[F64] | InputError] = []
    for each in segmentations:
        try:
            parsed.append(_parsed(each, width, height))
        except InputError as error:
            parsed.append(error)
    sound = iter(runs.are_sound([each for each in parsed if type(each) is Mask]))
    outlines = drawn([each for each in parsed if type(each) is list], (height, width))
    packed = _packed([each for each in parsed if type(each) is _Unpacked])
    for each in parsed:
        if isinstance(each, Mask):
            yield each if next(sound) else _malformed(each.size)
        elif isinstance(each, InputError):
            yield each
        else:
            yield next(outlines if isinstance(each, list) else packed)


def _packed(masks: list[_Unpacked]) -> Iterator[Mask]:
    for group in runs.in_groups([len(mask.edges) // 2 for mask in masks]):
        yield from runs.masks_of([m.edges for m in masks[group]], [m.size for m in masks[group]])


def _parsed(given: Any, width: int | None, height: int | None) -> Mask | _Unpacked | list[F64]:
    if isinstance(given, (list, tuple)):
        if not (width and height):
            raise InputError("a mask of polygons needs the width and height of its image")
        return [*map(_ring, given)]
    if isinstance(given, _MAPPINGS):
        return _of_run_lengths(given.get("size"), given.get("counts"))
    if isinstance(given, Mask):
        return _of_run_lengths(given.size, given.counts)
    if isinstance(given, np.ndarray):
        return _of_bitmap(given)
    raise InputError(f"a mask is a {type(given).__name__}, not run lengths or polygons")


def _of_run_lengths(size: Any, counts: Any) -> Mask | _Unpacked:
    size = _checked_size(size)
    if isinstance(counts, (str, bytes)):
        return Mask(size, counts if isinstance(counts, str) else counts.decode("latin-1"))
    try:
        edges = runs.edges_of_counts(np.array([*map(index, counts)] or [0], np.int64), size)
    except (TypeError, OverflowError):
        edges = None
    if edges is None:
        raise _malformed(size)
    return _Unpacked(runs.united(edges[::2], edges[1::2]), size)


def mask_of_polygons(polygons: Sequence[ArrayLike], *, width: int, height: int) -> Mask:
    """The pixels whose centres lie in any polygon. Each is x, y, x, y and so on, or in pairs."""
    return raised(next(drawn([[*map(_ring, polygons)]], (height, width))))


def drawn(outlines: Sequence[Outline], size: Any) -> Iterator[Mask | InputError]:
    """What `mask_of_polygons` returns or raises for each, as they are asked for."""
    try:
        return filled(outlines, _checked_size(size), holes=False) if outlines else iter(())
    except InputError as error:
        return iter([error] * len(outlines))


def _ring(polygon: ArrayLike) -> F64:
    try:
        given = np.asarray(polygon, np.float64)
        ring = given.reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise InputError("a mask's polygons must each be a list of x, y, x, y and so on") from None
    if given.ndim > 1 and given.shape[-1] != 2:
        raise InputError(f"a mask's polygon has shape {given.shape}; give an x and a y a corner")
    return ring


def polygons_of_mask(mask: Mask) -> list[list[float]]:
    """Each part's outline as x, y, x, y and so on, in the mask's pixels. Holes are left out."""
    return [ring.ravel().tolist() for ring in next(outlines_of([mask]))]


def outlines_of(masks: Iterable[Mask]) -> Iterator[list[F64]]:
    """As `polygons_of_mask` for each, with arrays of shape (corners, 2)."""
    for size, alike in groupby(masks, attrgetter("size")):
        for edges, sound in _in_groups([*alike]):
            if not all(sound):
                raise _malformed(_checked_size(size))
            for rings in traced(edges, size[0]):
                yield [ring for ring, hole in rings if not hole]


def mask_of_bitmap(bitmap: ArrayLike) -> Mask:
    """From shape (height, width). Of fractions, those above a half are inside."""
    return next(_packed([_of_bitmap(bitmap)]))


def _of_bitmap(bitmap: ArrayLike) -> _Unpacked:
    pixels = np.asarray(bitmap)
    if pixels.ndim != 2 or pixels.dtype.kind not in "buif":
        raise InputError(f"a mask is {pixels.dtype} of shape {pixels.shape}, not a bitmap")
    size, inside = _checked_size(pixels.shape), pixels if pixels.dtype == bool else pixels > 0.5
    # Reading down the columns is slow, so those before and after the object are left out.
    used = np.flatnonzero(inside.any(axis=0))
    first, stop = (used.item(0), used.item(-1) + 1) if len(used) else (0, 0)
    line = np.zeros((stop - first) * size[0] + 2, np.bool_)
    line[1:-1].reshape(-1, size[0])[:] = inside[:, first:stop].T
    return _Unpacked((line[1:] != line[:-1]).nonzero()[0] + first * size[0], size)


def bitmap_of_mask(mask: Mask) -> Bools:
    """Shape (height, width)."""
    counts = np.diff(_edges(mask), prepend=0, append=mask.size[0] * mask.size[1])
    return np.resize([False, True], len(counts)).repeat(counts).reshape(mask.size, order="F")


def warped(mask: Mask, matrix: F64, size: runs.Size) -> Mask:
    """`matrix` is a homography from the mask's pixels to those of a new one of `size`."""
    return raised(all_warped([mask], matrix, size)[0])


def all_warped(masks: Sequence[Mask], matrix: F64, size: runs.Size) -> list[Mask | InputError]:
    """What `warped` returns or raises for each. They are of one size."""
    try:
        size, own = _checked_size(size), _checked_size(masks[0].size)
    except InputError as error:
        return [error] * len(masks)
    if not np.isfinite(matrix).all():
        return [InputError("a mask is moved to no finite place")] * len(masks)
    warp, across = (_stretched, matrix.item(0)) if only_stretches(matrix) else (_redrawn, 1)
    found: list[Mask | InputError] = []
    for edges, sound in _in_groups(masks, across):
        moved = zip(warp(edges, own[0], matrix, size), sound, strict=True)
        found += [mask if is_sound else _malformed(own) for mask, is_sound in moved]
    return found


def _stretched(
    edges: runs.Edges, height: int, matrix: F64, size: runs.Size
) -> Iterator[Mask | InputError]:
    count = len(edges.bounds) - 1
    stretches = np.tile(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], (count, 1))
    moved, counts = runs.resampled(edges, height, stretches, size)
    for mask, its in zip(runs.packed(moved, [size] * count), counts.tolist(), strict=True):
        yield runs.too_many(its) if its > runs.MOST_RUNS else mask


def _redrawn(
    edges: runs.Edges, height: int, matrix: F64, size: runs.Size
) -> Iterator[Mask | InputError]:
    outlines, in_sight = [], []
    for found in traced(edges, height):
        rings = [ring @ matrix[:, :2].T + matrix[:, 2] for ring, _ in found]
        depths = np.concatenate([np.zeros(0), *(ring[:, 2] for ring in rings)])
        in_sight.append((depths > 0).all() or (depths < 0).all())
        outlines.append([ring[:, :2] / ring[:, 2:] for ring in rings if in_sight[-1]])
    for mask, seen in zip(filled(outlines, size, holes=True), in_sight, strict=True):
        yield mask if seen else InputError("a mask reaches over the horizon")


def _in_groups(masks: Sequence[Mask], across: float = 1) -> Iterator[tuple[runs.Edges, list[bool]]]:
    """Masks of one size, a few at a time, and which are sound. The others are empty."""
    height, nothing = masks[0].size[0], np.zeros(0, np.int64)
    for some in runs.in_groups([len(mask.counts) // 2 for mask in masks]):
        given = runs.edges_of(masks[some])
        each = [nothing if edges is None else edges for edges in given]
        for group in runs.in_groups([runs.most_runs(edges, height, across) for edges in each]):
            yield runs.Edges.of(each[group]), [edges is not None for edges in given[group]]


def only_stretches(matrix: F64) -> bool:
    """Or shifts: whether it keeps columns upright, and in their order."""
    (across, slant, _), (tilt, down, _), depth = matrix.tolist()
    return bool(across > 0 < down and slant == tilt == 0 and depth == [0, 0, 1])


def _checked_size(size: Any) -> runs.Size:
    try:
        height, width = size
        height, width = index(height), index(width)
    except (TypeError, ValueError):
        raise InputError("a mask's size must be its height and width, in whole numbers") from None
    return _held_size(height, width)


@lru_cache(maxsize=256)
def _held_size(height: int, width: int) -> runs.Size:
    if not runs.can_hold((height, width)):
        most = f"from 1 to {runs.LONGEST_SIDE:,} a side, and {runs.MOST_PIXELS:,} in all"
        raise InputError(f"a mask is {width} by {height} pixels; it may have {most}")
    return height, width


def _edges(mask: Mask) -> I64:
    [edges] = runs.edges_of([mask])
    if edges is None:
        raise _malformed(_checked_size(mask.size))
    return edges


def _malformed(size: runs.Size) -> InputError:
    pixels = f"{size[1]} by {size[0]} pixels"
    return InputError(f"a mask's counts are not run lengths that add up to its {pixels}")
