"""Intel DL Streamer's JSON, as gvametaconvert writes it or its Pipeline Server wraps it."""

import re
from math import hypot
from operator import attrgetter
from typing import Annotated, Any

from msgspec import Meta, field

from streamfuse.core.labels import DEFAULT_LABEL
from streamfuse.wire.decoding import BadRecord, converted, float32, parse_any
from streamfuse.wire.formats.dlstreamer_tensors import take_tensors
from streamfuse.wire.formats.interface import (
    Payload,
    Said,
    Struct,
    Surplus,
    SurplusParser,
    Translated,
    format_of,
    nanoseconds,
)
from streamfuse.wire.messages import MAX_FRAME, FrameId, Label, Message, Side, Whole
from streamfuse.wire.surplus import declared, others, others_in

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
        boxes, scores, labels = _columns(self.objects, self.resolution, unscored)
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
        said: Said = {
            "fields": {n: its for n, its in others(document, _OF_FRAME).items() if its != {}}
        }
        if not (listed := document.get("objects") or document.get("gva_meta")):
            return said
        regions = self.objects
        if not all(map(_detection_of, regions)):
            listed = [entry for its, entry in zip(regions, listed, strict=False) if its.is_box]
            regions = [region for region in regions if region.is_box]
        said["attributes"] = rest = others_in(listed, _OF_REGION)
        names = set().union(*listed)
        if not names.isdisjoint(("id", "object_id")):
            for entry, attributes in zip(listed, rest, strict=True):
                if track := entry.get("id") or entry.get("object_id"):
                    attributes["track_id"] = track
        if not names.isdisjoint(("tensors", "tensor")):
            taken = [*map(self._take_tensors, regions, listed, rest)]
            said["masks"], said["keypoints"] = map(list, zip(*taken, strict=True))
        return said

    def _take_tensors(
        self, region: _Region, entry: dict[str, Any], attributes: dict[str, Any]
    ) -> tuple[Any, Any]:
        if not (tensors := entry.get("tensors") or entry.get("tensor")):
            return None, None
        return take_tensors(tensors, _columns([region], self.resolution, 0)[0], attributes)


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
_detection_of = attrgetter("detection")


def _columns(
    regions: list[_Region], image: _Resolution, unscored: float
) -> tuple[list[float], list[float], list[Label]]:
    """The corners, scores and labels of those that are boxes."""
    # Python multiplies two floats twice as fast as a float and an integer.
    across, down = float(image.width), float(image.height)
    corners, scores, labels = [], [], []
    for region in regions:
        if (found := region.detection) is None:
            if not region.is_box:
                continue
            found = _Detection()
        x, y = region.x, region.y
        w, h = region.w, region.h
        if (exact := found.bounding_box if across else None) is not None:
            left, top = exact.x_min * across, exact.y_min * down
            right, bottom = exact.x_max * across, exact.y_max * down
        if x is None or y is None or w is None or h is None:
            if exact is None:
                raise BadRecord("invalid", "an object has no x, y, w and h, nor a `resolution`")
        # The fractions are finer, unless they are of a parent region and not of the image.
        elif not (exact and hypot(left - x, top - y, right - x - w, bottom - y - h) < _ROUNDING):
            left, top, right, bottom = x, y, x + w, y + h
        corners.append(left)
        corners.append(top)
        corners.append(right)
        corners.append(bottom)
        scores.append(unscored if found.confidence is None else found.confidence)
        labels.append(found.label or region.roi_type or found.label_id)
    return corners, scores, labels


def _finish(parsed: DLStreamer, value: bytes) -> Payload:
    if parsed.objects:
        return parsed
    # No field is required, so any map gets this far.
    document = _unwrapped(parse_any(value))
    served: _Served = converted(document, _Served, "DL Streamer's message")
    if not served.objects and served.gva_meta is None:
        _check_empty(document)
    return Surplus(served, lambda: document)


def _check_empty(document: dict[Any, Any]) -> None:
    others = [each for name, each in document.items() if each and name not in _WHEN_EMPTY]
    if "resolution" in document:
        # A pipeline may add fields of its own, but these must be too little to be a box.
        sure = len(_NUMBER.findall(repr(others))) < 4
    else:
        sure = not others and ("objects" in document or "timestamp" in document)
    if not sure:
        raise BadRecord("invalid", "it has no `objects`, and is not DL Streamer's empty frame")


FORMAT = format_of(
    lambda: SurplusParser(DLStreamer, _finish).parse, sends_empty_frames=False, has_frame_ids=False
)
