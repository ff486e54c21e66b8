"""What a format must provide, and the parts that formats share."""

from collections.abc import Callable, Sized
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple, Protocol

import msgspec

from streamfuse.core.errors import InputError
from streamfuse.wire.decoding import BadRecord, Parser
from streamfuse.wire.messages import Label, Message
from streamfuse.wire.surplus import Fields, closed, fields_after, parse_whole, surplus_of

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
# Once a twin has refused so many values the next is made, unless it took far more than that.
REFUSALS, FAR_MORE = 100, 4

# Our message; the time in nanoseconds on a clock of the stream's own, if it has one; and each box's
# index among the entries that were sent, if any of those was no box.
Translated = tuple[Message, int | None, list[int] | None]
# The rest of our message, by the names of its fields and not yet checked: `attributes`, `masks`,
# `keypoints` and the boxes of other shapes, each with an entry for every box; and `fields`.
Said = dict[str, Any]


class Payload(Protocol):
    """A record's value in another program's format. Only the replica that owns it translates it.

    It may also have a `last_resort`: the stream of a record that names none anywhere. And it
    may `describe(document) -> Said`, once translated. The document is its value, parsed, in which
    any of what the payload declares may be left out; or None if there is no more than that.
    """

    @property
    def stream(self) -> str | int | None: ...

    def translate(self, unscored: float) -> Translated:
        """`unscored` is the score of a box that has none."""


Parsed = Message | Payload
Parse = Callable[[bytes | None], Parsed]


class Surplus(msgspec.Struct, gc=False):
    """A payload whose value has fields that it does not declare. `document` reads them."""

    payload: Any
    document: Callable[[], Any]

    @property
    def stream(self) -> Any:
        return self.payload.stream

    @property
    def last_resort(self) -> Any:
        return getattr(self.payload, "last_resort", None)

    def translate(self, unscored: float) -> Translated:
        result: Translated = self.payload.translate(unscored)
        return result

    def describe(self, _: None) -> Said | None:
        said: Said | None = self.payload.describe(self.document())
        return said


class SurplusParser:
    """Parses one type, and notes a surplus. It is fastest if it reads only one source.

    `finish` makes the payload from what was parsed and the value. If it has had to parse the whole
    value, it returns a `Surplus`. `parse_open` is for the values that the twin refuses, and
    `surplus` joins a payload and its document.
    """

    def __init__(
        self,
        kind: Any,
        finish: Callable[[Any, Any], Any] | None = None,
        parse_open: Callable[[bytes | None], Any] | None = None,
        surplus: Callable[[Any, Callable[[], Any]], Payload] = Surplus,
    ) -> None:
        self._kind, self._finish, self._surplus = kind, finish, surplus
        self._parse_open = parse_open or Parser(kind).parse
        self._taken = self._refused = 0
        self._expect({})

    def _expect(self, fields: Fields) -> None:
        self._twin = Parser(closed(self._kind, fields)).parse, fields

    def parse(self, value: bytes | None) -> Parsed:
        parse_closed, fields = self._twin
        try:
            parsed = parse_closed(value)
        except BadRecord:
            parsed = self._parse_open(value)
            self._refused += 1
            document: Any = partial(self._whole, parsed, value or b"")
        else:
            self._taken += 1
            document = fields and partial(surplus_of, parsed)
        payload: Parsed = self._finish(parsed, value) if self._finish else parsed
        if not document or type(payload) is Surplus:
            return payload
        return self._surplus(payload, document)

    def _whole(self, parsed: Any, value: bytes) -> Any:
        document = parse_whole(value)
        if self._refused >= REFUSALS:
            known, usual = self._twin[1], self._taken < FAR_MORE * self._refused
            self._taken = self._refused = 0
            if usual and (fields := fields_after(known, parsed, document)) != known:
                self._expect(fields)
        return document


def translated(parsed: Parsed, unscored: float) -> Translated:
    return (parsed, None, None) if isinstance(parsed, Message) else parsed.translate(unscored)


def said_by(parsed: Parsed) -> tuple[Said, str | None]:
    """Of a payload that has been translated; or nothing, and why it cannot be read."""
    describe = getattr(parsed, "describe", None)
    try:
        return (describe(None) if describe else None) or {}, None
    except InputError as error:
        return {}, str(error)
    except (AttributeError, LookupError, TypeError, ValueError):
        # No type has checked these parts of the value, so they may be anything.
        return {}, "its details are not laid out as its format has them"


class Format(NamedTuple):
    """How a format is parsed, and what a source's settings default to when it is in that format.

    Attributes:
        sends_empty_frames: if not, `silence` is `empty`.
        has_frame_ids: if not, the source is matched by time, unless it has a `frame_from`.
        parser: makes another `parse`, for a source to have its own, if that learns as it goes.
    """

    parse: Parse
    sends_empty_frames: bool = True
    has_frame_ids: bool = True
    parser: Callable[[], Parse] | None = None


def format_of(parser: Callable[[], Parse], **defaults: bool) -> Format:
    return Format(parser(), parser=parser, **defaults)


class Struct(msgspec.Struct, gc=False):
    """Nothing that is parsed holds a cycle, and tracking it for one would slow the parsing."""


def label_of(id: Label | None, fields: str) -> Label:
    """The maker always writes one, so an entry without it is another program's."""
    if id is None:
        raise BadRecord("invalid", f"a detection has no {fields}; `format: custom` reads others")
    return id


def check_unfailed(error: object, detections: Sized) -> None:
    """A detector that failed did not see an empty frame."""
    if error and not detections:
        raise BadRecord("invalid", "it has an `error` in place of detections")


def nanoseconds(text: str | None) -> int | None:
    """An ISO 8601 time since the Unix epoch. Without a zone it is UTC."""
    if not text:
        return None
    try:
        time = datetime.fromisoformat(text)
        since = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
    except (ValueError, OverflowError):
        return None
    return count if 0 <= (count := 1000 * (since // _MICROSECOND)) < 1 << 63 else None
