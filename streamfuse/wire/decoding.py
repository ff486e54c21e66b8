"""Bytes to records. Nothing that passes here can make a kernel read out of bounds."""

import json
import re
import struct
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from math import nan
from operator import iadd
from typing import Annotated, Any, Generic, TypeVar, cast

import msgspec
from annotated_types import Interval

from streamfuse.core.cache import Cache
from streamfuse.core.errors import InputError
from streamfuse.core.inputs import PAST_NAMES
from streamfuse.core.labels import (
    DEFAULT_LABEL,
    MAX_NAMES,
    NO_NAMES,
    Names,
    SharedNames,
    intern,
    pack_labels,
)
from streamfuse.core.records import Record
from streamfuse.wire.framing import bare_json
from streamfuse.wire.messages import MAX_TEXT, ROW_LENGTHS, Label, Message

Parsed = TypeVar("Parsed")

_JSON_STARTS = frozenset(b"{[ \t\r\n")
# Of a map or a list.
_MSGPACK_STARTS = frozenset([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
# Python writes these, though JSON has no such words, and UTF-8 no half of a surrogate pair.
_NOT_QUITE_JSON = re.compile(rb"NaN|Infinity|\\u[dD][89a-fA-F]")
# By the bytes of a message's `names`.
_declared: Cache[bytes, Names] = Cache(32 << 20)
_UNLABELLED = intern((DEFAULT_LABEL,), False)


class BadRecord(InputError):
    """A record that cannot be used. `reason` is one of a few words, for metrics."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True, kw_only=True)
class MessageLimits:
    """What one message may hold.

    Attributes:
        message_bytes, boxes, labels: a record with more bytes, boxes or `names` is a dead letter.
        field_bytes: past this, the largest of a frame's own fields are not passed on.
    """

    message_bytes: Annotated[int, Interval(ge=1)] = 4 << 20
    boxes: Annotated[int, Interval(ge=1)] = 10_000
    labels: Annotated[int, Interval(ge=1, le=MAX_NAMES)] = 25_000
    field_bytes: Annotated[int, Interval(ge=1)] = 4096


class Parser(Generic[Parsed]):
    """Reads one type from msgpack or JSON; no msgpack map or list starts as JSON does."""

    def __init__(self, kind: type[Parsed]) -> None:
        # Not strict: 1.0 and "1" are what some languages write for an integer.
        self._msgpack = msgspec.msgpack.Decoder(kind, strict=False).decode
        self._json = msgspec.json.Decoder(kind, strict=False).decode

    def parse(self, value: bytes | None) -> Parsed:
        if not value:
            raise BadRecord("malformed", "the value is empty")
        try:
            if value[0] in _MSGPACK_STARTS:
                return self._msgpack(value)
            if value[0] not in _JSON_STARTS:
                value = bare_json(value)
            try:
                return self._json(value)
            except msgspec.DecodeError as error:
                if isinstance(error, msgspec.ValidationError) or not _NOT_QUITE_JSON.search(value):
                    raise
            # They cost a box or a letter, and not the frame.
            mended = json.dumps(
                json.loads(value, parse_constant=lambda _: None), ensure_ascii=False
            )
            return self._json(mended.encode(errors="replace"))
        except msgspec.ValidationError as error:
            raise BadRecord("invalid", str(error)[:300]) from None
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise BadRecord("malformed", f"neither msgpack nor JSON: {error}"[:300]) from None


parse_any = Parser[Any](cast(Any, Any)).parse


@cache
def converter(kind: Any) -> Callable[[Any, str], Any]:
    """Checks a part of a parsed value as a `Parser` would. Errors begin with what it is called."""
    # msgspec would work out a bare type anew for each call, but remembers a struct's.
    holder: Any = msgspec.defstruct("Holder", [("part", kind)], array_like=True, gc=False)

    def convert(found: Any, what: str) -> Any:
        try:
            return msgspec.convert((found,), holder, strict=False).part
        except msgspec.ValidationError as error:
            cause = str(error).removesuffix(" - at `$[0]`").replace("`$[0]", "`$", 1)
            raise BadRecord("invalid", f"{what}: {cause}"[:300]) from None

    return convert


def converted(found: Any, kind: Any, what: str) -> Any:
    return converter(kind)(found, what)


class Decoder:
    """Decodes in two steps, so that another replica's record is dropped after the cheap one."""

    def __init__(self, limits: MessageLimits) -> None:
        self.limits, self._shared = limits, SharedNames()
        self._parse = Parser(Message).parse
        self._parse_names = Parser(list[Label]).parse
        self._last = b"", NO_NAMES

    def parse(self, value: bytes | None) -> Message:
        self.check_size(value)
        return self._parse(value)

    def check_size(self, value: bytes | None) -> None:
        if value and len(value) > self.limits.message_bytes:
            raise _over(len(value), "bytes", "message_bytes", self.limits.message_bytes)

    def pack(self, message: Message, numbers: int = 4) -> Record:
        """Its `boxes` must be packed unless each has four `numbers`."""
        boxes, scores, labels = message.boxes, message.scores, message.labels
        if not isinstance(boxes, bytes):
            boxes = float32(reduce(iadd, boxes, []))
        if not isinstance(scores, bytes):
            scores = float32(scores)
        count = len(scores) >> 2
        if len(boxes) != numbers * len(scores) or len(scores) & 3:
            cause = f"{len(boxes) / 4 / numbers:g} boxes but {len(scores) / 4:g} scores"
            shaped = scores and len(boxes) / len(scores) in ROW_LENGTHS
            raise BadRecord("invalid", cause + "; other shapes need `fusion.shape`" * bool(shaped))
        if count > self.limits.boxes:
            raise _over(count, "boxes", "boxes", self.limits.boxes)
        names = self._names_of(bytes(message.names)) if message.names else NO_NAMES
        if labels is None:
            labels, names = bytes(2 * count), names if len(names.labels) == 1 else _UNLABELLED
        elif (given := len(labels) / 2 if isinstance(labels, bytes) else len(labels)) != count:
            raise BadRecord("invalid", f"{count} boxes but {given:g} labels")
        elif not isinstance(labels, bytes):
            labels, names = self._pack_list(labels, names)
        elif names is NO_NAMES and count:
            ids = memoryview(labels).cast("H")
            if (bits := max(ids).bit_length()) <= 10:
                names = _all_ids(bits)
            else:
                labels, names = self._shared.pack(ids.tolist())
        time_ns = None if message.time_ns is None else int(message.time_ns)
        version = None if message.version is None else str(message.version)[:MAX_TEXT]
        return Record(boxes, scores, labels, names, time_ns, message.width, message.height, version)

    def _pack_list(self, labels: list[Label], names: Names) -> tuple[bytes, Names]:
        if names.declared:
            # A box whose id is past the list is dropped later, as it is in the packed form.
            ids = [label for label in labels if isinstance(label, int)]
            if len(ids) == len(labels):
                known = range(len(names.labels))
                return array(
                    "H", [at if at in known else PAST_NAMES for at in ids]
                ).tobytes(), names
            if ids:
                raise BadRecord("invalid", "`labels` mixes names with ids into `names`")
        try:
            return pack_labels(labels, names) if names.declared else self._shared.pack(labels)
        except InputError as error:
            raise BadRecord("too_large", str(error)) from None

    def _names_of(self, raw: bytes) -> Names:
        last, names = self._last
        # Comparing a long list with the last one is ten times as fast as hashing it.
        if raw != last:
            names = _declared.get(raw) or self._read_names(raw)
            self._check_names(len(names.labels))
            self._last = raw, names
        return names

    def _check_names(self, count: int) -> None:
        if count > self.limits.labels:
            raise _over(count, "names", "labels", self.limits.labels)

    def _read_names(self, raw: bytes) -> Names:
        if raw in (b"null", b"\xc0"):
            return NO_NAMES
        try:
            names = self._parse_names(raw)
        except BadRecord as error:
            raise BadRecord("invalid", f"`names` is not a list of names: {error}") from None
        self._check_names(len(names))
        declared = intern(tuple(map(str, names)), True)
        return _declared.put(raw, declared, len(raw) + declared.size)


def _over(count: int, what: str, setting: str, limit: int) -> BadRecord:
    return BadRecord("too_large", f"{count} {what}, but limits.{setting} is {limit}")


def float32(values: Sequence[float | None]) -> bytes:
    try:
        return _floats_packer(len(values))(*values)
    except (struct.error, OverflowError):
        # Slower, but it makes what is too large infinite.
        return array("f", [nan if value is None else value for value in values]).tobytes()


@lru_cache(maxsize=1024)
def _floats_packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{count}f").pack


@lru_cache
def _all_ids(bits: int) -> Names:
    return intern(tuple(map(str, range(1 << bits))), False)
