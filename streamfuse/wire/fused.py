"""The fused message, and how a consumer reads it."""

from dataclasses import dataclass, field
from math import isnan
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from streamfuse.core.arrays import F32
from streamfuse.core.details import KINDS, Attributes, Keypoints, Mask
from streamfuse.core.detections import FusedDetections
from streamfuse.core.labels import label_array
from streamfuse.core.options import NUMBERS
from streamfuse.core.records import Reason
from streamfuse.wire.decoding import BadRecord, Decoder, MessageLimits, Parser
from streamfuse.wire.messages import SHAPE_FIELDS, Label, Message, Text, Whole

# The tracker holds no larger track id, so one that is larger is not ours.
LARGEST_ID = 1 << 47


class FusedMessage(msgspec.Struct, omit_defaults=True, gc=False):
    """One fused frame, best box first. It is also a valid input message.

    Attributes:
        v: the format's version, 1.
        stream, frame: the camera's name, and the frame's id.
        epoch: rises when the camera's frame ids start again, or the stream starts afresh.
        closed: why the frame stopped waiting. `complete`: every source that was due has reported.
            `passed`: a source went on without this frame. `timeout`: a source did not come in time.
            `silent`: a source is down. `overflow`: too many frames were waiting.
        sources: the sources whose records for this frame were fused.
        missing: all other sources, including a slow one whose last record still counts.
        weights: how much each of `sources` counted, from 0 to 1.
        model: the id of the stream's model, or null.
        boxes: each box's corners, as x1, y1, x2, y2. For another shape, this is the upright box
            around it. Packed: float32.
        scores: how sure each box is, from 0 to 1. Use it to rank and for thresholds. Packed:
            float32.
        labels, names: each box's label. Packed: uint16 indices into this message's `names`, or the
            sources' bare ids if there is no `names`.
        members: for each box, the index of the box that each of `sources` gave to it, in that
            source's own message, or -1. Packed: int32.
        quality: under the method `evidence`, how well each box is expected to fit an object. The
            score is made from it. Packed: float32.
        carried: whether each box was inferred, because no source saw it in this frame. It comes
            from a slow source's last record, or with `fusion.carry` from its track. Packed: a byte
            each.
        track_ids: each box's object, which keeps its id from frame to frame; -1 for a doubtful box.
            Packed: int64.
        velocities: how far each box's centre moves in x and y from one frame id to the next.
            Packed: float32.
        time_ns, width, height: the capture time and the image's size, if a source gave them.
        frame_id: the id that the sources sent, if it is text. `frame` then counts such ids.
        oriented_boxes, boxes_3d: the fused boxes, if that is their shape. Packed: float32.
        attributes, masks, keypoints: each box's merged details, if any box has some. The sources'
            own track ids are the attribute `source_track_ids`.
        fields: each source's own data about the frame. It has `frame` if the source's id for it
            differs.
        positions, member_boxes: on a floor, each object's x and y, and its box in each camera's
            image or null. Packed: float32, with NaN for null.
        omitted, truncated: if the frame did not fit the topic, how many details of each kind and
            how many boxes were left out. Details go first, from the worst box upward.
    """

    v: Literal[1]
    stream: Text
    epoch: Whole
    frame: Whole
    closed: Reason
    sources: list[str]
    missing: list[str]
    weights: dict[str, float]
    model: str | None
    boxes: bytes | list[tuple[float, float, float, float]]
    scores: bytes | list[Annotated[float, msgspec.Meta(ge=0, le=1)]]
    labels: bytes | list[Label]
    members: bytes | list[list[int]]
    names: list[str] | None = None
    time_ns: Whole | None = None
    width: int | None = None
    height: int | None = None
    truncated: int = 0
    quality: bytes | list[Annotated[float, msgspec.Meta(ge=0, le=1)]] | None = None
    carried: bytes | list[bool] | None = None
    track_ids: bytes | list[int] | None = None
    velocities: bytes | list[tuple[float, float]] | None = None
    positions: bytes | list[tuple[float, float]] | None = None
    member_boxes: bytes | list[list[tuple[float, float, float, float] | None]] | None = None
    frame_id: Text | None = None
    oriented_boxes: bytes | list[tuple[float, float, float, float, float]] | None = None
    boxes_3d: bytes | list[tuple[float, float, float, float, float, float, float]] | None = None
    attributes: list[Attributes] | None = None
    masks: list[Mask | None] | None = None
    keypoints: list[Keypoints | None] | None = None
    fields: dict[str, dict[str, Any]] | None = None
    omitted: dict[str, int] | None = None


