"""The list of Ultralytics' `Results.summary()` or `to_json()`, bare or inside an object."""

from math import nan
from typing import Any

from msgspec import field

from streamfuse.wire.decoding import BadRecord, Parser, float32
from streamfuse.wire.formats.interface import Format, Struct, Translated, check_unfailed, label_of
from streamfuse.wire.messages import FrameId, Label, Message, Number, Side, Text, Time, Whole


class _Box(Struct):
    x1: Number
    y1: Number
    x2: Number
    y2: Number
    x3: Number = None
    y3: Number = None
    x4: Number = None
    y4: Number = None

    def upright(self) -> tuple[Number, Number, Number, Number]:
        """Around the four corners of an oriented box."""
        xs = [x for x in (self.x1, self.x2, self.x3, self.x4) if x is not None]
        ys = [y for y in (self.y1, self.y2, self.y3, self.y4) if y is not None]
        return (min(xs), min(ys), max(xs), max(ys)) if len(xs + ys) == 8 else (nan,) * 4


class _Detection(Struct):
    box: _Box
    confidence: Number
    name: Label = ""
    id: Label | None = field(default=None, name="class")


class Ultralytics(Struct):
    stream: Text | Whole | None = None
    frame: FrameId | None = None
    time_ns: Time | None = None
    version: str | int | float | None = None
    width: Side | None = None
    height: Side | None = None
    # `to_json()` returns text, which stays text if it is put into an object as it is.
    detections: list[_Detection] | str | None = None
    results: list[_Detection] | str | None = None
    predictions: list[_Detection] | str | None = None
    error: Any = None

    def translate(self, unscored: float) -> Translated:
        given = self.detections, self.results, self.predictions
        lists = [_parse_list(x.encode()) if isinstance(x, str) else x for x in given]
        if lists == [None] * len(lists):
            raise BadRecord("invalid", "it has no list `detections`, `results` or `predictions`")
        boxes: list[Number] = []
        scores, labels = [], []
        for entry in next(filter(None, lists), ()):
            box = entry.box
            boxes += (box.x1, box.y1, box.x2, box.y2) if box.x3 is None else box.upright()
            scores.append(entry.confidence)
            labels.append(entry.name or label_of(entry.id, "`name` or `class`"))
        check_unfailed(self.error, scores)
        message = Message(
            frame=self.frame,
            time_ns=self.time_ns,
            version=self.version,
            width=self.width,
            height=self.height,
            boxes=float32(boxes),
            scores=float32(scores),
            labels=labels,
        )
        return message, None, None


_parse_list = Parser(list[_Detection]).parse
_BARE_OR_WRAPPED: Any = list[_Detection] | Ultralytics
_parser: Parser[list[_Detection] | Ultralytics] = Parser(_BARE_OR_WRAPPED)


def _parse(value: bytes | None) -> Ultralytics:
    parsed = _parser.parse(value)
    return Ultralytics(detections=parsed) if isinstance(parsed, list) else parsed


FORMAT = Format(_parse)
