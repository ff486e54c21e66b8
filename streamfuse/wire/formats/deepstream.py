"""NVIDIA DeepStream's frames, as nvmsgconv writes them: minimal, protobuf, or protobuf as JSON."""

from collections.abc import Sequence
from typing import Any

from msgspec import field

from streamfuse.core.labels import DEFAULT_LABEL
from streamfuse.wire.decoding import converted, float32
from streamfuse.wire.formats.deepstream_details import said_by_ids, said_in_objects, said_in_texts
from streamfuse.wire.formats.deepstream_protobuf import Columns, details_of, is_protobuf
from streamfuse.wire.formats.deepstream_texts import Texts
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
from streamfuse.wire.surplus import declared, others

# Around -0.1, the confidence of a box that only the tracker holds.
_TRACKED = -0.1000001, -0.0999999
_FRAME_ID: Any = Whole | None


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


class _Json(Struct):
    """`texts` are its objects, once it is translated, if all are of the minimal schema."""

    frame: DeepStream
    stream: Label | None
    texts: Texts | None = None

    def translate(self, unscored: float) -> Translated:
        frame = self.frame
        # An object of a type that nvmsgconv does not know is an empty string.
        given: list[Any] = [*filter(None, frame.objects)]
        if {*map(type, given)} <= {str}:
            self.texts = texts = Texts(given)
            message = _message(texts.edges, texts.scores, texts.labels, unscored)
        else:
            *edges, scores, labels = zip(*map(_row, given), strict=True)
            message = _message(edges, scores, labels, unscored)
        message.frame = frame.id
        message.time_ns = nanoseconds(frame.minimal_time or str(frame.timestamp))
        if len(given) == len(frame.objects):
            return message, None, None
        return message, None, [at for at, each in enumerate(frame.objects) if each]

    def describe(self, document: Any) -> Said:
        fields = others(document, _OF_FRAME)
        if self.texts:
            said = said_in_texts(self.texts, fields.pop("masks", None))
        elif document:
            # Beside each 3D object nvmsgconv also writes an empty string.
            said = said_in_objects([others(each, _OF_BOX) for each in document["objects"] if each])
        else:
            given = filter(None, self.frame.objects)
            said = said_in_objects([{"bbox3d": getattr(each, "bbox3d", None)} for each in given])
        return said | {"fields": fields} if fields else said


_OF_FRAME, _OF_BOX = declared(DeepStream), ("bbox", "type", "confidence")


class _Protobuf(Struct):
    columns: Columns
    stream: str

    def translate(self, unscored: float) -> Translated:
        columns, frame = self.columns, self.columns.frame
        labels = converted(columns.of_objects("type"), list[str], "an object's `type`")
        # Protobuf writes no confidence as it writes one of 0.
        scores = [score or None for score in columns.of_objects("confidence")]
        message = _message(columns.edges(), scores, labels, unscored)
        message.frame = converted(frame.id or None, _FRAME_ID, "its `id`")
        if frame.HasField("timestamp"):
            time_ns = 10**9 * frame.timestamp.seconds + frame.timestamp.nanos
            message.time_ns = converted(time_ns, Whole, "its `timestamp`")
        return message, None, None

    def describe(self, _: None) -> Said:
        if self.columns.has_details():
            return said_in_objects([*map(details_of, self.columns.frame.objects)])
        return said_by_ids(self.columns.of_objects("id"))


def _row(found: str | _Object) -> tuple[Any, ...]:
    """Its four edges, confidence and label."""
    if isinstance(found, str):
        alone = Texts([found])
        return *(edge for [edge] in alone.edges), *alone.scores, *alone.labels
    box = found.bbox or _Box(0, 0)
    label = str(found.type) or str(box.type)
    return box.left_x, box.top_y, box.right_x, box.bottom_y, found.confidence, label


def _message(
    edges: Sequence[Sequence[float]],
    scores: Sequence[float | None],
    labels: Sequence[str],
    unscored: float,
) -> Message:
    boxes = [0.0] * (4 * len(scores))
    boxes[::4], boxes[1::4], boxes[2::4], boxes[3::4] = edges
    least, most = _TRACKED
    scores = [unscored if its is None or least < its < most else its for its in scores]
    if "" in (distinct := {*labels}) or max(map(len, distinct), default=0) > MAX_TEXT:
        labels = [label[:MAX_TEXT] or DEFAULT_LABEL for label in labels]
    return Message(boxes=float32(boxes), scores=float32(scores), labels=[*labels])


_parse_json = parser_of(DeepStream, lambda parsed, _: _Json(parsed, parsed.stream))


def _parse(value: bytes | None) -> Payload:
    if value and (start := is_protobuf(value)):
        columns = Columns(value[start.end() :])
        return _Protobuf(columns, converted(columns.frame.sensorId, str, "its `sensorId`"))
    return _parse_json(value)


FORMAT = Format(_parse, sends_empty_frames=False)
