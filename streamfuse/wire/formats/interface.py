"""What a format must provide, and the parts that formats share."""

import contextlib
from collections.abc import Callable, Sized
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

import msgspec

from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.messages import Label, Message

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)

# Our message; the time in nanoseconds on a clock of the stream's own, if it has one; and each box's
# index among the entries that were sent, if any of those was no box.
Translated = tuple[Message, int | None, list[int] | None]


class Payload(Protocol):
    """A record's value in another program's format. Only the replica that owns it translates it.

    It may also have a `last_resort`: the stream of a record that names none anywhere.
    """

    @property
    def stream(self) -> str | int | None: ...

    def translate(self, unscored: float) -> Translated:
        """`unscored` is the score of a box that has none."""


Parsed = Message | Payload


def translated(parsed: Parsed, unscored: float) -> Translated:
    return (parsed, None, None) if isinstance(parsed, Message) else parsed.translate(unscored)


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
    with contextlib.suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text or "")
        since = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
        if 0 <= (count := 1000 * (since // _MICROSECOND)) < 1 << 63:
            return count
    return None
