"""What a value holds beyond the fields that its format declares.

Finding that there is nothing must cost nothing. So a value is first parsed as a twin of its type
that refuses unknown fields, and only one that has some is parsed again, whole.
"""

import contextlib
from collections.abc import Callable, Collection
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from streamfuse.wire.decoding import BadRecord, parse_any

# So many levels down is a part looked for that cannot be decoded.
SEARCHED = 4


@cache
def closed(kind: Any) -> Any:
    """The type with each struct in it replaced by a subclass that refuses unknown fields."""
    if get_origin(kind) is list:
        return list[closed(get_args(kind)[0])]  # type: ignore[misc]
    if get_origin(kind) in (Union, UnionType):
        return reduce(or_, map(closed, get_args(kind)))
    if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
        return kind
    field: Callable[..., Any] = msgspec.field
    fields = [
        (
            each.name,
            closed(each.type),
            field(
                default=each.default, default_factory=each.default_factory, name=each.encode_name
            ),
        )
        for each in msgspec.structs.fields(kind)
    ]
    options: dict[str, Any] = {"kw_only": True, "forbid_unknown_fields": True}
    return msgspec.defstruct(kind.__name__, fields, bases=(kind,), **options)


def declared(kind: type[msgspec.Struct]) -> frozenset[str]:
    return frozenset(kind.__struct_encode_fields__)


def others(document: Any, known: Collection[str]) -> dict[Any, Any]:
    """An object's fields that are not `known`. Avro writes an absent one as null."""
    if not isinstance(document, dict):
        return {}
    return {name: its for name, its in document.items() if name not in known and its is not None}


def parse_whole(value: bytes) -> Any:
    """Of a value that its format has read. A part that cannot be decoded becomes null."""
    try:
        return parse_any(value)
    except BadRecord:
        codec = msgspec.json if value.isascii() or value.lstrip()[:1] in b"{[" else msgspec.msgpack
        return _salvaged(value, codec.decode, SEARCHED)


def _salvaged(raw: Any, decode: Callable[..., Any], depth: int) -> Any:
    """Such as text that is not UTF-8, or the number 1e999."""
    failures = ValueError, TypeError, OverflowError, RecursionError
    with contextlib.suppress(*failures):
        return decode(raw)
    if depth:
        with contextlib.suppress(*failures):
            parts = decode(raw, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
            if isinstance(parts, list):
                return [_salvaged(part, decode, depth - 1) for part in parts]
            return {name: _salvaged(part, decode, depth - 1) for name, part in parts.items()}
    return None
