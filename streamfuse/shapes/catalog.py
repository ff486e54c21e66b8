"""The shapes by name, and what numpy does with whole arrays of them.

No two shapes have equally many numbers, so the width of an array says which it holds.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, Bools
from streamfuse.core.errors import InputError
from streamfuse.core.options import NUMBERS, ShapeName
from streamfuse.shapes.box import BOX, Box
from streamfuse.shapes.box3d import BOX3D, Box3D
from streamfuse.shapes.oriented import ORIENTED, Oriented, spanned
from streamfuse.shapes.shape import Shape
from streamfuse.shapes.spot import SPOT

Boxes = NDArray[Any]

SHAPES: dict[ShapeName, Shape] = {"box": BOX, "oriented": ORIENTED, "box3d": BOX3D, "floor": SPOT}
_NAMES = {count: name for name, count in NUMBERS.items()}
_AROUND = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def name_of(boxes: Boxes) -> ShapeName:
    if boxes.shape[-1] not in _NAMES:
        raise InputError(f"a box has {boxes.shape[-1]} numbers, and no shape has so many")
    return _NAMES[boxes.shape[-1]]


def shape_of(boxes: Boxes) -> Shape:
    return SHAPES[name_of(boxes)]


def together(boxes: Boxes) -> Any:
    """All rows as one value of their shape, whose numbers are arrays."""
    return type(shape_of(boxes))(*np.moveaxis(boxes, -1, 0))


@np.errstate(all="ignore")
def are_valid(boxes: Boxes) -> Bools:
    return np.asarray(together(boxes).is_valid())


@np.errstate(all="ignore")
def envelopes(boxes: Boxes) -> Boxes:
    """The upright boxes around them, from above if they are 3D."""
    return boxes if boxes.shape[-1] == len(BOX) else np.stack(together(boxes).envelope(), axis=-1)


@np.errstate(all="ignore")
def canonical(boxes: Boxes) -> Boxes:
    return np.stack(together(boxes).canonical(), axis=-1)


@np.errstate(all="ignore")
def units(boxes: Boxes) -> Boxes:
    return np.stack(together(boxes).units(), axis=-1)


@np.errstate(all="ignore")
def written_like(boxes: Boxes, others: Boxes) -> Boxes:
    boxes, others = np.broadcast_arrays(boxes, others)
    return np.stack(together(boxes).written_like(together(others)), axis=-1)


@np.errstate(all="ignore")
def corners(boxes: Boxes) -> F64:
    """Shape (n, 4, 2), from x towards y. A 3D box's second and third are at its front."""
    each = together(boxes)
    if isinstance(each, Box3D):
        each = each.footprint()
    elif not isinstance(each, Oriented):
        each = _unturned(each.envelope())
    along, across = np.outer(each.width, _AROUND[:, 0]), np.outer(each.height, _AROUND[:, 1])
    points = (along + 1j * across) * np.exp(1j * each.angle)[:, None]
    return np.stack([points.real + each.x[:, None], points.imag + each.y[:, None]], axis=-1)


@np.errstate(all="ignore")
def oriented_from(quadrilaterals: Boxes) -> F64:
    """The oriented boxes that fit corners of shape (n, 4, 2), in either winding, by their area."""
    a, b, c, d = np.asarray(quadrilaterals, np.float64).reshape(-1, 4, 2).dot([1, 1j]).T
    fitted = spanned((a + b + c + d) / 4, (b - a + c - d) / 2, (d - a + c - b) / 2)
    return canonical(np.stack(fitted, axis=-1))


@np.errstate(all="ignore")
def as_shape(boxes: Boxes, name: ShapeName) -> Boxes:
    """Any shape can be made upright, and an upright box oriented. Invalid boxes stay so."""
    given = name_of(boxes)
    if given == name:
        return boxes
    if not len(boxes):
        return np.zeros((0, NUMBERS[name]), boxes.dtype)
    if name == "box":
        return np.where(are_valid(boxes)[:, None], envelopes(boxes), np.nan).astype(boxes.dtype)
    if (given, name) != ("box", "oriented"):
        raise InputError(f"boxes of the shape {given!r} cannot be fused as {name!r}")
    return np.stack(_unturned(together(boxes)), axis=-1)


def _unturned(box: Box) -> Oriented:
    return Oriented(*box.centre(), box.x2 - box.x1, box.y2 - box.y1, np.zeros_like(box.x1))
