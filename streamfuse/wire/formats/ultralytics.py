"""The list of Ultralytics' `Results.summary()` or `to_json()`, bare or inside an object."""

from itertools import repeat
from math import nan
from typing import Any

from msgspec import field

from streamfuse.wire.decoding import BadRecord, Parser, converted, float32
from streamfuse.wire.formats.interface import (
    Said,
    Struct,
    SurplusParser,
    Translated,
    check_unfailed,
    format_of,
    label_of,
)
from streamfuse.wire.messages import FrameId, Label, Message, Number, Side, Text, Time, Whole
from streamfuse.wire.surplus import declared, others, others_in, parse_whole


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

    def corners(self) -> tuple[Number, ...]:
        if self.x3 is None:
            return self.x1, self.y1, self.x2, self.y1, self.x2, self.y2, self.x1, self.y2
        return self.x1, self.y1, self.x2, self.y2, self.x3, self.y3, self.x4, self.y4


class _Detection(Struct):
    box: _Box
    confidence: Number
    name: Label = ""
    id: Label | None = field(default=None, name="class")


class _Points(Struct):
    x: list[Number]
    y: list[Number]
    visible: list[Number] | None = None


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
        given: Any = None
        for listed in self.detections, self.results, self.predictions:
            if listed is not None:
                entries = _parse_list(listed.encode()) if isinstance(listed, str) else listed
                given = given or entries
        if given is None:
            raise BadRecord("invalid", "it has no list `detections`, `results` or `predictions`")
        boxes: list[Number] = []
        scores, labels = [], []
        for entry in given:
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

    def describe(self, document: Any) -> Said | None:
        given = self.detections or self.results or self.predictions or []
        said: Said = {}
        if isinstance(given, str):
            listed, given = parse_whole(given.encode()), _parse_list(given.encode())
        elif isinstance(listed := document, dict):
            listed = next(filter(None, map(document.get, _LISTS)), None)
        if given and given[0].box.x3 is not None:
            said["oriented_boxes"] = [entry.box.corners() for entry in given]
        if document:
            said["fields"] = others(document, _OF_FRAME)
        if listed:
            said["attributes"] = rest = others_in(listed, _READ)
            names = set().union(*rest)
            if "segments" in names:
                said["masks"] = [_outline(entry.pop("segments", None)) for entry in rest]
            if "keypoints" in names:
                said["keypoints"] = [_keypoints(entry.pop("keypoints", None)) for entry in rest]
        return said


def _outline(segments: Any) -> list[list[Number]] | None:
    if not segments:
        return None
    points: _Points = converted(segments, _Points, "`segments`")
    return [[number for point in zip(points.x, points.y, strict=False) for number in point]]


def _keypoints(given: Any) -> list[Any] | None:
    if not given:
        return None
    points: _Points = converted(given, _Points, "`keypoints`")
    return [*zip(points.x, points.y, points.visible or repeat(1.0), strict=False)]


_LISTS, _READ = ("detections", "results", "predictions"), declared(_Detection)
_OF_FRAME = declared(Ultralytics)
_parse_list = Parser(list[_Detection]).parse


def _wrapped(parsed: list[_Detection] | Ultralytics, _: bytes) -> Ultralytics:
    return Ultralytics(detections=parsed) if isinstance(parsed, list) else parsed


FORMAT = format_of(lambda: SurplusParser(list[_Detection] | Ultralytics, _wrapped).parse)
