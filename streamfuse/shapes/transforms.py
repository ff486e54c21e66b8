"""Moves one record's boxes, as its source's geometry says."""

from functools import lru_cache

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.core.errors import InputError
from streamfuse.core.records import Record
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.geometry import Geometry
from streamfuse.shapes.planes import Size, affine

CORNERS, CORNER_AND_SIDES, CENTRE_AND_SIDES = range(3)
_FORMS = {None: CORNERS, "xyxy": CORNERS, "xywh": CORNER_AND_SIDES, "cxcywh": CENTRE_AND_SIDES}


@step
def mapped(matrix: F64, x: float, y: float) -> tuple[float, float]:
    w = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
    across = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]
    return across / w, (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]) / w


@kernel
def _warp(given: F32, form: int, matrix: F64) -> F32:
    """The box through the midpoints of the edges: one around the corners would grow in a turn."""
    out = np.empty(len(given), np.float32)
    for at in range(0, len(given) - 3, 4):
        x1, y1 = np.float64(given[at]), np.float64(given[at + 1])
        x2, y2 = np.float64(given[at + 2]), np.float64(given[at + 3])
        if form == CENTRE_AND_SIDES:
            x1, y1 = x1 - x2 / 2, y1 - y2 / 2
        if form != CORNERS:
            x2, y2 = x1 + x2, y1 + y2
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        (ax, ay), (bx, by) = mapped(matrix, x1, y), mapped(matrix, x2, y)
        (cx, cy), (dx, dy) = mapped(matrix, x, y1), mapped(matrix, x, y2)
        out[at], out[at + 1] = min(ax, bx, cx, dx), min(ay, by, cy, dy)
        out[at + 2], out[at + 3] = max(ax, bx, cx, dx), max(ay, by, cy, dy)
        # An invalid box must stay so, to be dropped and counted.
        if not (x1 < x2 and y1 < y2 and np.isfinite(x + y)):
            out[at] = np.nan
    return out


def warp(boxes: bytes, matrix: F64, form: int = CORNERS) -> bytes:
    return _warp(np.frombuffer(boxes, np.float32), form, matrix).tobytes()


class Correction:
    """On a floor, boxes stay in their image: the output shows them as its members."""

    def __init__(self, geometry: Geometry, on_floor: bool) -> None:
        self._geometry, self._on_floor, self._form = geometry, on_floor, _FORMS[geometry.boxes]
        self._for_size = lru_cache(maxsize=64)(self._work_out)

    def apply(self, record: Record) -> None:
        matrix, record.width, record.height = self._for_size(record.width, record.height)
        if matrix is not None:
            record.boxes = warp(record.boxes, matrix, self._form)

    def _work_out(
        self, width: int | None, height: int | None
    ) -> tuple[F64 | None, int | None, int | None]:
        geometry, matrix = self._geometry, np.eye(3)
        size = (width, height) if width and height else geometry.size
        if size == geometry.letterbox:
            size = geometry.size or size
        if geometry.normalised or geometry.letterbox:
            if size is None:
                raise InputError("it states no image size, so set its `geometry.size`")
            matrix = _into_image(geometry, size)
        if geometry.matrix is not None:
            if size and geometry.size:
                matrix = affine(geometry.size[0] / size[0], geometry.size[1] / size[1]) @ matrix
            matrix, size = matrix if self._on_floor else geometry.matrix @ matrix, None
        elif self._on_floor:
            raise InputError("it has no `homography` or `points` for this stream, as a floor needs")
        unchanged = self._form == CORNERS and np.array_equal(matrix, np.eye(3))
        width, height = size or (None, None)
        return None if unchanged else matrix, width, height


def _into_image(geometry: Geometry, size: Size) -> F64:
    frame = geometry.letterbox or size
    shrink = min(frame[0] / size[0], frame[1] / size[1])
    share = 0 if geometry.padding == "corner" else 0.5
    left, top = (share * (outer / shrink - inner) for outer, inner in zip(frame, size, strict=True))
    unpad = affine(1 / shrink, 1 / shrink, -left, -top)
    return unpad @ affine(*frame) if geometry.normalised else unpad
