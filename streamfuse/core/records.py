"""What passes from the bus, through alignment, to fusion and back."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from streamfuse.core.inputs import SourceDetections

Reason = Literal["complete", "passed", "timeout", "silent", "overflow"]
Headers = Sequence[tuple[str, bytes]]
# In seconds: how long a frame waits for a source, unless the settings say otherwise.
TIMEOUT = 0.2
# In place of a frame's number, while its id is text that has not been given one.
UNNUMBERED = -1


class Record(SourceDetections, array_like=True, gc=False):
    """A report, with what it is about and where it was read.

    Attributes:
        partition: counted over all input topics together.
        timestamp: its Kafka timestamp, in milliseconds, but never in the future.
        keyed: its key is its stream, so the stream keeps to this partition.
        tick: if it is matched by time: that time, in frames. Alignment then sets `frame`.
        indices: each box's index in the message, where that also had entries that are no boxes.
        frame_id: its frame's id, if that was sent as text.
        fields, headers: those of its own that are passed on.
        bulk: about how many bytes those and its details take in memory.
        fault: why some of its details were left out.
    """

    stream: str = ""
    frame: int = 0
    shard: int = 0
    partition: int = 0
    offset: int = -1
    timestamp: int = 0
    keyed: bool = False
    source: int = 0
    tick: float | None = None
    indices: list[int] | None = None
    frame_id: str | None = None
    fields: dict[str, Any] | None = None
    headers: Headers = ()
    bulk: int = 0
    fault: str | None = None


class AlignedFrame(msgspec.Struct, gc=False):
    """A frame that takes no more records. `records` goes by source; None is a missing one.

    One that is `late` holds a record of a frame that closed earlier, and is not published.
    `fields`, by source, and `headers` are what it passes on of its records' own.
    `overdue` are the sources for whose lack it is incomplete, unless it overflowed.
    """

    stream: str
    epoch: int
    frame: int
    records: list[Record | None]
    reason: Reason
    time_ns: int | None = None
    width: int | None = None
    height: int | None = None
    late: bool = False
    frame_id: str | None = None
    fields: dict[int, dict[str, Any]] | None = None
    headers: Headers = ()
    overdue: tuple[int, ...] = ()
