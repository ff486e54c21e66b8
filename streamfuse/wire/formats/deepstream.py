"""NVIDIA DeepStream's frames, as nvmsgconv writes them: minimal, protobuf, or protobuf as JSON."""

from typing import Any

import msgspec
from msgspec import field

from streamfuse.core.labels import DEFAULT_LABEL
from streamfuse.wire.decoding import BadRecord, converted, float32
from streamfuse.wire.formats.deepstream_details import UNTRACKED, said_in_objects, said_in_texts
from streamfuse.wire.formats.deepstream_protobuf import details_of, is_protobuf, parse_frame
from streamfuse.wire.formats.interface import (
    Format,
    Payload,
    Said,
    Struct,
    Translated,
    nanoseconds,
    parser_of,
)
from streamfuse.wire.messages import MAX_TEXT, Label, Message, Whole
from streamfuse.wire.redaction import redacted_text
from streamfuse.wire.surplus import declared, others

# Sections that end in a number which is not the confidence.
_VECTORS = "embedding|", "SV3DT|"
# The confidence of a box that only the tracker holds.
_TRACKED = -0.1


class _Box(Struct, rename="camel", forbid_unknown_fields=True):
    """Protobuf's JSON leaves zeros out, so an edge under another name would pass for 0."""

    right_x: float
    bottom_y: float
    left_x: float = 0
    top_y: float = 0
    confidence: Any = None
    embeddings: Any = None
    info: Any = None
    # Only beside a 3D box.
    type: Label = ""


class _Object(Struct):
    bbox: _Box | None = None
    type: Label = ""
    confidence: float | None = None
    bbox3d: Any = None

    def __post_init__(self) -> None:
        if self.bbox is None and not self.bbox3d:
            raise ValueError("Object missing required field `bbox`")


class DeepStream(Struct):
    objects: list[str | _Object]
    stream: Label | None = field(default=None, name="sensorId")
    id: Whole | None = None
    minimal_time: str | None = field(default=None, name="@timestamp")
    timestamp: Any = None
    version: Any = None

    def translate(self, unscored: float) -> Translated:
        # An object of a type that nvmsgconv does not know is an empty string.
        rows = [
            _split(each) if isinstance(each, str) else _row(each) for each in self.objects if each
        ]
        message = _message(rows, unscored)
        message.frame = self.id
        message.time_ns = nanoseconds(self.minimal_time or str(self.timestamp))
        if len(rows) == len(self.objects):
            return message, None, None
        return message, None, [at for at, each in enumerate(self.objects) if each]

    def describe(self, document: Any) -> Said:
        given: list[Any] = [each for each in self.objects if each]
        fields = others(document, _OF_FRAME)
        if {*map(type, given)} <= {str}:
            said = said_in_texts(given, fields.pop("masks", None))
        elif document:
            # Beside each 3D object nvmsgconv also writes an empty string.
            said = said_in_objects([others(each, _OF_BOX) for each in document["objects"] if each])
        else:
            said = said_in_objects([{"bbox3d": getattr(each, "bbox3d", None)} for each in given])
        return said | {"fields": fields}


_OF_FRAME, _OF_BOX = declared(DeepStream), ("bbox", "type", "confidence")


class _Protobuf(msgspec.Struct):
    frame: Any
    stream: str

    def translate(self, unscored: float) -> Translated:
        frame, rows = self.frame, []
        for each in frame.objects:
            if not (each.HasField("bbox") or each.bbox3d):
                raise BadRecord("invalid", "an object has no `bbox`")
            box, label = each.bbox, converted(each.type, str, "an object's `type`")
            # Protobuf writes no confidence as it writes one of 0.
            score = each.confidence or None
            rows.append(((box.leftX, box.topY, box.rightX, box.bottomY), score, label))
        message = _message(rows, unscored)
        message.frame = converted(frame.id or None, Whole | None, "its `id`")
        if frame.HasField("timestamp"):
            time_ns = 10**9 * frame.timestamp.seconds + frame.timestamp.nanos
            message.time_ns = converted(time_ns, Whole, "its `timestamp`")
        return message, None, None

    def describe(self, _: None) -> Said:
        objects = self.frame.objects
        if any(
            o.id not in UNTRACKED or o.info or o.embedding or o.pose or o.bbox3d for o in objects
        ):
            return said_in_objects([*map(details_of, objects)])
        return {}


_Row = tuple[tuple[float, float, float, float], float | None, str]


def _row(found: _Object) -> _Row:
    box = found.bbox or _Box(0, 0)
    label = str(found.type) or str(box.type)
    return (box.left_x, box.top_y, box.right_x, box.bottom_y), found.confidence, label


def _split(text: str) -> _Row:
    try:
        _, left, top, right, bottom, rest = text.split("|", 5)
        box = float(left), float(top), float(right), float(bottom)
    except ValueError:
        shown = redacted_text(text)[:80]
        cause = f"the object {shown!r} is not track|left|top|right|bottom|label"
        raise BadRecord("invalid", cause) from None
    label, _, sections = rest.partition("|")
    return box, _confidence(sections), label


def _confidence(sections: str) -> float | None:
    """It ends the attributes, or a pose that follows them."""
    # Most have nothing else, and none of the rest need then be looked at.
    if "|" not in (alone := sections.lstrip("#|")):
        try:
            return float(alone) if alone else None
        except ValueError:
            return None
    # A bar comes before each #, except where SV3DT follows the confidence.
    for section in reversed(sections.split("#|")):
        if not section.startswith(_VECTORS):
            try:
                return float(section.removesuffix("|").rpartition("|")[2])
            except ValueError:
                continue
    return None


def _message(rows: list[_Row], unscored: float) -> Message:
    boxes: list[float] = []
    scores, labels = [], []
    for box, score, label in rows:
        boxes += box
        scores.append(unscored if score is None or abs(score - _TRACKED) < 1e-7 else score)
        labels.append(label[:MAX_TEXT] or DEFAULT_LABEL)
    return Message(boxes=float32(boxes), scores=float32(scores), labels=[*labels])


_parse_json = parser_of(DeepStream, lambda parsed, _: parsed)


def _parse(value: bytes | None) -> Payload:
    if value and (start := is_protobuf(value)):
        frame = parse_frame(value[start.end() :])
        return _Protobuf(frame, converted(frame.sensorId, str, "its `sensorId`"))
    return _parse_json(value)


FORMAT = Format(_parse, sends_empty_frames=False)
