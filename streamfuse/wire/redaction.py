"""Copies of raw input without the logins and tokens of the URLs in it."""

import json
import re
from typing import Any

import msgspec

from streamfuse.wire.urls import without_secrets

# JSON may escape the slashes.
_SCHEME_END = re.compile(rb"(?:\\u003a|:)(?:\\*/|\\+u002f){2}", re.IGNORECASE)
_URL = re.compile(r"\w://.*", re.DOTALL)
_CUT = b"://..."


def redacted_text(text: str) -> str:
    """A password may hold any character, so a URL is taken to run to the end of the text."""
    return _URL.sub(lambda url: without_secrets(url[0]), text)


def redacted_key(key: bytes) -> bytes:
    if not _SCHEME_END.search(key):
        return key
    try:
        return redacted_text(key.decode()).encode()
    except UnicodeError:
        return _cut(key)


def redacted_value(value: bytes) -> bytes:
    """A value without a URL stays as it is. One that cannot be parsed ends at its first URL."""
    if not _SCHEME_END.search(value):
        return value
    try:
        if value.lstrip()[:1] in b"{[":
            return json.dumps(_redacted(json.loads(value))).encode()
        return msgspec.msgpack.encode(_redacted(msgspec.msgpack.decode(value)))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return _cut(value)


def _cut(raw: bytes) -> bytes:
    return raw[: found.start()] + _CUT if (found := _SCHEME_END.search(raw)) else raw


def _redacted(part: Any) -> Any:
    match part:
        case str():
            return redacted_text(part)
        case bytes():
            return redacted_key(part)
        case dict():
            return {_redacted(key): _redacted(value) for key, value in part.items()}
        case list() | tuple():
            return tuple(map(_redacted, part))
        case msgspec.msgpack.Ext():
            return msgspec.msgpack.Ext(part.code, _cut(bytes(part.data)))
    return part
