"""Makes whatever a source sent into values that msgpack, JSON and a checkpoint all can hold."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec

# What lies in more lists and objects than this becomes null.
DEEPEST = 32
# About how many bytes Python needs for each of msgpack's.
INFLATION = 4
_AS_THEY_ARE = {float, bool, bytes, type(None)}
_Simple = str | int | float | bool | None

_encode = msgspec.msgpack.Encoder().encode


class _Shallow(msgspec.Struct, array_like=True):
    """Nearly all attributes are such, which msgspec checks in one call.

    It would work out a bare type anew for each call, but remembers a struct's.
    """

    objects: list[dict[str, _Simple | list[_Simple] | dict[str, _Simple]]]


class _Integers(msgspec.Struct, array_like=True):
    values: list[int | None]


def size_of_integers(values: list[Any]) -> int | None:
    """Their bytes as msgpack, unless one is neither null nor an integer that it can hold."""
    try:
        return len(_encode(msgspec.convert([values], _Integers).values))
    except (msgspec.ValidationError, OverflowError):
        return None


def packed_objects(objects: list[Any], url: Callable[[str], str]) -> bytes:
    """Each made `plain`, as one list in msgpack."""
    try:
        packed = _encode(msgspec.convert([objects], _Shallow).objects)
        # Among packed floats, this is three times as quick as `in`.
        if packed.rfind(b"://") < 0:
            return packed
    except (msgspec.ValidationError, OverflowError):
        pass
    return _encode([plain(each, url) for each in objects])


def plain(value: Any, url: Callable[[str], str], depth: int = DEEPEST) -> Any:
    """Keys and huge integers become text. Text that holds a URL goes through `url`."""
    kind = type(value)
    if kind is str:
        return url(value) if "://" in value else value
    if kind is int:
        return value if -(1 << 63) <= value < 1 << 64 else str(value)
    if kind in _AS_THEY_ARE:
        return value
    if kind is dict and depth:
        return {
            name if type(name) is str and "://" not in name else url(_as_text(name)): (
                plain(its, url, depth - 1)
            )
            for name, its in value.items()
        }
    if kind in (list, tuple) and depth:
        flat = _AS_THEY_ARE.issuperset(map(type, value))
        return [*value] if flat else [plain(each, url, depth - 1) for each in value]
    if kind is msgspec.msgpack.Ext:
        return bytes(value.data)
    return value.isoformat() if kind is datetime else None


def _as_text(name: Any) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)
