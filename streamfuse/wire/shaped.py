"""Finds a message's boxes in the shape that is fused."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from streamfuse.core.arrays import F32
from streamfuse.core.options import NUMBERS, ShapeName
from streamfuse.wire.decoding import BadRecord, converted, float32
from streamfuse.wire.formats.interface import Said
from streamfuse.wire.messages import CORNERS, SHAPE_FIELDS, Message, Number

_CALLED = {"box": "upright", "oriented": "oriented", "box3d": "3D"}


def shapes_in(message: Message, said: Said) -> dict[ShapeName, Any]:
    """Its boxes of each shape but the upright, unchecked."""
    found = {shape: its for shape, name in SHAPE_FIELDS.items() if (its := said.get(name))}
    boxes, scores, length = said.get("boxes") or message.boxes, message.scores, 4
    if isinstance(boxes, bytes) and scores:
        count = len(scores) // 4 if isinstance(scores, bytes) else len(scores)
        length = len(boxes) // (4 * count or 1)
    elif said.get("boxes"):
        length = CORNERS if (first := len(said["boxes"][0])) == 4 else first
    if length in (NUMBERS["oriented"], CORNERS):
        found.setdefault("oriented", boxes)
    elif length == NUMBERS["box3d"]:
        found.setdefault("box3d", boxes)
    return found


def shaped_rows(
    message: Message, said: Said, shape: ShapeName, note: Callable[[str], None]
) -> F32 | None:
    """A row of numbers or of corners for each box; None if its upright boxes are to be used."""
    found, scores = shapes_in(message, said), message.scores
    if not (scores or found):
        return None
    if shape in found:
        count = len(scores) // 4 if isinstance(scores, bytes) else len(scores)
        return _rows(found[shape], shape, count)
    if not found and shape != "box3d":
        return None
    other: ShapeName = next(iter(found)) if found else "box"
    cause = f"{_CALLED[other]} boxes, but fusion.shape is {shape}"
    if shape == "box3d" or not message.boxes or found[other] is message.boxes:
        cure = "send `boxes_3d`" if other == "box" else f"set `fusion.shape: {other}`"
        raise BadRecord("invalid", f"it has {cause}; {cure}")
    note(f"sends {cause}, so its upright boxes are fused; or set `fusion.shape: {other}`")
    return None


def _rows(given: Any, shape: ShapeName, count: int) -> F32:
    what = f"its {_CALLED[shape]} boxes"
    lengths = {NUMBERS[shape], CORNERS} if shape == "oriented" else {NUMBERS[shape]}
    if not isinstance(given, bytes):
        rows = converted(given, list[list[Number | tuple[Number, Number]]], what)
        if rows[0] and isinstance(rows[0][0], tuple):
            points = converted(rows, list[list[tuple[Number, Number]]], what)
            rows = [[*chain(*row)] for row in points]
        rows = converted(rows, list[list[Number]], what)
        if len(rows) != count:
            raise BadRecord("invalid", f"{len(rows)} boxes but {count} scores")
        given = float32([*chain(*rows)]) if len({*map(len, rows)}) == 1 else b""
    if not count or len(given) not in [4 * count * length for length in lengths]:
        corners = ", or each 4 corners" * (shape == "oriented")
        raise BadRecord("invalid", f"{what} must each have {NUMBERS[shape]} numbers{corners}")
    return np.frombuffer(given, "<f4").reshape(count, -1)
