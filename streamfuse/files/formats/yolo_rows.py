"""What follows the class in a YOLO row. Nothing in the file says, so the numbers must show it.

Ultralytics writes a box, a box and key points, or a polygon; then a score, if asked to; and then a
track's id, for the boxes that have one.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.details import column_of
from streamfuse.files import boxes
from streamfuse.files.contents import Request
from streamfuse.files.details import as_keypoints
from streamfuse.files.disk import read_text
from streamfuse.files.rows import Rows, is_whole
from streamfuse.shapes.units import REACH

VARIANTS = "yolo-track", "yolo-pose", "yolo-polygon"
_SCORE_SECOND = "class,score,"
# As a share of the image: how far past its edge a box may be drawn without remark.
_SLACK = 0.05
# A trait counts when this share of the rows has it.
_NEARLY_ALL = 0.8
_KPT_SHAPE = re.compile(r"^kpt_shape\W+([0-9]{1,4})\W+([23])\b", re.MULTILINE)


class Kind(NamedTuple):
    """`step` is how many numbers a key point has."""

    shape: Literal["box", "pose", "polygon", "oriented"]
    scored: bool
    step: int = 2
    tracked: bool = False

    def columns(self, rows: Rows, request: Request) -> Rows:
        """The rows with a box, and with a score, an id and details if they have them."""
        if not len(rows):
            return rows
        numbers, length = rows.columns["numbers"], rows.columns["length"]
        rows.whole("class")
        if self.tracked:
            ids, length = _without_ids(numbers, length)
            rows = rows.having(id=ids)
        if self.scored:
            rows.require(length > 5, "no score, though other rows have one")
            rows, length = rows.having(score=_last(numbers, length)), length - 1
        if self.shape == "box":
            rows.require(length == 5, "more columns than the first rows have")
        if self.shape == "pose" and "keypoints" in request.details:
            rows.require((length - 5) % self.step == 0, "a part of a key point is missing")
            given = numbers[:, 5:][np.arange(5, numbers.shape[1]) < length[:, None]]
            counts = np.maximum(length - 5, 0) // self.step
            skeletons = as_keypoints(counts, given.reshape(-1, self.step))
            rows = rows.having(keypoints=column_of(skeletons))
        if self.shape in ("box", "pose"):
            return rows
        rows.require(length % 2 == 1, "half a point, or a score that other rows lack")
        points = np.where(np.arange(numbers.shape[1]) < length[:, None], numbers, np.nan)[:, 1:]
        centred = boxes.corners(numbers[:, 1:5], boxes.CENTRED)
        edges = np.where(length[:, None] == 5, centred, boxes.upright(points))
        if self.shape == "oriented":
            outlines = edges[:, boxes.AROUND]
            if (turned := length == 9).any():
                outlines[turned] = points[turned, :8]
            return rows.having(boxes=outlines)
        if "masks" in request.details:
            ends = zip(numbers, length, strict=True)
            rings = [[row[1:end].reshape(-1, 2)] if end > 5 else None for row, end in ends]
            rows = rows.having(polygons=column_of(rings))
        return rows.having(**dict(zip(boxes.CORNERS, edges.T, strict=True)))


def kind_of(parts: Sequence[Rows], request: Request, listing: Path | None) -> Kind:
    """What the first rows of an input show. Stops if they show nothing, or something else."""
    parts = [rows for rows in parts if len(rows)]
    if not parts:
        return Kind("box", scored=False)
    given = [rows.columns["numbers"] for rows in parts]
    width = max(each.shape[1] for each in given)
    numbers = np.vstack([np.c_[x, np.full((len(x), width - x.shape[1]), np.nan)] for x in given])
    length = np.concatenate([rows.columns["length"] for rows in parts])
    file = np.concatenate([at + rows.file / len(rows.files) for at, rows in enumerate(parts)])
    if is_whole(numbers[:, 0]).mean() < 0.5:
        request.ask("its first column holds no class numbers", "cx,cy,width,height,score,class")
    if (numbers[:, 1:5] > REACH).any(axis=1).mean() > 0.5:
        request.ask(
            "YOLO boxes are fractions of the image, and these look like pixels",
            "class,cx,cy,width,height,score",
        )
    if tracked := _is_tracked(numbers, length, file, request):
        _, length = _without_ids(numbers, length)
    if length.max() <= 6:
        if request.role != "source" and length.max() == 6:
            parts[0].require(
                parts[0].columns["length"] == 5, "6 columns; a true YOLO box has no score"
            )
        _check_order(numbers[:, 1 : length.min()], file, request)
        return Kind("box", length.max() == 6, tracked=tracked)
    kind = _shape(numbers, length, request, listing)._replace(tracked=tracked)
    if (
        kind.shape == "polygon"
        and request.format != "yolo-polygon"
        and (length == 9 + kind.scored).all()
    ):
        return kind._replace(shape="oriented")
    return kind


def _last(numbers: F64, length: I64) -> F64:
    return numbers[np.arange(len(length)), length - 1]


def _without_ids(numbers: F64, length: I64) -> tuple[F64, I64]:
    last = _last(numbers, length)
    has_id = is_whole(last) & (length > 5)
    return np.where(has_id, last, -1), length - has_id


def _is_tracked(numbers: F64, length: I64, file: F64, request: Request) -> bool:
    """Whether rows end in an id: a whole number that no other row of the same file has."""
    ids = _without_ids(numbers, length)[0]
    file, ids = file[ids >= 0], ids[ids >= 0]
    if request.format == "yolo-track" or not len(ids) or _has_visibility(numbers, length):
        return request.format == "yolo-track"
    if len(np.unique(np.column_stack([file, ids]), axis=0)) < len(ids):
        return False
    if length.max() > 6:
        # A polygon may end on the image's edge, but only a result is likely to do so every time.
        return bool(
            ids.max() > 1
            or (request.role == "source" and (len(ids) == len(length) or length.max() == 7))
        )
    if len(ids) < np.count_nonzero(length == 6) or ids.max() <= 1 or request.format:
        return False
    if ids.min() > 1 and ids.max() <= 100 and request.role == "source":
        request.ask("its sixth column may be track ids, or scores in percent", "yolo-track", "yolo")
    return True


def _check_order(numbers: F64, file: F64, request: Request) -> None:
    """Stop if the numbers show another order, as when boxes leave the image only in this one."""

    def astray(columns: F64, form: boxes.Form) -> float:
        edges = boxes.corners(columns, form)
        inside = (edges > -_SLACK) & (edges < 1 + _SLACK) & np.tile(edges[:, :2] <= edges[:, 2:], 2)
        return float(1 - inside.all(axis=1).mean())

    if len(numbers) > 1 and numbers.shape[1] == 5 and is_whole(numbers[:, 0]).all():
        request.doubt("its second column looks like ids", "class,id,cx,cy,width,height", "yolo")
    scored = numbers.shape[1] == 5
    if scored and _is_ranked(numbers[:, 0], file) and not _is_ranked(numbers[:, 4], file):
        cause = "its rows are ranked by their second column, as if that were the score"
        request.doubt(cause, _SCORE_SECOND + ",".join(boxes.CENTRED), "yolo")
    if (share := astray(numbers[:, :4], boxes.CENTRED)) <= 0.1:
        return
    rivals = {
        f"class,{','.join(x)}" + ",score" * scored: (numbers[:, :4], x) for x in boxes.KINDS[:2]
    }
    if scored:
        rivals = {
            _SCORE_SECOND + ",".join(x): (numbers[:, 1:], x) for x in (boxes.CENTRED, boxes.CORNERS)
        } | rivals
    if fitting := [text for text, rival in rivals.items() if astray(*rival) < share / 5]:
        cause = f"as YOLO rows, {share:.0%} of its boxes reach outside the image"
        request.doubt(cause, *fitting, "yolo")


def _is_ranked(column: F64, file: F64) -> bool:
    """Whether it falls from row to row in each file, as detectors' scores do."""
    steps = np.diff(column)[np.diff(file) == 0]
    return bool((steps < 0).sum() >= 2 * boxes.ENOUGH and not (steps > 0).any())


