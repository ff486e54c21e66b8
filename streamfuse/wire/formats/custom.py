"""Any JSON, msgpack or Avro, read by the paths in its source's settings."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import zip_longest
from typing import Any, Literal

import msgspec

from streamfuse.core.errors import InputError
from streamfuse.wire.decoding import BadRecord, converted, converter, parse_any
from streamfuse.wire.formats.interface import Format, Said, Translated, nanoseconds
from streamfuse.wire.messages import MAX_FRAME, ROW_LENGTHS, Message, Whole
from streamfuse.wire.paths import Path
from streamfuse.wire.surplus import others, others_in, parse_whole

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# September 2001, in nanoseconds. A number is a later time that fits 63 bits in one unit at most.
_RECENT = 10**18
# These settings' values go into the message's fields of the same name.
_AS_THEY_ARE = "frame", "width", "height", "version"
_as_message = converter(Message)


@dataclass(frozen=True, kw_only=True)
class Paths:
    """Where a message has each thing, in JMESPath.

    Attributes:
        stream, frame: the stream's name and the frame's id. With a `time` and no `frame`, the
            source is matched by time.
        time: a number, or ISO 8601 text, which is UTC if it has no zone.
        time_unit: needed unless the number is a Unix time after 2001.
        objects: the list of detections. `box`, `score` and `label` are then paths within each of
            them. Without it they lead to parallel arrays.
        box: one path to the box's numbers, or a path for each number.
        score, label: a number; a name or an id.
        width, height, version, mask, keypoints: as in streamfuse's own message.
        attributes, fields: a path to an object, or a path for each name. By default, whatever no
            path mentions in a detection, or in the message.
    """

    stream: str | None = None
    frame: str | None = None
    time: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    width: str | None = None
    height: str | None = None
    version: str | None = None
    objects: str | None = None
    box: str | tuple[str, ...]
    score: str | None = None
    label: str | None = None
    attributes: str | Mapping[str, str] | None = None
    mask: str | None = None
    keypoints: str | None = None
    fields: str | Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.box, str) and len(self.box) not in (4, *ROW_LENGTHS):
            cause = f"`box` is one path or four, not {len(self.box)}"
            raise InputError(f"{cause}; another shape has a path for each of its numbers")
        if self.time_unit and not self.time:
            raise InputError("`time_unit` needs `time`")
        _Reader(self)

    @property
    def format(self) -> Format:
        return Format(_Reader(self).parse, has_frame_ids=bool(self.frame or not self.time))


class _Reader:
    def __init__(self, paths: Paths) -> None:
        def path(setting: str) -> Path | None:
            expression = getattr(paths, setting)
            return None if expression is None else Path(expression, f"paths.{setting}")

        self._stream, self._time, self._unit = path("stream"), path("time"), paths.time_unit
        self._objects, self._score, self._label = path("objects"), path("score"), path("label")
        self._plain = [(name, its) for name in _AS_THEY_ARE if (its := path(name))]
        box = [paths.box] if isinstance(paths.box, str) else paths.box
        self._box = [Path(expression, "paths.box") for expression in box]
        details = {"masks": path("mask"), "keypoints": path("keypoints")}
        self._details = [(name, its) for name, its in details.items() if its]
        self._attributes = _named(paths.attributes, "paths.attributes")
        self._fields = _named(paths.fields, "paths.fields")
        self._has_defaults = not (self._details or self._attributes or self._fields)
        by_box = [*self._box, self._score, self._label, *details.values()]
        by_frame = [self._stream, self._time, self._objects, *dict(self._plain).values()]
        if not self._objects:
            by_frame += *by_box, *(self._attributes or {}).values()
        self._usual = _mentioned([*self._box, self._score, self._label])
        self._of_object, self._of_frame = _mentioned(by_box), _mentioned(by_frame)

    def parse(self, value: bytes | None) -> "_Custom":
        try:
            document, stream = parse_any(value), None
        except BadRecord:
            if (document := value and parse_whole(value)) in (None, b""):
                raise
            stream = None
        if (path := self._stream) and type(stream := _matched(path, document)) is not str:
            stream = converted(stream, Whole, path.name)
        return _Custom(self, document, stream)

    def read(self, payload: "_Custom", unscored: float) -> Message:
        """It leaves with the payload its objects, and its boxes if they are of another shape."""
        document = payload.document
        payload.objects = objects = _listed(self._objects, document) if self._objects else None
        fields = {}
        for name, path in self._plain:
            fields[name] = _matched(path, document)
        fields["boxes"] = boxes = self._rows(document, objects)
        score, label = self._score, self._label
        fields["scores"] = _column(score, document, objects) if score else [unscored] * len(boxes)
        if label:
            fields["labels"] = _column(label, document, objects)
        if self._time:
            fields["time_ns"] = self._time_ns(self._time, document)
        if boxes and isinstance(boxes[0], (list, tuple)) and _is_shaped(boxes[0]):
            fields["boxes"], payload.shaped = [], boxes
        message: Message = _as_message(fields, "what its `paths` find")
        # Such as objects[*].[x, y, w, h], with one of the four misspelt.
        if (
            boxes
            and None in boxes[0]
            and all(not isinstance(box, list | tuple) or None in box for box in boxes)
        ):
            raise _unmatched(self._box[0])
        return message

    def describe(self, document: Any, objects: Any) -> Said:
        more = self._attributes is None and self._have_more(objects)
        mentioned = type(document) is dict and self._of_frame.issuperset(document)
        if self._has_defaults and mentioned and not more:
            return {}

        def column(path: Path) -> Any:
            return path.find(document) if objects is None else path.each(objects)

        said = {name: column(path) for name, path in self._details}
        if self._attributes:
            found = {name: column(path) for name, path in self._attributes.items()}
            lists = {name: its for name, its in found.items() if isinstance(its, list)}
            rows = (dict(zip(lists, row, strict=True)) for row in zip_longest(*lists.values()))
            said["attributes"] = [_object(row) for row in rows] or None
        elif more:
            said["attributes"] = others_in(objects, self._of_object)
        if self._fields is None:
            return said | {"fields": others(document, self._of_frame)}
        return said | {
            "fields": _object({n: its.find(document) for n, its in self._fields.items()})
        }

    def _have_more(self, objects: Any) -> bool:
        if not (objects and isinstance(objects[0], dict)):
            return False
        # Counting their fields shows far sooner than naming them that most have no others.
        try:
            return max({*map(len, objects)}) > len(self._usual.intersection(objects[0]))
        except TypeError:
            return True

    def _rows(self, document: Any, objects: list[Any] | None) -> list[Any]:
        found = _column(self._box[0], document, objects)
        if len(self._box) > 1:
            columns = [_column(path, document, objects) for path in self._box[1:]]
            if any(len(each) != len(found) for each in columns):
                raise BadRecord("invalid", "the arrays of paths.box differ in length")
            return list(zip(found, *columns, strict=True))
        if found and isinstance(found[0], dict):
            cause = f"{self._box[0].name} is an object; give a path to each of its numbers"
            raise BadRecord("invalid", cause)
        # Only the count of the scores shows that a flat array is of boxes.
        if objects is None and self._score and found and isinstance(found[0], int | float):
            return [found[at : at + 4] for at in range(0, len(found), 4)]
        return found

    def _time_ns(self, path: Path, document: Any) -> int:
        found = _matched(path, document)
        if (time_ns := time_of(found, self._unit)) is None:
            wanted = f"a time in {self._unit}" if self._unit else "a Unix time; set `time_unit`"
            raise BadRecord("invalid", f"{path.name} is neither ISO 8601 text nor {wanted}")
        return time_ns


class _Custom(msgspec.Struct, gc=False):
    reader: _Reader
    document: Any
    stream: str | int | None
    objects: list[Any] | None = None
    shaped: list[Any] | None = None

    def translate(self, unscored: float) -> Translated:
        return self.reader.read(self, unscored), None, None

    def describe(self, _: None) -> Said:
        said = self.reader.describe(self.document, self.objects)
        return said | {"boxes": self.shaped} if self.shaped else said


def _named(given: str | Mapping[str, str] | None, setting: str) -> dict[str | None, Path] | None:
    """A lone path has no name."""
    if isinstance(given, str):
        return {None: Path(given, setting)}
    return None if given is None else {n: Path(its, f"{setting}.{n}") for n, its in given.items()}


def _object(found: dict[str | None, Any]) -> dict[str, Any]:
    """Of what the paths of `_named` found."""
    return others(found.get(None, found), ())


def _mentioned(paths: list[Path | None]) -> frozenset[str]:
    return frozenset(name for path in paths if path for name in path.fields)


def _is_shaped(box: Any) -> bool:
    """By its count of numbers, or by being a list of corners."""
    return len(box) in ROW_LENGTHS or (len(box) == 4 and isinstance(box[0], list))


def time_of(found: Any, unit: str | None) -> int | None:
    """In nanoseconds. None if it is no time."""
    if isinstance(found, datetime):
        return nanoseconds(found.isoformat())
    if type(found) not in (int, float, str):
        return None
    with contextlib.suppress(ArithmeticError):
        # Through its digits: as a float, a time of today would be some 100 ns out.
        number = found if isinstance(found, int) else Decimal(str(found))
        least, scales = (0, [NANOSECONDS[unit]]) if unit else (_RECENT, [*NANOSECONDS.values()])
        return next((int(number * by) for by in scales if least <= number * by <= MAX_FRAME), None)
    return nanoseconds(found) if isinstance(found, str) else None


def _unmatched(path: Path) -> BadRecord:
    return BadRecord("invalid", f"{path.name} matches nothing")


def _matched(path: Path, document: Any) -> Any:
    if (found := path.find(document)) is None:
        raise _unmatched(path)
    return found


def _column(path: Path, document: Any, objects: list[Any] | None) -> list[Any]:
    found = _listed(path, document) if objects is None else path.each(objects)
    if found and found[0] is None and found.count(None) == len(found):
        raise _unmatched(path)
    return found


def _listed(path: Path, document: Any) -> list[Any]:
    if not isinstance(found := _matched(path, document), list):
        raise BadRecord("invalid", f"{path.name} is no list")
    return found
