"""A record's boxes, of whatever shape, and the record in an image of another size."""

from functools import lru_cache

import msgspec
import numpy as np

from streamfuse.core.arrays import F32
from streamfuse.core.records import Record
from streamfuse.details import moved
from streamfuse.shapes.catalog import shape_of
from streamfuse.shapes.planes import Size, affine
from streamfuse.shapes.transforms import warp
from streamfuse.wire.messages import numbers_in

_scaling = lru_cache(maxsize=256)(affine)


def rows_of(record: Record) -> F32:
    return np.frombuffer(record.boxes, np.float32).reshape(-1, numbers_in(record))


def scaled(record: Record, across: float, down: float, size: Size) -> Record:
    """A copy, which is then of an image of that `size`."""
    matrix = _scaling(across, down)
    boxes = warp(record.boxes, matrix, shape=shape_of(rows_of(record)))
    return msgspec.structs.replace(record, boxes=boxes, details=moved(record.details, matrix, size))