class FrameName(msgspec.Struct, gc=False):
    """As much of a fused message as recovery reads of each."""

    stream: str
    epoch: Whole
    frame: Whole
    frame_id: str | None = None
    track_ids: bytes | list[int] | None = None

    @property
    def ids(self) -> list[int]:
        """Those that name a track."""
        ids = self.track_ids or []
        if isinstance(ids, bytes):
            ids = np.frombuffer(ids, "<i8", len(ids) // 8).tolist()
        return [id for id in ids if 0 < id <= LARGEST_ID]


@dataclass(frozen=True, slots=True)
class FusedFrame:
    """A message of the output topic. `(stream, epoch, frame)` names it.

    Attributes:
        detections: their boxes are of the shape that was fused.
        positions: on a floor, shape (n, 2).
        member_boxes: on a floor, shape (n, sources, 4): each camera's box in its image, or NaN.
        truncated: how many of the worst boxes were left out to fit the topic.
        frame_id: the id that the sources sent, if that is text. `frame` then counts such ids.
        fields: by source, the frame's own, such as a link to its image.
        omitted: by kind, how many details and fields were left out to fit the topic.
    """

    stream: str
    epoch: int
    frame: int
    detections: FusedDetections
    missing: tuple[str, ...]
    closed: Reason
    model: str | None
    time_ns: int | None
    width: int | None
    height: int | None
    positions: F32 | None = None
    member_boxes: F32 | None = None
    truncated: int = 0
    frame_id: str | None = None
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    omitted: dict[str, int] = field(default_factory=dict)


parse_fused = Parser(FusedMessage).parse
parse_name = Parser(FrameName).parse
_pack = Decoder(MessageLimits(boxes=1 << 30)).pack


def read_fused(value: bytes) -> FusedFrame:
    """Decode the value of a record of the output topic, msgpack or JSON."""
    m = parse_fused(value)
    columns: dict[str, Any] = {"boxes": m.boxes, "scores": m.scores, "labels": m.labels}
    names = msgspec.Raw(msgspec.msgpack.encode(m.names))
    record = _pack(Message(stream=m.stream, frame=m.frame, names=names, **columns))
    scores = np.frombuffer(record.scores, "<f4").copy()
    try:
        shape, in_images = (len(scores), len(m.sources)), m.member_boxes
        if isinstance(in_images, list):
            in_images = [[box or (np.nan,) * 4 for box in row] for row in in_images]
        floor = _array(m.positions, "<f4", len(scores), 2), _array(in_images, "<f4", *shape, 4)
        # The decoder's list also holds earlier messages' labels, which must not set the type.
        used, places = np.unique(np.frombuffer(record.labels, "<u2"), return_inverse=True)
        boxes = _array(record.boxes, "<f4", len(scores), 4)
        for name, its in SHAPE_FIELDS.items():
            if (column := getattr(m, its)) is not None:
                boxes = _array(column, "<f4", len(scores), NUMBERS[name])
        details = {kind: entries for kind in KINDS if (entries := getattr(m, kind))}
        if any(len(entries) != len(scores) for entries in details.values()):
            raise ValueError("the details are not one for each box")
        detections = FusedDetections(
            boxes,
            scores,
            label_array([record.names.labels[at] for at in used])[places],
            members=_array(m.members, "<i4", *shape),
            weights={source: m.weights[source] for source in m.sources},
            quality=_array(m.quality, "<f4", len(scores)),
            track_ids=_array(m.track_ids, "<i8", len(scores)),
            velocities=_array(m.velocities, "<f4", len(scores), 2),
            **details,
        )
    except (ValueError, LookupError, OverflowError) as error:
        raise BadRecord("invalid", f"a fused message's columns do not agree: {error}") from None
    about = tuple(m.missing), m.closed, m.model, m.time_ns, m.width, m.height
    last: Any = m.truncated, m.frame_id, m.fields or {}, m.omitted or {}
    return FusedFrame(m.stream, m.epoch, m.frame, detections, *about, *floor, *last)


def with_nulls(member_boxes: list[Any]) -> list[Any]:
    """For JSON: None in place of the NaNs of a source that has no member."""
    return [[None if isnan(box[0]) else box for box in row] for row in member_boxes]


def _array(column: bytes | list[Any] | None, kind: str, *shape: int) -> Any:
    if column is None:
        return None
    listed = np.frombuffer(column, kind) if isinstance(column, bytes) else column
    return np.array(listed, kind).reshape(shape)
