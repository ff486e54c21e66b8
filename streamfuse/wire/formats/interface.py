"""What a format must provide, and the parts that formats share."""

from collections.abc import Callable, Sized
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol

import msgspec

from streamfuse.core.errors import InputError
from streamfuse.wire.decoding import BadRecord, Parser
from streamfuse.wire.messages import Label, Message
from streamfuse.wire.surplus import closed, parse_whole

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)

# Our message; the time in nanoseconds on a clock of the stream's own, if it has one; and each box's
# index among the entries that were sent, if any of those was no box.
Translated = tuple[Message, int | None, list[int] | None]
# The rest of our message, by the names of its fields and not yet checked: `attributes`, `masks`,
# `keypoints` and the boxes of other shapes, each with an entry for every box; and `fields`.
Said = dict[str, Any]


class Payload(Protocol):
    """A record's value in another program's format. Only the replica that owns it translates it.

    It may also have a `last_resort`: the stream of a record that names none anywhere. And it
    may `describe(document) -> Said`, once translated. The document is its whole value, parsed, if
    that has more than the payload declares, and otherwise None.
    """

    @property
    def stream(self) -> str | int | None: ...

    def translate(self, unscored: float) -> Translated:
        """`unscored` is the score of a box that has none."""


Parsed = Message | Payload


class Surplus(msgspec.Struct, gc=False):
    """A payload whose value has fields that it does not declare."""

    payload: Any
    value: bytes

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
        said: Said | None = self.payload.describe(parse_whole(self.value))
        return said


def parser_of(kind: Any, finish: Callable[[Any, bytes], Payload]) -> Callable[..., Payload]:
    """Notes a surplus. `finish` makes the payload, from what was parsed and the value."""
    parse_closed, parse_open = Parser(closed(kind)).parse, Parser(kind).parse

    def parse(value: bytes) -> Payload:
        try:
            parsed = parse_closed(value)
        except BadRecord:
            return Surplus(finish(parse_open(value), value), value)
        return finish(parsed, value)

    return parse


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
    """

    parse: Callable[[bytes | None], Parsed]
    sends_empty_frames: bool = True
    has_frame_ids: bool = True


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
