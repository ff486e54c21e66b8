"""Attributes, masks and key points, on their way between files and tables.

A polygon cannot become a mask before its image's size is settled. Until then it is in the column
`polygons`, as arrays of shape (corners, 2).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamfuse.core.arrays import F64, Bools
from streamfuse.core.batch import Table
from streamfuse.core.details import (
    TRACK_ID,
    Details,
    Extent,
    Keypoints,
    Mask,
    as_tuples,
    blank_column,
    column_of,
    only_present,
)
from streamfuse.core.errors import InputError
from streamfuse.core.masks import mask_of_polygons, polygons_of_mask, warped
from streamfuse.details.moving import moved, moved_points, stretching
from streamfuse.files.contents import Image

POLYGONS = "polygons"
# Polygons in fractions of an image of unknown size are drawn on so many pixels a side.
_RESOLUTION = 1024


def as_keypoints(points: F64) -> Keypoints | None:
    """From rows of x, y and perhaps a third number: a confidence, or COCO's visibility up to 2."""
    # COCO's results need not fill the third.
    sure = points[:, 2] if points[:, 2:].any() else np.ones(len(points))
    rows = only_present(np.column_stack([points[:, :2], sure]))
    return as_tuples(rows) if rows.any() else None


def with_points_moved(table: Table, matrices: F64) -> Table:
    """Its polygons and key points through a homography for each image."""
    columns = {}
    if POLYGONS in table.columns:
        rows = zip(table.columns[POLYGONS], matrices[table.frames], strict=True)
        columns[POLYGONS] = column_of([own and [mapped(x, by) for x in own] for own, by in rows])
    if "keypoints" in table.columns:
        rows = zip(table.columns["keypoints"], matrices[table.frames], strict=True)
        columns["keypoints"] = column_of([own and moved_points(own, by) for own, by in rows])
    return table.with_columns(**columns)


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
        masks[rows] = column_of([x and resized(x, size, after.extent) for x in after.masks])
    return table.with_columns(masks=masks)


@np.errstate(all="ignore")
def mapped(points: F64, matrix: F64) -> F64:
    """x and y are along the last axis."""
    placed = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(placed[..., :2] / placed[..., 2:])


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
        for frame, rings in zip(table.frames, table.columns.get(POLYGONS, ()), strict=False):
            reach[frame] = np.fmax.reduce(np.vstack([reach[frame], *(rings or ())]))
        for frame, mask in zip(table.frames, table.columns.get("masks", ()), strict=False):
            masked[frame] = np.maximum(masked[frame], mask.size[::-1] if mask else 0)
    images = [
        x if normalised or x.size or told.any() else x._replace(canvas=tuple(np.ceil(far).tolist()))
        for x, told, far in zip(images, masked, reach, strict=True)
    ]

    def mask_of(rings: list[F64], frame: int, title: str) -> Mask:
        image = images[frame]
        extent = image.extent(normalised) or masked[frame]
        size = np.ceil(np.multiply(extent, _RESOLUTION if normalised else 1))
        width, height = map(int, size.clip(max=2**31))
        try:
            return mask_of_polygons([x * size / extent for x in rings], width=width, height=height)
        except InputError as error:
            raise InputError(f"{title}, image {image.id!r}: {error}") from None

    def finished(table: Table, title: str) -> Table:
        if (polygons := (columns := dict(table.columns)).pop(POLYGONS, None)) is not None:
            given = columns.get("masks", blank_column("masks", len(table)))
            rows = zip(polygons, table.frames.tolist(), given, strict=True)
            columns["masks"] = column_of([mask_of(x, at, title) if x else m for x, at, m in rows])
        return replace(table, columns=columns)

    return {title: finished(table, title) for title, table in tables.items()}, images


def polygons(mask: Mask, extent: Sequence[float]) -> list[F64]:
    """The outline of each of its parts, in an image of this width and height."""
    factors = np.divide(extent, mask.size[::-1])
    return [np.reshape(ring, (-1, 2)) * factors for ring in polygons_of_mask(mask)]


def resized(mask: Mask, size: Extent | None, extent: Extent | None = None) -> Mask:
    """With the pixels of an image of `size`, all of which it covers unless it has an `extent`."""
    if size is None or ((pixels := (round(size[1]), round(size[0]))) == mask.size and not extent):
        return mask
    return warped(mask, stretching(mask.size, extent or size), pixels)


def padded(keypoints: Sequence[Keypoints | None]) -> F64:
    """Shape (boxes, points, 3), with absent points where a box has fewer."""
    points = np.zeros((len(keypoints), max((len(x) for x in keypoints if x), default=0), 3))
    for row, own in zip(points, keypoints, strict=True):
        if own:
            row[: len(own)] = own
    return points
