"""What is passed on of a frame besides its boxes: its own fields, and its record's headers."""

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import lru_cache
from typing import Any

import msgspec

from streamfuse.core.records import Headers, Record
from streamfuse.wire.urls import names_a_secret, without_credentials
from streamfuse.wire.values import INFLATION, plain

# W3C's, and Zipkin's B3 as one header or several.
TRACE_HEADERS = (
    *("traceparent", "tracestate", "baggage", "b3"),
    *("x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid", "x-b3-sampled", "x-b3-flags"),
)
# With the key, they must fit the room that the bus keeps beside a value.
HEADER_BYTES, BYTES_A_HEADER = 2048, 8

_encode = msgspec.msgpack.Encoder().encode
_is_secret = lru_cache(maxsize=1024)(names_a_secret)


class Passing:
    """For one source. `fields` are shell patterns, and `note` is told of what is too large."""

    def __init__(
        self,
        fields: Sequence[str],
        headers: Sequence[str],
        field_bytes: int,
        redact: bool,
        note: Callable[[str], None],
    ) -> None:
        self._wanted = re.compile("|".join(map(translate, fields)) or "(?!)").match
        self._headers = {name.lower() for name in headers}
        self._most, self._redact, self._note = field_bytes, redact, note

    def add_fields(self, record: Record, given: dict[Any, Any]) -> None:
        """Those that are wanted, less the largest until they fit."""
        kept = {}
        for name, its in given.items():
            if self._wanted(str(name)):
                # Searching a whole image for URLs would cost more than all the rest.
                if isinstance(its, (str, bytes, list)) and len(its) > self._most:
                    self._leave_out(name)
                else:
                    kept[name] = its
        kept = plain(kept, without_credentials if self._redact else str)
        kept = _without_secrets(kept) if self._redact else kept
        if (size := len(_encode(kept))) > self._most:
            sizes = {name: len(_encode((name, its))) - 1 for name, its in kept.items()}
            for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
                if size > self._most:
                    size -= sizes[name]
                    del kept[name]
                    self._leave_out(name)
        if kept:
            record.fields = (record.fields or {}) | kept
            record.bulk += INFLATION * size

    def _leave_out(self, name: Any) -> None:
        shown = ascii(str(name).partition("://")[0][:40])
        self._note(f"sends more than limits.field_bytes, so its field {shown} is not passed on")

    def add_headers(self, record: Record, given: Headers) -> None:
        kept, room = [], HEADER_BYTES
        wanted = {name: its for name, its in given if name.lower() in self._headers and its}
        # Long baggage must not push out the trace that it belongs to.
        for name, value in sorted(wanted.items(), key=lambda each: len(each[1])):
            if (room := room - len(name.encode()) - len(value) - BYTES_A_HEADER) < 0:
                self._note(f"sends over {HEADER_BYTES} bytes of headers, so {name!a} is left out")
                break
            kept.append((name, value))
        if kept:
            record.headers = tuple(kept)
            record.bulk += HEADER_BYTES - max(room, 0)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {n: _without_secrets(its) for n, its in value.items() if not _is_secret(n[-40:])}
    return [*map(_without_secrets, value)] if isinstance(value, list) else value
