"""What the other formats share."""

import contextlib
from datetime import UTC, datetime, timedelta

import msgspec

from streamfuse.wire.messages import Message

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)

# Our message; the time in nanoseconds on a clock of the stream's own, if it has one; and each box's
# index among the entries that were sent, if any of those was no box.
Translated = tuple[Message, int | None, list[int] | None]


class Part(msgspec.Struct, gc=False):
    """Nothing that is parsed holds a cycle, and tracking it for one would slow the parsing."""


def nanoseconds(text: str | None) -> int | None:
    """An ISO 8601 time since the Unix epoch. Without a zone it is UTC."""
    with contextlib.suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text or "")
        since = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
        if 0 <= (count := 1000 * (since // _MICROSECOND)) < 1 << 63:
            return count
    return None
