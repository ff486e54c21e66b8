"""Writes the JSON Schemas from the code: `make schemas`. A test fails if they are out of date."""

import json
from pathlib import Path
from typing import Any

import msgspec

from streamfuse.model.format import Model
from streamfuse.service.settings.schema import Settings
from streamfuse.wire.fused import FusedMessage
from streamfuse.wire.messages import SHAPE_FIELDS, Label, WholeMessage

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
FIELDS = {
    "stream": "The camera's name. Also send it as the Kafka key, which can stand in for it.",
    "frame": "The frame's number, or any text, alike in every source. Needless if matched by time.",
    "frame_id": "The id that the sources sent, if that is text. `frame` then counts such ids.",
    "time_ns": "Capture time, in nanoseconds since the Unix epoch.",
    "boxes": "x1, y1, x2, y2 for each box. Packed: little-endian float32.",
    "scores": "One for each box. Packed: little-endian float32.",
    "labels": "A name or an id for each box. Packed: little-endian uint16 ids.",
    "names": "The list that label ids index.",
    "members": "For each box, its index in each of `sources`, or -1. Packed: little-endian int32.",
    "track_ids": "For each box, its object within the stream, or -1. Packed: little-endian int64.",
    "velocities": "For each box, its centre's x and y a frame id. Packed: little-endian float32.",
    "carried": "For each box, whether no source saw it in this frame. Packed: a byte each.",
    "oriented_boxes": "Centre x, y, width, height, radians; in, also 4 corners. Packed: float32.",
    "boxes_3d": "Centre x, y, z, length, width, height, yaw in radians. Packed: float32.",
    "attributes": "For each box, an object of whatever else is known of it.",
    "masks": "For each box, null or COCO's run lengths; in, also COCO's polygons.",
    "keypoints": "For each box, null or each point's x, y and confidence.",
    "fields": "The frame's own, such as its image's URI. In a fused message they go by source.",
    "omitted": "By kind, how many details and fields were left out to fit the topic.",
}


def _message(kind: type) -> dict[str, Any]:
    schema: dict[str, Any] = (parts := msgspec.json.schema(kind)["$defs"]).pop(kind.__name__)
    schema["$defs"] = parts
    properties = schema["properties"]
    if kind is WholeMessage:
        schema["title"] = "Message"
        schema["anyOf"] = [{"required": [name]} for name in ("boxes", *SHAPE_FIELDS.values())]
        properties["names"] = msgspec.json.schema(list[Label] | None)
    for name in FIELDS.keys() & properties.keys():
        properties[name]["description"] = FIELDS[name]
    return schema


def _settings() -> dict[str, Any]:
    schema = Settings.model_json_schema()
    for section in schema, *schema["$defs"].values():
        for field in section["properties"].values():
            default = field.get("default")
            if isinstance(default, dict):
                del field["default"]
            elif isinstance(default, float) and field.get("type") == "string":
                field["default"] = f"{default:g}s"
    return schema


def schemas() -> dict[str, str]:
    documents = {
        "detections": _message(WholeMessage),
        "fused": _message(FusedMessage),
        "model": msgspec.json.schema(Model),
        "settings": _settings(),
    }
    return {
        f"{name}.schema.json": json.dumps(DIALECT | document, indent=2) + "\n"
        for name, document in documents.items()
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        Path(__file__).with_name(name).write_text(text)
