"""The settings of alignment. Durations are in seconds; the settings file gives them a unit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Literal, NamedTuple

from annotated_types import Gt, Interval
from pydantic import BeforeValidator

from streamfuse.core.records import TIMEOUT
from streamfuse.streaming.patterns import for_stream

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = rf"^([+-]?\d+(?:\.\d+)?) ?({'|'.join(_UNITS)})$"


def _seconds(text: object) -> float:
    # A bare 200 might be meant in either unit, and the wrong one would not show at once.
    if not (match := re.match(_DURATION, str(text).strip().lower())):
        raise ValueError(f"{text!r} is not a duration; give it a unit, as in 200ms, 5s or 10m")
    return float(match[1]) * _UNITS[match[2]]


Offset = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=str)]
Duration = Annotated[float, Gt(0), BeforeValidator(_seconds, json_schema_input_type=str)]
Rate = Annotated[float, Interval(gt=0, le=10_000)]
Match = Literal["id", "time"]


@dataclass(frozen=True, kw_only=True)
class SourceTiming:
    """How one source sends.

    Attributes:
        stride: a hint that it sends every nth frame, which is otherwise learned. It may be a
            fraction.
        silence: whether no record means that it is `missing`, or that it saw nothing (`empty`). The
            default depends on its format.
        reorder: by how many frames it may send out of order.
        frame_offset: added to its frame ids.
        streams: the streams that it covers, as shell patterns. Its other records are ignored.
        stream_aliases: maps its names for streams to the names that are meant.
        muted: its records are ignored, and it is not waited for.
    """

    stride: Annotated[float, Interval(ge=1, le=1e9)] = 1
    silence: Literal["missing", "empty"] | None = None
    reorder: Annotated[int, Interval(ge=0)] = 0
    frame_offset: int = 0
    streams: tuple[str, ...] = ("*",)
    stream_aliases: Mapping[str, str] = field(default_factory=dict)
    muted: bool = False

    @property
    def regular(self) -> bool:
        """Whether it can be told which frames it sends."""
        return not self.stride % 1

    def covers(self, stream: str) -> bool:
        listed = stream in self.streams or any(fnmatchcase(stream, each) for each in self.streams)
        return listed and not self.muted


@dataclass(frozen=True, kw_only=True)
class Timing:
    """When frames close.

    Attributes:
        match: whether records make a frame by their frame `id`, or by their capture `time`.
        fps: the frame rate, for matching by time: a number, or one for each stream pattern.
        timeout: how long a frame waits for a source, from its first record.
        silent_after: a source that has sent nothing for this long is no longer waited for.
        max_age: older frames are skipped, to get back to live after an outage.
        forget_after: a stream that is quiet for this long is forgotten, and returns in a new epoch.
        restart_gap: frame ids that fall back by more than this are a restart, not a repeat.
    """

    match: Match = "id"
    fps: Rate | Mapping[str, Rate] | None = None
    timeout: Duration = TIMEOUT
    silent_after: Duration = 5.0
    max_age: Duration | None = None
    forget_after: Duration = 600.0
    restart_gap: Annotated[int, Interval(ge=2)] = 30

    def fps_of(self, stream: str) -> float | None:
        return for_stream(self.fps, stream) if isinstance(self.fps, Mapping) else self.fps


class StreamTiming(NamedTuple):
    """All the timing of one stream. Sources go by number."""

    sources: Sequence[SourceTiming]
    timing: Timing


@dataclass(frozen=True, kw_only=True)
class OpenLimits:
    """What one replica keeps.

    Attributes:
        streams: the most streams on a replica. From 90%, quiet ones are forgotten to make room.
        open_frames, open_boxes: the most that may wait for a source on a replica. Details and
            fields count as a box for every 22 bytes of memory.
    """

    streams: Annotated[int, Interval(ge=1)] = 20_000
    open_frames: Annotated[int, Interval(ge=16)] = 40_000
    open_boxes: Annotated[int, Interval(ge=1)] = 3_000_000
