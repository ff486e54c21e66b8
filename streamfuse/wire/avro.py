"""Turns Avro into msgpack, so that every format can be sent as Avro."""

import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamfuse.core.errors import BusError, InputError
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.extras import require
from streamfuse.wire.framing import SchemaId, is_json, split_prefix
from streamfuse.wire.naming import REPLAYED, Entry, header

# Confluent's serializers can put the prefix here, and leave the value bare.
SCHEMA_HEADER = "__value_schema_id"

_to_msgpack = msgspec.msgpack.Encoder().encode


class Schema:
    """`references` are the texts of the schemas that it uses, each after those that it uses."""

    def __init__(self, text: str, references: Sequence[str] = ()) -> None:
        require("avro", "Avro")
        import fastavro

        named: dict[str, Any] = {}
        try:
            for each in *references, text:
                self._parsed = fastavro.parse_schema(json.loads(each), named)
        except Exception as error:
            # It raises whatever the fault happens to cause.
            raise InputError(f"it is no Avro schema: {error!r}"[:300]) from None
        self._read = fastavro.schemaless_reader

    def transcode(self, body: bytes) -> bytes | None:
        """None if it does not fit. Avro has no tags, so only its length can show that."""
        try:
            document = self._read(file := io.BytesIO(body), self._parsed)
            return _to_msgpack(document) if file.tell() == len(body) else None
        except Exception:
            return None


# By id: a registry's schema, or why its values cannot be read.
Schemas = Mapping[SchemaId, Schema | str]


def named_schema(entry: Entry) -> tuple[SchemaId | None, bytes]:
    """The schema that a record's value needs, if it names one, and the bare value."""
    value, prefix = entry.value or b"", entry.headers and header(entry, SCHEMA_HEADER)
    id, body = (split_prefix(prefix)[0], value) if prefix else split_prefix(value)
    return None if id is None or is_json(body) else id, body


class Transcoder:
    """Reads by a source's own schema, or else by those of a registry."""

    def __init__(self, schemas: Schema | Schemas) -> None:
        self._schemas = schemas

    def plain(self, entry: Entry) -> bytes | None:
        """The value, as a `Parser` takes it."""
        id, body = named_schema(entry)
        if not entry.value or (entry.headers and entry.headers[0][0] == REPLAYED):
            return entry.value
        if isinstance(own := self._schemas, Schema):
            # A bare value can start as a prefix does.
            if plain := own.transcode(body) or own.transcode(entry.value):
                return plain
            framed = "" if id is None else f"; it names the schema {id} of a registry"
            raise BadRecord("malformed", f"it is not Avro that fits `avro_schema`{framed}")
        if id is None:
            return entry.value
        if (schema := own.get(id)) is None:
            # The source has lost its `avro_schema` since the connection was made.
            raise BusError(f"the schema {id} has not been looked up")
        if isinstance(schema, str):
            raise BadRecord("malformed", f"it names the schema {id}, but {schema}")
        if not (plain := schema.transcode(body)):
            raise BadRecord("malformed", f"it is not Avro that fits its schema, {id}")
        return plain
