"""What a format must provide, and the parts that formats share."""

import contextlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

import msgspec

from streamfuse.wire.messages import Message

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


def nanoseconds(text: str | None) -> int | None:
    """An ISO 8601 time since the Unix epoch. Without a zone it is UTC."""
    with contextlib.suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text or "")
        since = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
        if 0 <= (count := 1000 * (since // _MICROSECOND)) < 1 << 63:
            return count
    return None
