"""DeepStream's protobuf payload: the message `nv.Frame`, of which only some fields are declared."""

import re
from functools import cache
from typing import Any

from streamfuse.core.errors import InputError
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.extras import require

# Its first field is a version such as "4.0". A Schema Registry's prefix may come before it.
_START = re.compile(rb"(?:\x00.{4}\x00)?(?=\n[\x01-\x08]\d)", re.DOTALL)
# By message, its fields in the order of their numbers, with their types.
_MESSAGES = {
    "Frame": {
        "version": "string",
        "id": "string",
        "timestamp": "Time",
        "sensorId": "string",
        "objects": "Object",
    },
    "Time": {"seconds": "int64", "nanos": "int32"},
    "Object": {"id": "string", "bbox": "Box", "type": "string", "confidence": "float"},
    "Box": dict.fromkeys(("leftX", "topY", "rightX", "bottomY"), "float"),
}


def is_protobuf(value: bytes) -> re.Match[bytes] | None:
    """If it is, where the message starts is the end of the match."""
    return _START.match(value)


def parse_frame(value: bytes) -> Any:
    kind, undecodable = _frame_class()
    try:
        frame = kind.FromString(value)
    except undecodable:
        raise BadRecord("malformed", "it is not DeepStream's protobuf `Frame`") from None
    if not frame.objects:
        # Protobuf skips what it does not know, so another message could pass for an empty frame.
        frame.DiscardUnknownFields()
        if frame.ByteSize() != len(value) or not frame.id:
            raise BadRecord("invalid", "it has no objects, and other fields than DeepStream's")
    return frame


@cache
def _frame_class() -> tuple[Any, type[Exception]]:
    """Built here, since generated code would tie us to one version of protobuf."""
    try:
        require("protobuf", "DeepStream's protobuf")
    except InputError as error:
        raise BadRecord("invalid", str(error)) from None
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.message import DecodeError

    file = descriptor_pb2.FileDescriptorProto(name="frame.proto")
    for message, fields in _MESSAGES.items():
        declared = file.message_type.add(name=message)
        for number, (name, kind) in enumerate(fields.items(), 1):
            label = "LABEL_REPEATED" if name == "objects" else "LABEL_OPTIONAL"
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            declared.field.add(name=name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Frame")), DecodeError
