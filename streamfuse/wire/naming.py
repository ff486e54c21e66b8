"""Finds a record's stream, frame and time, where its value does not hold them."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import msgspec

from streamfuse.wire.decoding import BadRecord, Parser
from streamfuse.wire.messages import MAX_FRAME, MAX_TEXT

# Its value is the source. The record is our own message, with nothing left to correct.
REPLAYED = "streamfuse-replayed"

_NAME_AND_NUMBER = re.compile(rb"(.+)\D(\d+)", re.DOTALL)
_TEXT_ID = re.compile(rb"[ -~]{1,%d}" % MAX_TEXT)


class Entry(Protocol):
    """A record as the log holds it."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes]]: ...


def header(entry: Entry, name: str) -> bytes | None:
    return next((value for each, value in reversed(entry.headers) if each == name), None)


def field_reader(path: str) -> Callable[[bytes | None], bytes | None]:
    """Reads one field of a value, such as `model.name`, as text, and skips all the rest."""
    kind: Any = str | int
    for name in reversed(steps := path.split(".")):
        kind = msgspec.defstruct("Part", [("inner", kind | None, None)], rename={"inner": name})
    parse = Parser(kind).parse

    def read(value: bytes | None) -> bytes | None:
        found: Any = parse(value)
        for _ in steps:
            if (found := found.inner) is None:
                return None
        return str(found).encode()

    return read


def _quoted(found: bytes) -> str:
    """For an error, which is logged. The rest of a URL may hold a password."""
    start, scheme_end, _ = found[:40].partition(b"://")
    return repr(start + (scheme_end and b"://..."))


def find_stream(entry: Entry, where: str, numbered_key: bool, last_resort: int | None) -> str:
    """`numbered_key`: the key is the stream, one separator and the frame."""
    if where.startswith("header:"):
        found = header(entry, where.removeprefix("header:"))
    elif where == "auto" and (named := header(entry, "stream")):
        found = named
    elif numbered_key:
        found = (match := _NAME_AND_NUMBER.fullmatch(entry.key or b"")) and match[1]
    else:
        found = entry.key
    if not found and where == "auto" and last_resort is not None:
        return str(last_resort)
    if not found:
        place = "value, key or header `stream`" if where == "auto" else where
        raise BadRecord("invalid", f"no stream in its {place}; set `stream` or `stream_from`")
    try:
        return found.decode()
    except UnicodeDecodeError:
        raise BadRecord("invalid", f"its stream {_quoted(found)} is not UTF-8 text") from None


def find_frame(entry: Entry, where: str) -> int | str | None:
    """Only a header can have an id that is text: in a key it could not be told from the stream."""
    name = "frame" if where == "auto" else where.removeprefix("header:")
    found = None if where == "key" else header(entry, name)
    if found and _TEXT_ID.fullmatch(found := found.strip()):
        return found.decode()
    return find_number(entry, where, "frame")


def find_number(entry: Entry, where: str, usual_header: str) -> int | None:
    if where == "key":
        key = entry.key or b""
        found = (
            match[2] if not key.isdigit() and (match := _NAME_AND_NUMBER.fullmatch(key)) else key
        )
    else:
        found = header(entry, usual_header if where == "auto" else where.removeprefix("header:"))
    if not found:
        return None
    if not (len(digits := found.strip()) < 20 and digits.isdigit() and int(digits) <= MAX_FRAME):
        raise BadRecord("invalid", f"its {usual_header} {_quoted(found)} is not a number in digits")
    return int(digits)
