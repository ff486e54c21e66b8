"""The message that a detector sends, as msgpack or JSON."""

import re
import struct
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec import UNSET, Meta, UnsetType

from streamfuse.core.details import KINDS, Attributes
from streamfuse.core.errors import InputError
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.labels import as_given
from streamfuse.core.options import NUMBERS, ShapeName

MAX_TEXT = 256
MAX_FRAME = (1 << 63) - 1

Text = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)]
Label = (
    Annotated[str, Meta(max_length=MAX_TEXT)] | Annotated[int, Meta(ge=-MAX_FRAME, le=MAX_FRAME)]
)
Whole = Annotated[int, Meta(ge=0, le=MAX_FRAME)]
FrameId = Whole | Text
Side = Annotated[int, Meta(ge=0, le=1 << 24)]
# JavaScript writes NaN as null, and large integers as floats.
Number = float | None
Time = Whole | Annotated[float, Meta(ge=0, le=9e18)]

# `boxes` are upright, and each other shape has a field of its own.
SHAPE_FIELDS: dict[ShapeName, str] = {"oriented": "oriented_boxes", "box3d": "boxes_3d"}
# An oriented box may also come as the x and y of four corners.
CORNERS = 8
ROW_LENGTHS = (*(NUMBERS[shape] for shape in SHAPE_FIELDS), CORNERS)
_BY_LENGTH = {NUMBERS[shape]: name for shape, name in SHAPE_FIELDS.items()}

_DIGITS = re.compile(r"([0-9]{1,19})(?:\.0*)?")


class Message(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One source's upright boxes for one frame: all that most messages have.

    Attributes:
        v: the format's version, 1.
        stream: the camera's name, of up to 256 characters. The Kafka key can stand in for it.
        frame: the frame's id, which is the same in every source: a rising number, or any text.
        time_ns: the capture time, in nanoseconds since the Unix epoch.
        version: the detector's own version.
        width, height: the size of the image that the boxes refer to.
        boxes: each box's corners, as x1, y1, x2, y2. Packed: float32.
        scores: one for each box, on any scale, higher for surer. Packed: float32.
        labels: a name or an id for each box; by default `object`. Packed: uint16 ids.
        names: the list that the ids index. It also says that the source knows no other labels.
    """

    v: Literal[1] | UnsetType = UNSET
    stream: Text | Whole | None = None
    frame: FrameId | None = None
    time_ns: Time | None = None
    version: str | int | float | None = None
    width: Side | None = None
    height: Side | None = None
    boxes: bytes | list[tuple[Number, Number, Number, Number]]
    scores: bytes | list[Number]
    labels: bytes | list[Label] | None = None
    # Left unparsed: it can be long, and seldom differs from the last message's.
    names: msgspec.Raw = cast(msgspec.Raw, UNSET)


class RunLengths(msgspec.Struct):
    """COCO's, compressed or not. `size` is the height and width."""

    size: tuple[int, int]
    counts: str | list[int]


class WholeMessage(Message, kw_only=True):
    """One source's detections for one frame. Unknown fields are taken to be among `fields`.

    Attributes:
        oriented_boxes: the centre's x and y, width, height and angle in radians; or four corners.
            Packed: float32.
        boxes_3d: the centre's x, y and z, length, width, height and yaw in radians. Packed:
            float32.
        attributes: for each box, an object of anything, such as a plate's text.
        masks: for each box, null, or COCO's run lengths or polygons. Polygons need the image's
            size.
        keypoints: for each box, null, or each point's x, y and perhaps confidence. Packed: float32,
            three a point.
        track_ids: the source's own ids, which become the attribute `track_id`.
        fields: the frame's own data, such as a link to its image. Unknown fields count too.
    """

    boxes: bytes | list[list[Number]] | None = None  # type: ignore[assignment]
    oriented_boxes: bytes | list[list[Number | tuple[Number, Number]]] | None = None
    boxes_3d: bytes | list[list[Number]] | None = None
    attributes: list[Attributes | None] | None = None
    masks: list[RunLengths | list[Any] | None] | None = None
    keypoints: bytes | list[list[Number | list[Number]] | None] | None = None
    track_ids: bytes | list[int] | None = None
    fields: dict[str, Any] | None = None


_encode = msgspec.msgpack.Encoder().encode
_split = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode


def pack_fields(
    fields: Mapping[str, Any], taken: Collection[str] = Message.__struct_fields__
) -> dict[str, msgspec.Raw]:
    """A sender's own fields, for `with_fields`."""
    for name in fields:
        if not isinstance(name, str) or name in taken:
            raise InputError(f"a field of your own cannot be named {name!r}")
    try:
        return {name: msgspec.Raw(_encode(value)) for name, value in fields.items()}
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"fields cannot be sent: {error}") from None


def with_fields(message: bytes, fields: Mapping[str, Any]) -> bytes:
    return _encode({**_split(message), **fields})


def frame_number(id: int | str) -> int | None:
    """None for text that is no number."""
    if isinstance(id, int):
        return id
    digits = _DIGITS.fullmatch(id)
    return int(digits[1]) if digits and int(digits[1]) <= MAX_FRAME else None


def numbers_in(report: SourceDetections) -> int:
    """How many each of its boxes has."""
    return len(report.boxes) // len(report.scores) if report.scores else 4


def field_for(numbers: int) -> str:
    """The one for boxes of so many numbers."""
    return _BY_LENGTH.get(numbers, "boxes")


def write_message(
    stream: str, frame: int | str, report: SourceDetections, fields: dict[str, Any] | None = None
) -> bytes:
    """A report in the packed form."""
    own: dict[str, Any] = {field_for(numbers_in(report)): report.boxes, "fields": fields}
    own |= {kind: getattr(report.details, kind, None) for kind in KINDS}
    given: dict[str, Any] = {name: its for name, its in own.items() if its is not None}
    message = (Message if given.keys() == {"boxes"} else WholeMessage)(
        v=1,
        stream=stream,
        frame=frame,
        time_ns=report.time_ns,
        version=report.version,
        width=report.width,
        height=report.height,
        scores=report.scores,
        labels=report.labels,
        **given,
    )
    names = report.names.labels
    if report.names.declared:
        message.names = msgspec.Raw(_encode(names))
    else:
        # Sending `names` would claim that the source knows no other label.
        labels = [as_given(label) for label in names]
        ids = memoryview(report.labels).cast("H")
        listed = [labels[at] if at < len(labels) else "" for at in ids]
        try:
            message.labels = struct.pack(f"<{len(listed)}H", *listed)
        except struct.error:
            message.labels = listed
    return _encode(message)
