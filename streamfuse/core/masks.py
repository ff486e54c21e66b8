"""Masks from and to their other forms: bitmaps, polygons and COCO's `segmentation`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamfuse.core import runs
from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.details import Mask
from streamfuse.core.errors import InputError
from streamfuse.core.outlines import Outline, filled, traced

# Asking for a dict first is several times quicker.
_MAPPINGS = dict, Mapping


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
    parsed: list[Mask | InputError | list[F64]] = []
    for each in segmentations:
        try:
            parsed.append(_parsed(each, width, height))
        except InputError as error:
            parsed.append(error)
    sound = iter(runs.are_sound([each for each in parsed if type(each) is Mask]))
    outlines = drawn([each for each in parsed if type(each) is list], (height, width))
    for each in parsed:
        if isinstance(each, Mask):
            yield each if next(sound) else _malformed(each.size)
        else:
            yield next(outlines) if isinstance(each, list) else each


def _parsed(given: Any, width: int | None, height: int | None) -> Mask | list[F64]:
    if isinstance(given, (list, tuple)):
        if not (width and height):
            raise InputError("a mask of polygons needs the width and height of its image")
        return [*map(_ring, given)]
    if isinstance(given, _MAPPINGS):
        return _of_run_lengths(given.get("size"), given.get("counts"))
    if isinstance(given, Mask):
        return _of_run_lengths(given.size, given.counts)
    if isinstance(given, np.ndarray):
        return mask_of_bitmap(given)
    raise InputError(f"a mask is a {type(given).__name__}, not run lengths or polygons")


def _of_run_lengths(size: Any, counts: Any) -> Mask:
    size = _checked_size(size)
    if isinstance(counts, (str, bytes)):
        return Mask(size, counts if isinstance(counts, str) else counts.decode("latin-1"))
    try:
        edges = runs.edges_of_counts(np.array([*map(index, counts)] or [0], np.int64), size)
    except (TypeError, OverflowError):
        edges = None
    if edges is None:
        raise _malformed(size)
    return _encoded(runs.united(edges[::2], edges[1::2]), size)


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
    return [ring.ravel().tolist() for ring, hole in traced(_edges(mask), mask.size[0]) if not hole]


def mask_of_bitmap(bitmap: ArrayLike) -> Mask:
    """From shape (height, width). Of fractions, those above a half are inside."""
    pixels = np.asarray(bitmap)
    if pixels.ndim != 2 or pixels.dtype.kind not in "buif":
        raise InputError(f"a mask is {pixels.dtype} of shape {pixels.shape}, not a bitmap")
    size, inside = _checked_size(pixels.shape), pixels if pixels.dtype == bool else pixels > 0.5
    # Reading down the columns is slow, so those before and after the object are left out.
    used = np.flatnonzero(inside.any(axis=0))
    first, last = used[[0, -1]] if len(used) else (0, -1)
    changes = np.diff(inside[:, first : last + 1].T.ravel(), prepend=False, append=False)
    return _encoded(changes.nonzero()[0] + first * size[0], size)


def bitmap_of_mask(mask: Mask) -> Bools:
    """Shape (height, width)."""
    counts = np.diff(_edges(mask), prepend=0, append=mask.size[0] * mask.size[1])
    return np.resize([False, True], len(counts)).repeat(counts).reshape(mask.size, order="F")


def warped(mask: Mask, matrix: F64, size: runs.Size) -> Mask:
    """`matrix` is a homography from the mask's pixels to those of a new one of `size`."""
    edges, size = _edges(mask), _checked_size(size)
    if not np.isfinite(matrix).all():
        raise InputError("a mask is moved to no finite place")
    if only_stretches(matrix):
        stretch = matrix[[[0, 1, 0, 1]], [0, 1, 2, 2]]
        moved, [count] = runs.resampled(runs.Edges.of([edges]), mask.size[0], stretch, size)
        if count > runs.MOST_RUNS:
            raise runs.too_many(count)
        return runs.packed(moved, [size])[0]
    rings = [ring @ matrix[:, :2].T + matrix[:, 2] for ring, _ in traced(edges, mask.size[0])]
    if rings and not abs(np.sign(np.vstack(rings)[:, 2]).mean()) == 1:
        raise InputError("a mask reaches over the horizon")
    return raised(next(filled([[ring[:, :2] / ring[:, 2:] for ring in rings]], size, holes=True)))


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


def _encoded(edges: I64, size: runs.Size) -> Mask:
    return runs.masks_of([edges], [size])[0]


def _malformed(size: runs.Size) -> InputError:
    pixels = f"{size[1]} by {size[0]} pixels"
    return InputError(f"a mask's counts are not run lengths that add up to its {pixels}")
