"""Writes the JSON Schemas and docs/reference.md from the code: `make schemas`.

Tests fail if they are out of date.
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from schemas.descriptions import meanings
from schemas.reference import reference
from streamfuse.model.format import Model
from streamfuse.service.settings.schema import Settings
from streamfuse.wire.fused import FusedMessage
from streamfuse.wire.messages import SHAPE_FIELDS, Label, WholeMessage

REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def _message(kind: type) -> dict[str, Any]:
    schema: dict[str, Any] = (parts := msgspec.json.schema(kind)["$defs"]).pop(kind.__name__)
    schema["$defs"] = parts
    properties = schema["properties"]
    if kind is WholeMessage:
        schema["title"] = "Message"
        schema["anyOf"] = [{"required": [name]} for name in ("boxes", *SHAPE_FIELDS.values())]
        properties["names"] = msgspec.json.schema(list[Label] | None)
    schema["description"] = schema["description"].partition("\n")[0]
    for names, text in meanings(kind).items():
        for name in names:
            properties[name]["description"] = text
    return schema


def settings_schema() -> dict[str, Any]:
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
        "settings": settings_schema(),
    }
    return {
        f"{name}.schema.json": json.dumps(DIALECT | document, indent=2) + "\n"
        for name, document in documents.items()
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        Path(__file__).with_name(name).write_text(text)
    REFERENCE.write_text(reference(settings_schema()))
