"""Intel DL Streamer's JSON, as gvametaconvert writes it or its Pipeline Server wraps it."""

import re
from math import dist
from typing import Annotated, Any

from msgspec import Meta, field

from streamfuse.core.labels import DEFAULT_LABEL
from streamfuse.wire.decoding import BadRecord, converted, float32, parse_any
from streamfuse.wire.formats.dlstreamer_tensors import take_tensors
from streamfuse.wire.formats.interface import (
    Format,
    Said,
    Struct,
    Translated,
    nanoseconds,
    parser_of,
)
from streamfuse.wire.messages import MAX_FRAME, FrameId, Label, Message, Side, Whole
from streamfuse.wire.surplus import declared, others

# Pixel values are rounded to whole ones, and a side to the difference of two. So far can all
# that move a box.
_ROUNDING = 4.0
# All that gvametaconvert writes for a frame in which nothing was found.
_WHEN_EMPTY = {"objects", "resolution", "source", "timestamp", "system_timestamp", "rtp", "tags"}
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class _Fractions(Struct):
    x_min: float
    y_min: float
    x_max: float
    y_max: float


class _Detection(Struct):
    bounding_box: _Fractions | None = None
    confidence: float | None = None
    label: Label = ""
    label_id: Label = DEFAULT_LABEL


class _Region(Struct):
    x: float | None = None
    y: float | None = None
    w: float | None = None
    h: float | None = None
    roi_type: Label = ""
    detection: _Detection | None = None

    @property
    def is_box(self) -> bool:
        """Any other is a classification of the whole frame."""
        return self.detection is not None or bool(self.roi_type)


class _Tensor(_Detection):
    name: str = ""


class _ServerRegion(Struct):
    """The Pipeline Server's own copy of a region, and the only one without gvametaconvert."""

    x: float
    y: float
    width: float
    height: float
    tensor: list[_Tensor]

    def region(self) -> _Region:
        found = next((each for each in self.tensor if each.name == "detection"), None)
        return _Region(self.x, self.y, self.width, self.height, "", found)


class _Resolution(Struct):
    width: Side = 0
    height: Side = 0


class _Rtp(Struct):
    sender_ntp_unix_timestamp_ns: Whole | None = None


class DLStreamer(Struct):
    # It is often the camera's URL, whose length the settings' aliases may put right.
    stream: Annotated[str, Meta(max_length=2048)] | Whole | None = field(
        default=None, name="source"
    )
    resolution: _Resolution = field(default_factory=_Resolution)
    # GStreamer's "no time" is the largest unsigned number.
    timestamp: Annotated[int, Meta(ge=0)] | None = None
    system_timestamp: str | None = None
    rtp: _Rtp = field(default_factory=_Rtp)
    objects: list[_Region] = field(default_factory=list)

    def translate(self, unscored: float) -> Translated:
        width, height = self.resolution.width, self.resolution.height
        # Python multiplies two floats twice as fast as a float and an integer.
        across, down = float(width), float(height)
        boxes: list[float] = []
        scores, labels = [], []
        for region in self.objects:
            if (found := region.detection) is None and not region.is_box:
                continue
            found = found or _Detection()
            boxes += _corners(region, found.bounding_box, across, down)
            scores.append(unscored if found.confidence is None else found.confidence)
            labels.append(found.label or region.roi_type or found.label_id)
        whole = 0, 0, width, height
        if not scores and any((its.x, its.y, its.w, its.h) != whole for its in self.objects):
            raise BadRecord("invalid", "none of its `objects` has a `detection`")
        # Unless it is UTC, there is a stray colon before the zone.
        system_time = (self.system_timestamp or "").replace(":+", "+").replace(":-", "-")
        message = Message(
            time_ns=self.rtp.sender_ntp_unix_timestamp_ns or nanoseconds(system_time),
            width=width or None,
            height=height or None,
            boxes=float32(boxes),
            scores=float32(scores),
            labels=labels,
        )
        clock = self.timestamp if (self.timestamp or 0) <= MAX_FRAME else None
        if len(scores) == len(self.objects):
            return message, clock, None
        return message, clock, [at for at, region in enumerate(self.objects) if region.is_box]

    def describe(self, document: Any) -> Said | None:
        if document is None:
            return None
        document, size = _unwrapped(document), (self.resolution.width, self.resolution.height)
        listed = document.get("objects") or document.get("gva_meta") or ()
        said: Said = {"attributes": [], "masks": [], "keypoints": []}
        for region, entry in zip(self.objects, listed, strict=False):
            if region.is_box:
                rest = others(entry, _OF_REGION)
                if track := entry.get("id") or entry.get("object_id"):
                    rest["track_id"] = track
                mask = points = None
                if tensors := entry.get("tensors") or entry.get("tensor"):
                    exact = region.detection.bounding_box if region.detection else None
                    mask, points = take_tensors(tensors, _corners(region, exact, *size), rest)
                for name, its in ("attributes", rest), ("masks", mask), ("keypoints", points):
                    said[name].append(its)
        return said | {
            "fields": {n: its for n, its in others(document, _OF_FRAME).items() if its != {}}
        }


