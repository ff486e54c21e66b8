"""What a value holds beyond the fields that its format declares.

Finding that there is nothing must cost nothing. So a value is first parsed as a twin of its type
that refuses unknown fields, and only one that has some is parsed again, whole. A source tends to
send the same ones in every record, so those that were found become fields of the next twin.
"""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from operator import or_
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from streamfuse.wire.decoding import BadRecord, parse_any

# So many levels down is a part looked for that cannot be decoded.
SEARCHED = 4
# A struct's twin gets at most so many more fields, since each slows the parsing of all.
MOST_FIELDS = 16

# By struct, the names of its surplus fields.
Fields = Mapping[type, tuple[str, ...]]

# msgspec takes no name that JSON would have to escape.
_NAME = re.compile(r"[\w @$.:/-]{1,64}")
_encode = msgspec.msgpack.Encoder().encode


def closed(kind: Any, more: Fields) -> Any:
    """The type with each struct in it replaced by a twin, which refuses all but `more` fields.

    A twin's `surplus` has, for each of those and each field that leads to such, its name, its
    attribute and whether it only leads there.
    """
    if get_origin(kind) is list:
        return list[closed(get_args(kind)[0], more)]  # type: ignore[misc]
    if get_origin(kind) in (Union, UnionType):
        return reduce(or_, [closed(each, more) for each in get_args(kind)])
    if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
        return kind
    field: Callable[..., Any] = msgspec.field
    fields, surplus = [], []
    for each in msgspec.structs.fields(kind):
        default = {"default": each.default, "default_factory": each.default_factory}
        twin = closed(each.type, more)
        fields.append((each.name, twin, field(**default, name=each.encode_name)))
        if has_surplus(twin):
            surplus.append((each.encode_name, each.name, True))
    for at, name in enumerate(more.get(kind, ())):
        fields.append((f"surplus_{at}", Any, field(default=None, name=name)))
        surplus.append((name, f"surplus_{at}", False))
    options: dict[str, Any] = {"kw_only": True, "forbid_unknown_fields": True}
    options["namespace"] = {"surplus": tuple(surplus)}
    return msgspec.defstruct(kind.__name__, fields, bases=(kind,), **options)


def has_surplus(twin: Any) -> bool:
    return bool(getattr(twin, "surplus", None)) or any(map(has_surplus, get_args(twin)))


def surplus_of(parsed: Any) -> Any:
    """Of a twin or a list of them: the value as it was sent, less what its type declares."""
    parts = parsed if type(parsed) is list else [parsed]
    found: list[dict[str, Any]] = [{} for _ in parts]
    # A list may also hold text, but only one kind of struct.
    for first in parts:
        if surplus := getattr(first, "surplus", None):
            for name, attribute, leads in surplus:
                for at, part in enumerate(parts):
                    if (its := getattr(part, attribute, None)) is not None:
                        found[at][name] = surplus_of(its) if leads else its
            break
    return found if parts is parsed else found[0]


def fields_after(known: Fields, parsed: Any, document: Any) -> Fields:
    """Those for a twin that also takes this value, which is given both ways; if one is of use."""
    found: dict[type, dict[Any, None]] = {}
    values: list[Any] = []
    _gather(parsed, document, found, values)
    try:
        # Every replica parses a value as the twin, so most of it should not be for one alone.
        small = 2 * len(_encode(values)) <= len(_encode(document))
    except (OverflowError, RecursionError):
        return known
    if not small or not all(map(_fit_a_twin, found.values())):
        return known
    joined = {kind: {**dict.fromkeys(known.get(kind, ())), **its} for kind, its in found.items()}
    kept = {kind: its if len(its) <= MOST_FIELDS else found[kind] for kind, its in joined.items()}
    return {**known, **{kind: tuple(names) for kind, names in kept.items()}}


def _gather(parsed: Any, sent: Any, found: dict[type, dict[Any, None]], values: list[Any]) -> None:
    if isinstance(parsed, list) and isinstance(sent, list):
        for part, entry in zip(parsed, sent, strict=False):
            _gather(part, entry, found, values)
    elif isinstance(parsed, msgspec.Struct) and isinstance(sent, dict):
        own = dict(zip(parsed.__struct_encode_fields__, parsed.__struct_fields__, strict=True))
        for name, its in sent.items():
            if name in own:
                _gather(getattr(parsed, own[name]), its, found, values)
            else:
                found.setdefault(type(parsed), {})[name] = None
                values.append(its)


def _fit_a_twin(names: Collection[Any]) -> bool:
    return len(names) <= MOST_FIELDS and all(type(n) is str and _NAME.fullmatch(n) for n in names)


def declared(kind: type[msgspec.Struct]) -> frozenset[str]:
    return frozenset(kind.__struct_encode_fields__)


def others(document: Any, known: Collection[str]) -> dict[Any, Any]:
    """An object's fields that are not `known`. Avro writes an absent one as null."""
    return others_in((document,), known)[0] if document else {}


def others_in(objects: Iterable[Any], known: Collection[str]) -> list[dict[Any, Any]]:
    """The `others` of each."""
    found = []
    for each in objects:
        rest = {}
        if type(each) is dict:
            for name in each:
                if name not in known and (its := each[name]) is not None:
                    rest[name] = its
        found.append(rest)
    return found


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
