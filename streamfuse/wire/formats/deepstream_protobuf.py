"""DeepStream's protobuf payload: the message `nv.Frame`, of which only some fields are declared."""

import re
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from streamfuse.core.errors import InputError
from streamfuse.wire.decoding import BadRecord, float32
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
    # Its details are left as bytes here, so that a fault in one does not cost the frame.
    "Object": {"id": "string", "bbox": "Box", "type": "string", "confidence": "float"}
    | dict.fromkeys(("info", "embedding", "pose", "bbox3d"), "bytes"),
    "Box": dict.fromkeys(("leftX", "topY", "rightX", "bottomY"), "float"),
    "Entry": {"key": "string", "value": "string"},
    "Embedding": {"vector": "float"},
    "Pose": {"type": "string", "keypoints": "Keypoint"},
    "Keypoint": {"name": "string", "coordinates": "float"},
    "Box3d": {"packed": "bytes", "embeddings": "Embedding"},
}
_NUMBERS = {"objects": 5, "bbox3d": 14}
_REPEATED = {"objects", "info", "vector", "keypoints", "coordinates", "embeddings"}
# Before a name: that message with its objects unread, merged, or with the merged edges as bytes.
_BARE, _MERGED, _PACKED = "Bare", "Merged", "Packed"
_VIEWS = {
    _BARE + "Frame": _MESSAGES["Frame"] | {"objects": "bytes"},
    _MERGED + "Frame": {"objects": _MERGED + "Object"},
    _MERGED + "Object": _MESSAGES["Object"] | {"bbox": _MERGED + "Box"},
    _MERGED + "Box": _MESSAGES["Box"],
    _PACKED + "Box": dict.fromkeys(_MESSAGES["Box"], "bytes"),
}
_COLUMNS = attrgetter(*_MESSAGES["Box"])
_EDGES = [attrgetter(f"bbox.{name}") for name in _MESSAGES["Box"]]
# A 3D box has up to 12 numbers, so more bytes than that many floats are doubles.
_FLOAT_BYTES = 48


def is_protobuf(value: bytes) -> re.Match[bytes] | None:
    """If it is, where the message starts is the end of the match."""
    return _START.match(value)


def frame_of(value: bytes) -> Any:
    """With its objects left as bytes."""
    frame = _parsed(_BARE + "Frame", value)
    if not frame.objects:
        # Protobuf skips what it does not know, so another message could pass for an empty one.
        frame.DiscardUnknownFields()
        if frame.ByteSize() != len(value) or not frame.id:
            raise BadRecord("invalid", "it has no objects, and other fields than DeepStream's")
    return frame


class Columns:
    """A frame's `count` objects, read a field at a time, as reading each is ten times slower.

    Protobuf merges the messages that a single field is given, and joins their repeated fields. So
    the frame is parsed as if it had one object, all of whose fields repeat. Such a column lacks
    the objects in which that field is 0 or empty, and so is of use only if it is whole.
    """

    __slots__ = "_count", "_merged", "_objects", "_value"

    def __init__(self, value: bytes, count: int) -> None:
        self._value, self._count = value, count
        self._merged = _parsed(_MERGED + "Frame", value).objects
        self._objects: list[Any] = []

    @property
    def objects(self) -> list[Any]:
        self._objects = self._objects or _parsed("Frame", self._value).objects[:]
        return self._objects

    def of_objects(self, name: str) -> list[Any]:
        column: list[Any] = getattr(self._merged, name)[:]
        return column if len(column) == self._count else [*map(attrgetter(name), self.objects)]

    def edges(self) -> bytes:
        """As float32, box by box."""
        # Written out and read as bytes, a column is float32 without Python having seen a number.
        (merged := self._merged.bbox).DiscardUnknownFields()
        columns = [*_COLUMNS(_parsed(_PACKED + "Box", merged.SerializeToString()))]
        if short := [at for at, its in enumerate(columns) if len(its) != 4 * self._count]:
            objects = self.objects
            if len(short) == 4 and not all(o.HasField("bbox") or o.bbox3d for o in objects):
                raise BadRecord("invalid", "an object has no `bbox`")
            for at in short:
                columns[at] = float32([*map(_EDGES[at], objects)])
        return np.ndarray((self._count, 4), np.float32, b"".join(columns), order="F").tobytes()

    def has_details(self) -> bool:
        """Other than a track's id."""
        merged = self._merged
        return bool(merged.info or merged.embedding or merged.pose or merged.bbox3d)


def details_of(found: Any) -> dict[str, Any]:
    """What an object has besides its box, as protobuf's JSON would have it."""
    details: dict[str, Any] = {"id": found.id}
    if found.info:
        entries = (_parsed("Entry", each) for each in found.info)
        details["info"] = {entry.key: entry.value for entry in entries}
    if found.embedding:
        details["embedding"] = _vector(_parsed("Embedding", found.embedding))
    if found.pose:
        pose = _parsed("Pose", found.pose)
        points = [{"name": its.name, "coordinates": its.coordinates[:]} for its in pose.keypoints]
        details["pose"] = {"type": pose.type, "keypoints": points}
    if found.bbox3d:
        box = _parsed("Box3d", found.bbox3d)
        kind = np.dtype("<f8" if len(box.packed) > _FLOAT_BYTES else "<f4")
        numbers = np.frombuffer(box.packed, kind, len(box.packed) // kind.itemsize).tolist()
        details["bbox3d"] = {"coordinates": numbers, "embeddings": [*map(_vector, box.embeddings)]}
    return details


def _vector(embedding: Any) -> dict[str, list[float]]:
    return {"vector": embedding.vector[:]}


def _parsed(message: str, value: bytes) -> Any:
    kinds, undecodable = _classes()
    try:
        return kinds[message].FromString(value)
    except undecodable:
        name = message.removeprefix(_BARE).removeprefix(_MERGED)
        raise BadRecord("malformed", f"it is not DeepStream's protobuf `{name}`") from None


@cache
def _classes() -> tuple[dict[str, Any], type[Exception]]:
    """Built here, since generated code would tie us to one version of protobuf."""
    try:
        require("protobuf", "DeepStream's protobuf")
    except InputError as error:
        raise BadRecord("invalid", str(error)) from None
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.message import DecodeError

    file = descriptor_pb2.FileDescriptorProto(name="frame.proto")
    messages = _MESSAGES | _VIEWS
    for message, fields in messages.items():
        declared = file.message_type.add(name=message)
        for number, (name, kind) in enumerate(fields.items(), 1):
            repeats = kind not in _VIEWS if message.startswith(_MERGED) else name in _REPEATED
            label = "LABEL_REPEATED" if repeats else "LABEL_OPTIONAL"
            typed = {"type_name": kind} if kind in messages else {"type": f"TYPE_{kind.upper()}"}
            field = declared.field.add(
                name=name, number=_NUMBERS.get(name, number), label=label, **typed
            )
            if repeats and kind == "float":
                field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    described = {name: pool.FindMessageTypeByName(name) for name in messages}
    return {n: message_factory.GetMessageClass(its) for n, its in described.items()}, DecodeError
