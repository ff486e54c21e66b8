"""From the shape that a file holds to the one that is asked for.

Until the image's size is settled, an oriented box is its four corners: it may be stretched along
one axis on the way, and a rectangle would not stay one. Only other shapes than upright boxes load
the compiler.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import InputError
from streamfuse.core.options import NUMBERS, ShapeName
from streamfuse.files.boxes import CORNERS, QUADRILATERAL, upright
from streamfuse.files.contents import Contents, Image, Input, Numbering, Request

# The shapes that lie in an image, and so change with its size.
IN_IMAGE: tuple[ShapeName, ...] = "box", "oriented"
TITLES: dict[ShapeName, str] = {
    "box": "upright boxes",
    "oriented": "oriented boxes",
    "box3d": "3D boxes",
    "floor": "positions on a floor",
}
_BY_WIDTH: dict[int, ShapeName] = {count: name for name, count in NUMBERS.items()}
# In a file, a position on a floor has no radius.
_BY_WIDTH |= {len(QUADRILATERAL): "oriented", 2: "floor"}


class Site(NamedTuple):
    """A floor. `place` puts the table of the camera of some name on it."""

    radius: float
    place: Callable[[Table, str, Frames], Table]

    def table(self, given: Input, table: Table, frames: Frames) -> Table:
        if given.geometry:
            return self.place(table, given.name, frames)
        radii = np.full(len(table), self.radius)
        return replace(table, boxes=np.column_stack([table.boxes[:, :2], radii]))


def held(boxes: F64) -> ShapeName:
    return _BY_WIDTH[boxes.shape[1]]


def envelopes(boxes: F64) -> F64:
    """The upright boxes around any shape."""
    if boxes.shape[1] == len(QUADRILATERAL):
        return upright(boxes)
    return shaped(boxes, "box")


def outlines(boxes: F64) -> F64:
    """x and y of each corner in turn. They are NaN for an invalid box."""
    from streamfuse.shapes import catalog

    corners = catalog.corners(boxes).reshape(-1, len(QUADRILATERAL))
    return np.where(catalog.are_valid(boxes)[:, None], corners, np.nan)


def shaped(boxes: F64, shape: ShapeName) -> F64:
    """With the numbers that the fuser takes."""
    if boxes.shape[1] == NUMBERS[shape]:
        return boxes
    from streamfuse.shapes import catalog

    if boxes.shape[1] == len(QUADRILATERAL):
        boxes = catalog.oriented_from(boxes.reshape(-1, 4, 2))
    return catalog.as_shape(boxes, shape)


def as_asked(contents: Contents, request: Request) -> Contents:
    """Whatever a reader found, as the shape that is asked for or as one that can become it."""
    boxes, wanted = contents.table.boxes, request.shape
    if not len(boxes) or request.role == "frames":
        return contents
    if (own := held(boxes)) != wanted and not {own, wanted} <= {*IN_IMAGE}:
        advice = f"give --shape {own}" if own != "floor" else "give a --config that has `floor`"
        raise InputError(
            f"{request.path}: holds no {TITLES[wanted]}; leave it out, or {advice} for its "
            + TITLES[own]
        )
    if boxes.shape[1] == len(CORNERS):
        return contents
    if wanted == "box":
        boxes = envelopes(boxes)
    elif boxes.shape[1] == NUMBERS["oriented"]:
        boxes = outlines(boxes)
    return replace(contents, table=replace(contents.table, boxes=boxes), form=None, shape=own)


def unused(sources: Sequence[Input]) -> list[str]:
    """A warning, if `--shape` would make more of these sources."""
    shapes = {each.contents.shape for each in sources if len(each.contents.table)}
    if shapes != {"box3d"} and "oriented" not in shapes:
        return []
    shape: ShapeName = "box3d" if shapes == {"box3d"} else "oriented"
    first = next(each for each in sources if each.contents.shape == shape)
    read = "only their image boxes" if shape == "box3d" else "the upright boxes around them"
    return [f"{first.title} has {TITLES[shape]}, and {read} are used; --shape {shape} uses them"]


def proportions(inputs: Sequence[Input], images: Sequence[Image], positions: Sequence[I64]) -> F64:
    """Each image's width and height, with the longer as 1, from oriented boxes in fractions of it.

    Fractions of unequal sides bend a right angle, and these are the sides that straighten it again.
    A video has the same throughout.
    """
    video = Numbering[str | int]().of(
        at if image.stream is None else image.stream for at, image in enumerate(images)
    )
    sums = np.zeros((len(images), 2))
    for each, position in zip(inputs, positions, strict=True):
        table = each.contents.table
        if table.boxes.shape[1] == len(QUADRILATERAL):
            a, b, c, d = np.moveaxis(table.boxes.reshape(-1, 4, 2), 1, 0)
            # Along x and along y, the terms of the dot product of two sides, which must cancel.
            terms = np.nan_to_num((b - a + c - d) * (d - a + c - b), posinf=0, neginf=0)
            # A detector's rectangles are exact, and the truth's are drawn.
            say = (terms.prod(axis=1) < 0) * (1 if each.role == "source" else 1e-3)
            rows = (frames := position[table.frames]) >= 0
            np.add.at(sums, video[frames[rows]], (abs(terms) * say[:, None])[rows])
    sides = np.sqrt(np.where(sums.all(axis=1, keepdims=True), sums[:, ::-1], 1))[video]
    return np.asarray(sides / sides.max(axis=1, keepdims=True))