class _Served(DLStreamer):
    frame_id: FrameId | None = None
    time: Whole | None = None
    width: Side = 0
    height: Side = 0
    gva_meta: list[_ServerRegion] | None = None

    def translate(self, unscored: float) -> Translated:
        self.objects = self.objects or [each.region() for each in self.gva_meta or ()]
        if not self.resolution.width:
            self.resolution = _Resolution(self.width, self.height)
        message, clock, indices = super().translate(unscored)
        message.frame, message.time_ns = self.frame_id, message.time_ns or self.time
        return message, clock, indices


def _unwrapped(document: Any) -> Any:
    """Without the Pipeline Server's envelope."""
    inner = document.get("metadata")
    if not isinstance(inner, dict) or document.keys() & {"resolution", "objects"}:
        return document
    return others(document, ("metadata", "blob")) | inner


_OF_REGION = declared(_Region) | declared(_ServerRegion) | {"id", "object_id", "tensors"}
_OF_FRAME = declared(_Served)


def _corners(
    region: _Region, exact: _Fractions | None, width: float, height: float
) -> tuple[float, ...]:
    x, y, w, h = region.x, region.y, region.w, region.h
    fine = None
    if exact and width:
        fine = exact.x_min * width, exact.y_min * height, exact.x_max * width, exact.y_max * height
    if x is None or y is None or w is None or h is None:
        if fine is None:
            raise BadRecord("invalid", "an object has no x, y, w and h, nor a `resolution`")
        return fine
    # The fractions are finer, unless they are of a parent region and not of the image.
    rounded = x, y, x + w, y + h
    return fine if fine and dist(fine, rounded) < _ROUNDING else rounded


def _finish(parsed: DLStreamer, value: bytes) -> DLStreamer:
    if parsed.objects:
        return parsed
    # No field is required, so any map gets this far.
    document = _unwrapped(parse_any(value))
    served: _Served = converted(document, _Served, "DL Streamer's message")
    if not served.objects and served.gva_meta is None:
        _check_empty(document)
    return served


def _check_empty(document: dict[Any, Any]) -> None:
    others = [each for name, each in document.items() if each and name not in _WHEN_EMPTY]
    if "resolution" in document:
        # A pipeline may add fields of its own, but these must be too little to be a box.
        sure = len(_NUMBER.findall(repr(others))) < 4
    else:
        sure = not others and ("objects" in document or "timestamp" in document)
    if not sure:
        raise BadRecord("invalid", "it has no `objects`, and is not DL Streamer's empty frame")


FORMAT = Format(parser_of(DLStreamer, _finish), sends_empty_frames=False, has_frame_ids=False)
