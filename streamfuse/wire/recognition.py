"""Says what a value seems to be, once the format of its source has refused it."""

from typing import Any

from streamfuse.wire.decoding import BadRecord, parse_any
from streamfuse.wire.formats import FORMATS
from streamfuse.wire.formats.deepstream_protobuf import is_protobuf
from streamfuse.wire.formats.interface import Format, translated
from streamfuse.wire.framing import split_prefix
from streamfuse.wire.redaction import redacted_text

# A longer value is not parsed again and again.
LONGEST = 256 << 10
FIELDS_SHOWN, LETTERS_SHOWN = 8, 30

_BY_FIELDS = {
    ("@timestamp", "sensor", "object"): (
        "DeepStream's full schema, which has a record for each object and no frame id; set "
        "nvmsgconv's `payload-type` to 1 (minimal) or 2 (protobuf)"
    ),
    ("datamap@timestamp",): "DeepStream's 3D payload, which is not read",
    ("predictions", "top"): "Roboflow's classification, which has no boxes",
    ("predictions", "predicted_classes"): "Roboflow's classification, which has no boxes",
    ("schema", "payload"): "Kafka Connect's envelope; set its `schemas.enable` to false",
    ("specversion", "data"): "a CloudEvent, whose `data` can be read by `format: custom`",
}
_BY_START = {
    b"\xff\xd8\xff": "a JPEG image",
    b"\x89PNG": "a PNG image",
    b"\x1f\x8b": "compressed by gzip; leave compression to the Kafka producer",
    b"\x28\xb5\x2f\xfd": "compressed by zstd; leave compression to the Kafka producer",
    b"Obj\x01": "a whole Avro file; send each record by itself",
    b"\x80\x04\x95": "a Python pickle, which is never read",
    b"\x80\x05\x95": "a Python pickle, which is never read",
    b"{'": "a Python dictionary as `str` prints it; use `json.dumps`",
    b"[{'": "a Python list as `str` prints it; use `json.dumps`",
    b"<": "XML",
}


def explained(error: BadRecord, value: bytes | None, tried: str) -> BadRecord:
    if value and len(value) <= LONGEST and (guess := seems(value, tried)):
        return BadRecord(error.reason, f"{error}. It seems to be {guess}")
    return error


def _has_boxes(format: Format, value: bytes | None) -> bool | None:
    """None if the format refuses it."""
    try:
        return bool(translated(format.parse(value), 0)[0].scores)
    except BadRecord:
        return None


def seems(value: bytes, tried: str) -> str | None:
    """None if it is in the format that was `tried`, and at fault in some other way."""
    found: dict[str, bool | None] = {name: _has_boxes(its, value) for name, its in FORMATS.items()}
    if found.get(tried) is not None:
        return None
    if fitting := next(filter(found.get, found), None):
        return f"in the format {fitting}"
    try:
        return _parsed(parse_any(value))
    except BadRecord:
        return _unparsed(value)


def _parsed(document: Any) -> str:
    if isinstance(document, list):
        first = next(iter(document), None)
        if not isinstance(first, dict):
            return "a list"
        return _known(first) or f"a list of objects with {_fields(first)}"
    if not isinstance(document, dict):
        return "a single number or word"
    return _known(document) or f"an object with {_fields(document)}"


def _known(document: dict[Any, Any]) -> str | None:
    return next((name for fields, name in _BY_FIELDS.items() if document.keys() >= {*fields}), None)


def _fields(document: dict[Any, Any]) -> str:
    names = [repr(redacted_text(str(name))[:LETTERS_SHOWN]) for name in [*document][:FIELDS_SHOWN]]
    more = " and more" if len(document) > len(names) else ""
    return f"the fields {', '.join(names)}{more}" if names else "no fields"


def _unparsed(value: bytes) -> str:
    for start, name in _BY_START.items():
        if value.startswith(start):
            return name
    if (schema := split_prefix(value)[0]) is not None:
        return (
            f"Avro or protobuf with the Schema Registry id {schema}; for Avro, set "
            "`kafka.schema_registry` or the source's `avro_schema`"
        )
    if is_protobuf(value):
        return "protobuf, of which only DeepStream's `Frame` is read"
    if value.lstrip()[:1] in (b"{", b"["):
        return "JSON that is broken or cut short"
    return "plain text" if value.isascii() else "binary data, such as Avro or protobuf"
