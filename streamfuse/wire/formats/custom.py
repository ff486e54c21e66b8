"""Any JSON, msgpack or Avro, read by the paths in its source's settings."""

import contextlib
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec

from streamfuse.core.errors import InputError
from streamfuse.wire.decoding import BadRecord, converted, parse_any
from streamfuse.wire.formats.interface import Format, Translated, nanoseconds
from streamfuse.wire.messages import MAX_FRAME, Message, Whole
from streamfuse.wire.paths import Path

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# September 2001, in nanoseconds. A number is a later time that fits 63 bits in one unit at most.
_RECENT = 10**18
# These settings' values go into the message's fields of the same name.
_AS_THEY_ARE = "frame", "width", "height", "version"


@dataclass(frozen=True, kw_only=True)
class Paths:
    """Where a message has each thing, in JMESPath.

    Attributes:
        objects: the list of detections. `box`, `score` and `label` are then paths within each of
            them. Without it they lead to parallel arrays.
        box: one path to four numbers, or four paths. `geometry.boxes` says what the numbers are.
        time: a number, or ISO 8601 text.
        time_unit: needed unless the number counts from the Unix epoch.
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

    def __post_init__(self) -> None:
        if not isinstance(self.box, str) and len(self.box) != 4:
            raise InputError(f"`box` is one path or four, not {len(self.box)}")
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

    def parse(self, value: bytes | None) -> "_Custom":
        document, stream = parse_any(value), None
        if (path := self._stream) and type(stream := _matched(path, document)) is not str:
            stream = converted(stream, Whole, path.name)
        return _Custom(self, document, stream)

    def read(self, document: Any, unscored: float) -> Message:
        objects = _listed(self._objects, document) if self._objects else None

        def column(path: Path) -> list[Any]:
            found = _listed(path, document) if objects is None else path.each(objects)
            if found and found[0] is None and found.count(None) == len(found):
                raise _unmatched(path)
            return found

        fields = {name: _matched(path, document) for name, path in self._plain}
        fields["boxes"] = boxes = self._rows([*map(column, self._box)], parallel=objects is None)
        fields["scores"] = column(self._score) if self._score else [unscored] * len(boxes)
        if self._label:
            fields["labels"] = column(self._label)
        if self._time:
            fields["time_ns"] = self._time_ns(self._time, document)
        message: Message = converted(fields, Message, "what its `paths` find")
        # Such as objects[*].[x, y, w, h], with one of the four misspelt.
        if boxes and None in boxes[0] and all(None in box for box in boxes):
            raise _unmatched(self._box[0])
        return message

    def _rows(self, columns: list[list[Any]], parallel: bool) -> list[Any]:
        found = columns[0]
        if len(columns) > 1:
            if any(len(each) != len(found) for each in columns):
                raise BadRecord("invalid", "the four arrays of paths.box differ in length")
            return list(zip(*columns, strict=True))
        if found and isinstance(found[0], dict):
            cause = f"{self._box[0].name} is an object; give a path to each of its numbers"
            raise BadRecord("invalid", cause)
        # Only the count of the scores shows that a flat array is of boxes.
        if parallel and self._score and found and isinstance(found[0], int | float):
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

    def translate(self, unscored: float) -> Translated:
        return self.reader.read(self.document, unscored), None, None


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


def _listed(path: Path, document: Any) -> list[Any]:
    if not isinstance(found := _matched(path, document), list):
        raise BadRecord("invalid", f"{path.name} is no list")
    return found
