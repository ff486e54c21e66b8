"""Attributes, masks and key points, on their way between files and tables.

A polygon cannot become a mask before its image's size is settled. Until then it is in the column
`polygons`, as arrays of shape (corners, 2).
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice, pairwise
from typing import Any

import numpy as np

from streamfuse.core import masks as forms
from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Table
from streamfuse.core.details import (
    TRACK_ID,
    Details,
    Extent,
    Keypoints,
    Mask,
    Skeletons,
    blank_column,
    column_of,
)
from streamfuse.core.errors import InputError
from streamfuse.core.masks import outlines_of, raised
from streamfuse.core.runs import sums
from streamfuse.details.moving import mapped, moved, moved_masks, moved_points
from streamfuse.files.contents import Image
from streamfuse.files.printer import blocks

POLYGONS = "polygons"
# Polygons in fractions of an image of unknown size are drawn on so many pixels a side.
_RESOLUTION = 1024


def as_keypoints(lengths: I64, points: F64) -> list[Keypoints | None]:
    """For boxes that have so many of the `points` each.

    A point is x, y and perhaps a third number: a confidence, or COCO's visibility up to 2.
    """
    bounds, rows = np.append(0, lengths.cumsum()), np.zeros((len(points), 3))
    rows[:, : points.shape[1]] = points
    # COCO's results need not fill the third.
    rows[(sums(rows[:, 2] != 0, bounds) == 0).repeat(lengths), 2] = 1
    found = Skeletons.of_points(lengths.tolist(), rows)
    present = sums(found.points[:, 2] > 0, bounds).tolist()
    return [own if count else None for own, count in zip(found.lists(), present, strict=True)]


def with_points_moved(table: Table, matrices: F64) -> Table:
    """Its polygons and key points through a homography for each image."""
    columns = {}
    for name, move in (POLYGONS, _moved_polygons), ("keypoints", _moved_keypoints):
        if name in table.columns:
            columns[name] = column = table.columns[name].copy()
            for rows in blocks(np.arange(len(table))):
                column[rows] = column_of(move(column[rows].tolist(), matrices[table.frames[rows]]))
    return table.with_columns(**columns)


def _moved_keypoints(given: list[Any], matrices: F64) -> list[Any]:
    skeletons = Skeletons.of_lists(given)
    return moved_points(skeletons, matrices.repeat(skeletons.lengths, axis=0)).lists()


def _moved_polygons(given: list[Any], matrices: F64) -> list[Any]:
    corners, counts = _corners(given)
    return _with_corners(given, mapped(corners, matrices.repeat(counts, axis=0)))


def _with_corners(given: list[Any], corners: F64) -> list[Any]:
    lengths = map(len, chain.from_iterable(filter(None, given)))
    rings = (corners[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0)))
    return [own and [*islice(rings, len(own))] for own in given]


def _corners(given: list[Any]) -> tuple[F64, list[int]]:
    """Those of all the polygons of some rows, and how many each row has."""
    corners = np.concatenate([np.zeros((0, 2)), *chain.from_iterable(filter(None, given))])
    return corners, [sum(map(len, own)) if own else 0 for own in given]


def with_masks_moved(
    table: Table, rows: Bools, matrix: F64, before: Extent | None, size: Extent | None
) -> Table:
    """Some rows' masks through a homography. They cover `before`, and then the image of `size`."""
    if "masks" not in table.columns:
        return table
    masks, pixels = table.columns["masks"].copy(), size and (round(size[0]), round(size[1]))
    after = moved(Details(masks=masks[rows].tolist()), matrix, pixels, before)
    if after and after.masks and after.extent:
        # One that was only scaled may still cover its letterbox's padding.
        masks[rows] = column_of(resized(after.masks, size, after.extent))
    return table.with_columns(masks=masks)


def with_track_ids(table: Table) -> Table:
    """With each box's id among its attributes, since the fused box gets one of its own."""
    if "track_ids" not in table.columns:
        return table
    given = table.columns.get("attributes", blank_column("attributes", len(table)))
    rows = zip(table.columns["track_ids"].tolist(), given, strict=True)
    return table.with_columns(
        attributes=column_of([{TRACK_ID: id} | own if id >= 0 else own for id, own in rows])
    )


