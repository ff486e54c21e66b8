"""NVIDIA DeepStream's frames, as nvmsgconv writes them: minimal, protobuf, or protobuf as JSON."""

from functools import reduce
from itertools import repeat
from operator import iadd
from typing import Any

from msgspec import field

from streamfuse.core.labels import DEFAULT_LABEL
from streamfuse.wire.decoding import converter, float32
from streamfuse.wire.formats.deepstream_details import said_by_ids, said_in_objects, said_in_texts
from streamfuse.wire.formats.deepstream_protobuf import Columns, details_of, frame_of, is_protobuf
from streamfuse.wire.formats.deepstream_texts import Texts
from streamfuse.wire.formats.interface import (
    Parse,
    Parsed,
    Said,
    Struct,
    SurplusParser,
    Translated,
    format_of,
    nanoseconds,
)
from streamfuse.wire.messages import MAX_TEXT, Label, Message, Whole
from streamfuse.wire.surplus import declared, others, others_in

# Around -0.1, the confidence of a box that only the tracker holds.
_TRACKED = -0.1000001, -0.0999999
# As float32, all of those end in these bytes.
_TRACKED_SIGN = float32([-0.1])[1:]
_as_text, _as_texts = converter(str), converter(list[str])
_as_id, _as_time = converter(Whole | None), converter(Whole)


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
            self.texts = texts = Texts(given, unscored)
            message = _message(float32(texts.edges), texts.scores, texts.labels, unscored)
        else:
            edges, scores, labels = zip(*map(_row, given, repeat(unscored)), strict=True)
            message = _message(float32(reduce(iadd, edges, [])), [*scores], [*labels], unscored)
        message.frame = frame.id
        message.time_ns = nanoseconds(frame.minimal_time or str(frame.timestamp))
        if len(given) == len(frame.objects):
            return message, None, None
        return message, None, [at for at, each in enumerate(frame.objects) if each]

    def describe(self, document: Any) -> Said:
        fields = others(document, _OF_FRAME)
        if self.texts:
            said = said_in_texts(self.texts, fields.pop("masks", None))
        else:
            objects, entries = self.frame.objects, document and document.get("objects")
            rest = others_in(entries or [{}] * len(objects), _OF_OBJECT)
            said = said_in_objects(
                [
                    its | {"bbox3d": getattr(each, "bbox3d", None)}
                    for each, its in zip(objects, rest, strict=True)
                    # Beside each 3D object nvmsgconv also writes an empty string.
                    if each
                ]
            )
        return said | {"fields": fields} if fields else said


_OF_FRAME, _OF_OBJECT = declared(DeepStream), declared(_Object)


class _Protobuf(Struct):
    value: bytes
    frame: Any
    stream: str
    columns: Any = None

    def translate(self, unscored: float) -> Translated:
        frame = self.frame
        self.columns = columns = Columns(self.value, len(frame.objects))
        labels = _as_texts(columns.of_objects("type"), "an object's `type`")
        # Protobuf writes no confidence as it writes one of 0.
        if not all(scores := columns.of_objects("confidence")):
            scores = [score or unscored for score in scores]
        message = _message(columns.edges(), scores, labels, unscored)
        message.frame = _as_id(frame.id or None, "its `id`")
        if frame.HasField("timestamp"):
            time = frame.timestamp
            message.time_ns = _as_time(10**9 * time.seconds + time.nanos, "its `timestamp`")
        return message, None, None

    def describe(self, _: None) -> Said:
        if self.columns.has_details():
            return said_in_objects([*map(details_of, self.columns.objects)])
        return said_by_ids(self.columns.of_objects("id"))


def _row(found: str | _Object, unscored: float) -> tuple[Any, float, str]:
    """Its edges, confidence and label."""
    if isinstance(found, str):
        alone = Texts([found], unscored)
        return alone.edges, alone.scores[0], alone.labels[0]
    box, score = found.bbox or _Box(0, 0), found.confidence
    edges = box.left_x, box.top_y, box.right_x, box.bottom_y
    return edges, unscored if score is None else score, str(found.type) or str(box.type)


def _message(boxes: bytes, scores: list[float], labels: list[Any], unscored: float) -> Message:
    if _TRACKED_SIGN in (packed := float32(scores)):
        least, most = _TRACKED
        packed = float32([unscored if least < its < most else its for its in scores])
    # Their length together is quickly known, and mostly settles it.
    long = len("".join(labels)) > MAX_TEXT and max(map(len, labels)) > MAX_TEXT
    if long or not all(labels):
        labels = [label[:MAX_TEXT] or DEFAULT_LABEL for label in labels]
    return Message(boxes=boxes, scores=packed, labels=labels)


def _parser() -> Parse:
    parse_json = SurplusParser(DeepStream, lambda parsed, _: _Json(parsed, parsed.stream)).parse

    def parse(value: bytes | None) -> Parsed:
        if value and (start := is_protobuf(value)):
            frame = frame_of(value := value[start.end() :])
            return _Protobuf(value, frame, _as_text(frame.sensorId, "its `sensorId`"))
        return parse_json(value)

    return parse


FORMAT = format_of(_parser, sends_empty_frames=False)
