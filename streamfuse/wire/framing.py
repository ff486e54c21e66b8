"""What serializers put around a value: a Schema Registry's prefix, a byte order mark, quotes."""

from codecs import BOM_UTF8
from uuid import UUID

import msgspec

# A schema's number, or its GUID.
SchemaId = int | UUID

# By Confluent's magic byte, the length of the prefix that it starts.
_PREFIX_BYTES = {0: 5, 1: 17}


def split_prefix(value: bytes) -> tuple[SchemaId | None, bytes]:
    """The schema that a value names, if it names one, and the rest of the value."""
    size = _PREFIX_BYTES.get(value[0]) if value else None
    if size is None or len(value) < size:
        return None, value
    return UUID(bytes=value[1:size]) if value[0] else int.from_bytes(value[1:size]), value[size:]


def is_json(text: bytes) -> bool:
    """Whether it has the ends of a JSON object or list."""
    text = text.strip()
    return text[:1] + text[-1:] in (b"{}", b"[]")


def bare_json(value: bytes) -> bytes:
    value = split_prefix(value)[1].removeprefix(BOM_UTF8)
    # A producer that serializes to JSON was given JSON text.
    return msgspec.json.decode(value, type=str).encode() if value[:1] == b'"' else value