def _shape(numbers: F64, length: I64, request: Request, listing: Path | None) -> Kind:
    # With the class, points that have two numbers make a row odd.
    scored = bool((length % 2 == 0).mean() > 0.5) and request.role == "source"
    if request.format == "yolo-polygon" or length.min() < length.max():
        return Kind("polygon", scored)
    row = numbers[:, 1 : length[0]]
    count = row.shape[1]
    said = read_text(listing) if listing else ""
    if stated := _KPT_SHAPE.search(said):
        spare = count - 4 - int(stated[1]) * int(stated[2])
        if 0 <= spare <= (request.role == "source"):
            return Kind("pose", bool(spare), int(stated[2]))
    after_triples = (count - 4) % 3
    # Seventeen points of two numbers are COCO's, and far likelier than eleven of three.
    if after_triples <= (request.role == "source") and count != 4 + 2 * 17:
        points = row[:, 4 : count - after_triples]
        if _has_visibility(numbers, length) or (
            _repeats_by_three(points) and _are_inside(row, points, 3)
        ):
            return Kind("pose", after_triples == 1, step=3)
    row = row[:, : count - count % 2]
    in_image = count > 7 and count % 2 == scored and _mostly((abs(row - 0.5) < 1).all(axis=1))
    declared = request.format == "yolo-pose" or "kpt_shape" in said
    if in_image and not declared and _is_outline(row):
        return Kind("polygon", scored)
    if not (declared or (in_image and _are_inside(row, row[:, 4:], 2))):
        cause = f"rows of {length[0]} columns are not plainly YOLO's boxes, polygons or key points"
        request.ask(cause, "yolo-polygon", "yolo-pose", "class,cx,cy,width,height,_,score")
    return Kind("pose", scored)


