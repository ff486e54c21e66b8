"""Encodes and decodes the requests of every poll by aiokafka's own schemas, but sooner.

aiokafka makes three calls for each number, and a poll has some ten numbers for each partition.
Here the numbers that start a partition's row are packed by one call.
"""

import struct
from collections.abc import Sequence
from copy import copy
from functools import cache
from io import BytesIO
from itertools import takewhile
from typing import Any, NamedTuple

from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Array, Int8, Int16, Int32, Int64, Schema

_FREQUENT = {FetchRequest, OffsetRequest, ProduceRequest}
_CODES = {Int8: "b", Int16: "h", Int32: "i", Int64: "q"}


def quickened(request: Any) -> Any:
    """To be sent in its place."""
    return _Quickened(request) if type(request) in _FREQUENT else request


class _Quickened(NamedTuple):
    request: Any

    def prepare(self, versions: dict[int, tuple[int, int]]) -> Any:
        prepared = self.request.prepare(versions)
        prepared.__class__ = _quick_message(prepared.__class__)
        return prepared


@cache
def _quick_message(kind: Any) -> type:
    changes = {"SCHEMA": _quick_field(kind.SCHEMA)}
    if hasattr(kind, "RESPONSE_TYPE"):
        changes["RESPONSE_TYPE"] = _quick_message(kind.RESPONSE_TYPE)
    return type(kind.__name__, (kind,), changes)


def _quick_field(field: Any) -> Any:
    if type(field) is Array:
        field = copy(field)
        field.array_of = _quick_field(field.array_of)
    return _Row(field) if type(field) is Schema and not field.has_tagged_fields else field


class _Row(Schema):  # type: ignore[misc]
    def __init__(self, schema: Any) -> None:
        super().__init__(*zip(schema.names, map(_quick_field, schema.fields), strict=True))
        codes = [_CODES[field] for field in takewhile(_CODES.__contains__, self.fields)]
        self._numbers, self._count = struct.Struct(">" + "".join(codes)), len(codes)
        self._rest = self.fields[self._count :]

    def encode(self, item: Sequence[Any]) -> bytes:
        if not self._rest:
            return self._numbers.pack(*item)
        pairs = zip(self._rest, item[self._count :], strict=True)
        start = self._numbers.pack(*item[: self._count])
        return b"".join([start, *[field.encode(value) for field, value in pairs]])

    def decode(self, data: BytesIO) -> tuple[Any, ...]:
        row = self._numbers.unpack(data.read(self._numbers.size))
        for field in self._rest:
            row += (field.decode(data),)
        return row
