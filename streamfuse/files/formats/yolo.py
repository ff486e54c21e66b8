"""YOLO text: one file an image, with centres and sizes as fractions of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64
from streamfuse.core.batch import Table
from streamfuse.core.details import Mask, column_of
from streamfuse.core.digits import rounded, shortened
from streamfuse.core.labels import as_id
from streamfuse.files import boxes, details, shaping
from streamfuse.files.assembly import assemble, read_files
from streamfuse.files.contents import Contents, Request, in_id_order
from streamfuse.files.dataset import Dataset
from streamfuse.files.formats import yolo_rows
from streamfuse.files.formats.interface import Format
from streamfuse.files.names import Listing, name_file
from streamfuse.files.naming import file_name
from streamfuse.files.printer import groups, lines
from streamfuse.files.rows import Layout
from streamfuse.shapes.units import REACH

_ROWS = Layout("YOLO", ("class", *boxes.CENTRED), needed=5, ragged=True)
_ROWS_JUDGED = 500
_DECIMALS = 8


def recognise(request: Request) -> bool:
    first = request.first
    return first.opens("n.{4}") and not any(number > REACH for number in first.numbers[1:5])


def read(request: Request) -> Contents:
    listing = Listing(request, name_file(request.path))
    parts, opening, count = read_files(request, _ROWS), [], 0
    for rows in parts:
        opening.append(rows)
        if (count := count + len(rows)) >= _ROWS_JUDGED:
            break
    kind = yolo_rows.kind_of(opening, request, listing.path)
    checked = (listing.checked(kind.columns(rows, request)) for rows in chain(opening, parts))
    return listing.applied(replace(assemble(request, "yolo", checked), normalised=True))


def check(dataset: Dataset) -> str | None:
    """Why the results cannot be written in this format, if so."""
    if dataset.normalised:
        return None
    for table in dataset.sources.values():
        for frame in np.unique(table.frames).tolist():
            if dataset.images[frame].size is None:
                image = dataset.images[frame].id
                return f"YOLO files hold fractions, and no input gives the size of image {image!r}"
    return None


def write(dataset: Dataset, table: Table, scored: bool = True) -> Iterator[tuple[str, bytes]]:
    ids, listing = classes_of(dataset, table.names)
    yield from listing.items()
    numbers = _numbers(table, dataset.extents()[table.frames])
    if not scored and dataset.shape == "oriented":
        # Trainers reject a corner outside the image.
        numbers = numbers.clip(0, 1)
    masks = None if shaping.held(table.boxes) == "oriented" else table.columns.get("masks")
    classes = np.array(ids, dtype=np.int64)[table.labels]
    for name, rows in zip(dataset.names(), groups(table.frames, len(dataset.frames)), strict=True):
        # Polygons take too much memory to be made for all images at once.
        own = numbers[rows] if masks is None else _polygons(masks[rows].tolist(), numbers[rows])
        columns = classes[rows], own, *[table.scores[rows]] * scored
        yield file_name(name), lines([column.tolist() for column in columns], b" ")


def _numbers(table: Table, extents: F64) -> NDArray[Any]:
    """What follows each row's class. A file has one kind of row, so the richest is for all.

    With masks, it is the boxes' edges, for `_polygons`.
    """
    given = shortened(table.boxes)
    if shaping.held(given) == "oriented":
        return (shaping.outlines(given) / np.tile(extents, 4)).round(_DECIMALS)
    edges = given / np.tile(extents, 2)
    if "masks" in table.columns:
        return edges
    centred = rounded(boxes.as_written(edges, boxes.CENTRED))
    if "keypoints" not in table.columns or not len(table):
        return centred
    points = details.padded(table.columns["keypoints"].tolist())
    points[..., :2] /= extents[:, None]
    return np.hstack([centred, points.reshape(len(table), -1).round(_DECIMALS)])


def _polygons(masks: list[Mask | None], edges: F64) -> NDArray[Any]:
    """Without a mask it is the box."""
    rows = zip(details.polygons(masks, (1, 1)), edges[:, boxes.AROUND], strict=True)
    return column_of([_polygon(rings or [box.reshape(-1, 2)]) for rings, box in rows])


def _polygon(rings: list[F64]) -> list[float]:
    """A row holds one, so lines of no width join a mask's parts."""
    first = rings[0][:1]
    path = [rings[0], *(part for ring in rings[1:] for part in (first, ring, ring[:1]))]
    # Four corners would pass for an oriented box.
    closed = np.concatenate([*path, first] if len(rings[0]) == 4 == sum(map(len, path)) else path)
    numbers: list[float] = closed.round(_DECIMALS).ravel().tolist()
    return numbers


def classes_of(dataset: Dataset, labels: Sequence[str]) -> tuple[list[int], dict[str, bytes]]:
    """Each label's class number, and the file that names them. The inputs' numbers are kept."""
    bare = [id for id in map(as_id, labels) if id is not None and id >= 0]
    if len(bare) == len(labels) and not dataset.categories:
        return bare, {}
    names = in_id_order(dataset.categories)
    names += [label for label in labels if label not in dataset.categories]
    position = {name: at for at, name in enumerate(names)}
    listing = {"classes.txt": "".join(f"{name}\n" for name in names).encode()}
    return [position[label] for label in labels], listing


FORMAT = Format(
    "YOLO",
    read,
    recognise,
    variants=yolo_rows.VARIANTS,
    write=write,
    check=check,
    shapes=shaping.IN_IMAGE,
)