def _mostly(rows: Bools | np.bool_) -> bool:
    return bool(rows.mean() >= _NEARLY_ALL)


def _has_visibility(numbers: F64, length: I64) -> bool:
    """Whether all that follows the box is labelled key points: x, y, and 0, 1 or 2."""
    whole = length.min() == length.max() > 5 and (length[0] - 5) % 3 == 0
    return bool(whole and np.isin(numbers[:, 7 : length[0] : 3], (0, 1, 2)).all())


def _repeats_by_three(points: F64) -> bool:
    """In x, y and confidence, a number is most like the third next. In a polygon, the second."""
    if points.shape[1] < 6:
        return False
    second, third = (abs(points[:, step:] - points[:, :-step]).mean() for step in (2, 3))
    return bool(third < second)


def _are_inside(row: F64, points: F64, step: int) -> bool:
    """Whether the key points gather in the box. One that is not seen is at 0, 0."""
    x, y = points[:, ::step], points[:, 1::step]
    near = (abs(x - row[:, :1]) <= row[:, 2:3]) & (abs(y - row[:, 1:2]) <= row[:, 3:4])
    return _mostly(near | ((x == 0) & (y == 0)))


def _is_outline(row: F64) -> bool:
    """Whether the first four numbers are two more points of the shape that the others draw."""
    if row.shape[1] == 8 and _mostly(
        (abs(row[:, :2] + row[:, 4:6] - row[:, 2:4] - row[:, 6:]) < 0.005).all(axis=1)
    ):
        return True  # An oriented box, whose diagonals halve each other.
    others = boxes.as_written(boxes.upright(row[:, 4:]), boxes.CENTRED)
    centre, size = others[:, :2], others[:, 2:].max(axis=1)
    first, second = (abs(row[:, at : at + 2] - centre) for at in (0, 2))
    # A box's centre would lie amid its key points, and its width and height anywhere.
    amid = (first < others[:, 2:] / 4).all(axis=1)
    return _mostly(second.max(axis=1) <= 3 * size) and amid.mean() < 1 - _NEARLY_ALL
