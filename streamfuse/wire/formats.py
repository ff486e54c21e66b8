"""The input formats, by name."""

from collections.abc import Callable
from typing import Any, Literal

from streamfuse.wire.decoding import Parser
from streamfuse.wire.foreign.deepstream import DeepStream
from streamfuse.wire.foreign.dlstreamer import DLStreamer
from streamfuse.wire.foreign.roboflow import Roboflow
from streamfuse.wire.foreign.ultralytics import Entry, Ultralytics
from streamfuse.wire.messages import Message

FormatName = Literal["streamfuse", "deepstream", "dlstreamer", "ultralytics", "roboflow"]
Parsed = Message | DeepStream | DLStreamer | Ultralytics | Roboflow

_bare_or_wrapped: Any = list[Entry] | Ultralytics
_parse_ultralytics: Callable[[bytes | None], list[Entry] | Ultralytics] = Parser(
    _bare_or_wrapped
).parse


def _ultralytics(value: bytes | None) -> Ultralytics:
    parsed = _parse_ultralytics(value)
    return Ultralytics(detections=parsed) if isinstance(parsed, list) else parsed


PARSERS: dict[FormatName, Callable[[bytes | None], Parsed]] = {
    "streamfuse": Parser(Message).parse,
    "deepstream": Parser(DeepStream).parse,
    "dlstreamer": Parser(DLStreamer).parse,
    "ultralytics": _ultralytics,
    "roboflow": Parser(Roboflow).parse,
}
