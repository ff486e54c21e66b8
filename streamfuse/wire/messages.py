"""The message that a detector sends, as msgpack or JSON."""

import re
import struct
from collections.abc import Mapping
from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec import UNSET, Meta, UnsetType

from streamfuse.core.errors import InputError
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.labels import as_given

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

_DIGITS = re.compile(r"([0-9]{1,19})(?:\.0*)?")


class Message(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One source's detections for one frame. Unknown fields are ignored."""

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


_encode = msgspec.msgpack.Encoder().encode
_split = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode


def pack_fields(fields: Mapping[str, Any]) -> dict[str, msgspec.Raw]:
    """A sender's own fields, for `with_fields`."""
    for name in fields:
        if not isinstance(name, str) or name in Message.__struct_fields__:
            raise InputError(f"a field of your own cannot be named {name!r}")
    try:
        return {name: msgspec.Raw(_encode(value)) for name, value in fields.items()}
    except (TypeError, OverflowError) as error:
        raise InputError(f"fields cannot be sent: {error}") from None


def with_fields(message: bytes, fields: Mapping[str, msgspec.Raw]) -> bytes:
    return _encode({**_split(message), **fields})


def frame_number(id: int | str) -> int | None:
    """None for text that is no number."""
    if isinstance(id, int):
        return id
    digits = _DIGITS.fullmatch(id)
    return int(digits[1]) if digits and int(digits[1]) <= MAX_FRAME else None


def write_message(stream: str, frame: int | str, report: SourceDetections) -> bytes:
    """A report in the packed form."""
    message = Message(
        v=1,
        stream=stream,
        frame=frame,
        time_ns=report.time_ns,
        version=report.version,
        width=report.width,
        height=report.height,
        boxes=report.boxes,
        scores=report.scores,
        labels=report.labels,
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
