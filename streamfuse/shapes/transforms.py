"""Moves one record's boxes, as its source's geometry says."""

from functools import lru_cache

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.core.errors import InputError
from streamfuse.core.records import Record
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.box import BOX, Box
from streamfuse.shapes.geometry import Geometry
from streamfuse.shapes.planes import Size, affine
from streamfuse.shapes.shape import Shape, put
from streamfuse.shapes.spot import Spot

CORNERS, CORNER_AND_SIDES, CENTRE_AND_SIDES = range(3)
_FORMS = {None: CORNERS, "xyxy": CORNERS, "xywh": CORNER_AND_SIDES, "cxcywh": CENTRE_AND_SIDES}


@kernel
def _warp(shape: Shape, given: F32, form: int, matrix: F64) -> F32:
    out, wide = np.empty(given.shape, np.float32), np.empty((1, len(shape)))
    for row in range(len(given)):
        put(wide, 0, shape.at(given, row))
        for axis in range(2 * (form != CORNERS)):
            wide[0, axis] -= wide[0, axis + 2] / 2 if form == CENTRE_AND_SIDES else 0.0
            wide[0, axis + 2] += wide[0, axis]
        box = shape.at(wide, 0)
        put(out, row, box.transformed(matrix))
        # An invalid box must stay so, to be dropped and counted.
        if not box.is_valid():
            out[row, 0] = np.nan
    return out


def warp(boxes: bytes, matrix: F64, form: int = CORNERS, shape: Shape = BOX) -> bytes:
    """Only upright boxes have another `form` than CORNERS."""
    given = np.frombuffer(boxes, np.float32).reshape(-1, len(shape))
    return _warp(shape, given, form, matrix).tobytes()


class Correction:
    """On a floor, boxes stay upright and in their image: the output shows them as its members."""

    def __init__(self, geometry: Geometry, shape: Shape = BOX) -> None:
        self._geometry, self._on_floor = geometry, isinstance(shape, Spot)
        self._shape = BOX if self._on_floor else shape
        self._form = _FORMS[geometry.boxes] if isinstance(self._shape, Box) else CORNERS
        self.for_size = lru_cache(maxsize=64)(self._work_out)

    def apply(self, record: Record) -> None:
        matrix, record.width, record.height = self.for_size(record.width, record.height)
        if matrix is not None:
            record.boxes = warp(record.boxes, matrix, self._form, self._shape)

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