def drawn(
    tables: dict[str, Table], images: Sequence[Image], normalised: bool
) -> tuple[dict[str, Table], list[Image]]:
    """The tables with masks for their polygons, and the images with any `canvas` that this takes.

    `tables` go by their titles. Where no size is stated, another source's mask tells it.
    """
    if not any(POLYGONS in table.columns for table in tables.values()):
        return tables, list(images)
    reach, masked = np.ones((len(images), 2)), np.zeros((len(images), 2))
    for table in tables.values():
        for rows in blocks(np.arange(len(table) * (POLYGONS in table.columns))):
            corners, counts = _corners(table.columns[POLYGONS][rows].tolist())
            for far, along in zip(reach.T, corners.T, strict=True):
                np.fmax.at(far, table.frames[rows].repeat(counts), along)
        if "masks" in table.columns:
            sizes = [mask.size[::-1] if mask else (0, 0) for mask in table.columns["masks"]]
            np.maximum.at(masked, table.frames, np.reshape(sizes, (-1, 2)))
    images = [
        x if normalised or x.size or told.any() else x._replace(canvas=tuple(np.ceil(far).tolist()))
        for x, told, far in zip(images, masked, reach, strict=True)
    ]

    def finished(table: Table, title: str) -> Table:
        if (polygons := (columns := dict(table.columns)).pop(POLYGONS, None)) is None:
            return table
        columns["masks"] = masks = columns.get("masks", blank_column("masks", len(table))).copy()
        alike, frames = defaultdict(list), table.frames.tolist()
        for row in np.flatnonzero(polygons.astype(np.bool_)).tolist():
            alike[extents[frames[row]]].append(row)
        for extent, rows in alike.items():
            size = np.ceil(np.multiply(extent, _RESOLUTION if normalised else 1))
            width, height = map(int, size.clip(max=2**31))
            for some in blocks(np.array(rows)):
                given = polygons[some].tolist()
                outlines = _with_corners(given, _corners(given)[0] * size / extent)
                for row, mask in zip(some, forms.drawn(outlines, (height, width)), strict=True):
                    if isinstance(mask, InputError):
                        raise InputError(f"{title}, image {images[frames[row]].id!r}: {mask}")
                    masks[row] = mask
        return replace(table, columns=columns)

    extents = [
        x.extent(normalised) or tuple(told) for x, told in zip(images, masked.tolist(), strict=True)
    ]
    return {title: finished(table, title) for title, table in tables.items()}, images


def polygons(masks: Sequence[Mask | None], extent: Sequence[float]) -> list[list[F64]]:
    """By mask, the outline of each of its parts, in an image of this width and height."""
    outlines, (width, height) = outlines_of(filter(None, masks)), extent
    return [
        [ring * (width / mask.size[1], height / mask.size[0]) for ring in next(outlines)]
        if mask
        else []
        for mask in masks
    ]


def resized(
    masks: list[Mask | None], size: Extent | None, extent: Extent | None = None
) -> list[Mask | None]:
    """With the pixels of an image of `size`, which they cover unless they have an `extent`."""
    if size is None:
        return masks
    pixels = round(size[1]), round(size[0])
    unlike = [mask if mask and (extent or mask.size != pixels) else None for mask in masks]
    if not any(unlike):
        return masks
    found = moved_masks(unlike, np.eye(3), extent or size, pixels)
    return [mask if new is None else raised(new) for mask, new in zip(masks, found, strict=True)]


def padded(keypoints: Sequence[Keypoints | None]) -> F64:
    """Shape (boxes, points, 3), with absent points where a box has fewer."""
    own = Skeletons.of_lists(keypoints)
    points = np.zeros((len(keypoints), max(own.lengths, default=0), 3))
    points[np.arange(points.shape[1]) < np.reshape(own.lengths, (-1, 1))] = own.points
    return points
