"""Makes a record of all that a message says, in the shape and the image that are fused."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.core.details import KINDS
from streamfuse.core.errors import InputError
from streamfuse.core.options import ShapeName
from streamfuse.core.records import Record
from streamfuse.details import moved
from streamfuse.shapes.catalog import SHAPES, as_shape, oriented_from
from streamfuse.shapes.geometry import Geometry
from streamfuse.shapes.planes import affine
from streamfuse.shapes.transforms import Correction
from streamfuse.shapes.units import REACH
from streamfuse.wire.decoding import BadRecord, Decoder
from streamfuse.wire.described import Description
from streamfuse.wire.formats.interface import Said
from streamfuse.wire.messages import CORNERS, Message
from streamfuse.wire.shaped import shaped_rows


@dataclass
class Completion:
    """For the messages of one source that have one geometry, and are fused in one shape.

    Attributes:
        kinds: the details that are wanted.
        url: what becomes of an attribute that holds a URL.
        note: is told what the source's owner should know.
    """

    decoder: Decoder
    shape: ShapeName = "box"
    geometry: Geometry = field(default_factory=Geometry)
    kinds: Collection[str] = KINDS
    url: Callable[[str], str] = str
    note: Callable[[str], None] = lambda _: None

    @cached_property
    def upright(self) -> Correction | None:
        """For upright boxes, if they need any."""
        on_floor = self.shape == "floor"
        plain = self.geometry == Geometry() and not on_floor
        return None if plain else Correction(self.geometry, SHAPES["floor" if on_floor else "box"])

    @cached_property
    def _shaped(self) -> Correction | None:
        given = self.geometry
        if self.shape == "box3d":
            # They are in no image, so no image's size may scale them.
            given = Geometry(homography=given.homography, points=given.points)
        return None if given == Geometry() else Correction(given, SHAPES[self.shape])

    def record(self, message: Message, said: Said) -> Record:
        try:
            return self._record(message, said, "box" if self.shape == "floor" else self.shape)
        except InputError as error:
            raise BadRecord(getattr(error, "reason", "invalid"), str(error)) from None

    def _record(self, message: Message, said: Said, shape: ShapeName) -> Record:
        if shape == "box" and self.upright and not any(said.values()):
            self.upright.apply(record := self.decoder.pack(message))
            return record
        if (rows := shaped_rows(message, said, shape, self.note)) is None:
            record = self.decoder.pack(message)
        else:
            message.boxes = rows.tobytes()
            record = self.decoder.pack(message, rows.shape[1])
        stated = (record.width, record.height) if record.width and record.height else None
        image = self.geometry.letterbox or stated or self.geometry.size
        # Cameras that share a floor have no image in common.
        kinds = {*self.kinds} & {"attributes"} if self.shape == "floor" else self.kinds
        found = Description(said, len(record.labels) // 2, kinds, self.decoder.limits.message_bytes)
        found.read(image, self.url)
        if found.details and found.details.extent:
            self.note("sends polygons but no image size; set its `geometry.size`")
        matrix = self._place(record, rows, shape)
        record.details, record.bulk, record.fault = found.details, found.bulk, found.fault
        if found.details and matrix is not None and shape != "box3d":
            size = (record.width, record.height) if record.width and record.height else None
            # Only fractions are scaled where the geometry says nothing.
            fractions = self.geometry.normalised or self.geometry.leaves_unit_open
            covered = (1, 1) if fractions else image
            same = np.array_equal(matrix, np.eye(3))
            record.details = found.details if same else moved(found.details, matrix, size, covered)
        return record

    def _place(self, record: Record, rows: F32 | None, shape: ShapeName) -> F64 | None:
        """Corrects its boxes and its size. Returns the matrix by which they went, if any."""
        if shape == "box3d":
            record.width = record.height = None
        correction = self.upright if rows is None and shape != "box3d" else self._shaped
        matrix = correction.for_size(record.width, record.height)[0] if correction else None
        corners = rows is not None and rows.shape[1] == CORNERS
        if corners:
            record.boxes = b""
        if correction:
            correction.apply(record)
        if rows is not None and corners:
            # A rectangle is one only in pixels, so its corners go there before it is fitted.
            guessed = matrix is None and self.geometry.leaves_unit_open and _are_fractions(rows)
            if guessed and record.width and record.height:
                matrix = affine(record.width, record.height)
            record.boxes = _packed(oriented_from(_mapped(rows, matrix)))
        elif rows is None and shape == "oriented":
            record.boxes = _packed(
                as_shape(np.frombuffer(record.boxes, "<f4").reshape(-1, 4), shape)
            )
        return matrix


def _are_fractions(rows: F32) -> bool:
    return not (abs(rows) >= REACH).any()


@np.errstate(all="ignore")
def _mapped(rows: F32, matrix: F64 | None) -> F64:
    points = rows.reshape(-1, 4, 2).astype(np.float64)
    if matrix is None:
        return points
    placed: F64 = points @ matrix[:, :2].T + matrix[:, 2]
    return placed[..., :2] / placed[..., 2:]


@np.errstate(all="ignore")
def _packed(boxes: Any) -> bytes:
    return np.asarray(boxes, "<f4").tobytes()
