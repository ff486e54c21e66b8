"""Intel DL Streamer's JSON, as gvametaconvert writes it."""

from typing import Annotated

from msgspec import Meta, field

from streamfuse.core.labels import DEFAULT_LABEL
from streamfuse.wire.decoding import BadRecord, Parser, float32
from streamfuse.wire.formats.interface import Format, Struct, Translated, nanoseconds
from streamfuse.wire.messages import MAX_FRAME, Label, Message, Side, Whole

# Pixel values are rounded to whole ones, and a side to the difference of two.
_ROUNDING = 2.0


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


class _Resolution(Struct):
    width: Side = 0
    height: Side = 0


class DLStreamer(Struct):
    # It is often the camera's URL, whose length the settings' aliases may put right.
    stream: Annotated[str, Meta(max_length=2048)] | Whole | None = field(
        default=None, name="source"
    )
    resolution: _Resolution = field(default_factory=_Resolution)
    # GStreamer's "no time" is the largest unsigned number.
    timestamp: Annotated[int, Meta(ge=0)] | None = None
    system_timestamp: str | None = None
    objects: list[_Region] = field(default_factory=list)

    def translate(self, unscored: float) -> Translated:
        width, height = self.resolution.width, self.resolution.height
        boxes: list[float] = []
        scores, labels = [], []
        for region in self.objects:
            if (found := region.detection) is None:
                continue  # A classification.
            x, y, w, h, exact = region.x, region.y, region.w, region.h, found.bounding_box
            # The fractions are finer, unless they are of a parent region and not of the image.
            if exact and width and (x is None or w is None or _agrees(exact, width, x, w)):
                boxes += exact.x_min * width, exact.y_min * height
                boxes += exact.x_max * width, exact.y_max * height
            elif x is None or y is None or w is None or h is None:
                raise BadRecord("invalid", "an object has no x, y, w and h, nor a `resolution`")
            else:
                boxes += x, y, x + w, y + h
            scores.append(unscored if found.confidence is None else found.confidence)
            labels.append(found.label or region.roi_type or found.label_id)
        message = Message(
            time_ns=nanoseconds(self.system_timestamp),
            width=width or None,
            height=height or None,
            boxes=float32(boxes),
            scores=float32(scores),
            labels=labels,
        )
        timed = self.timestamp is not None and self.timestamp <= MAX_FRAME
        indices = None
        if len(scores) < len(self.objects):
            indices = [at for at, each in enumerate(self.objects) if each.detection is not None]
        return message, self.timestamp if timed else None, indices


def _agrees(exact: _Fractions, width: int, x: float, w: float) -> bool:
    return abs(exact.x_min * width - x) + abs(exact.x_max * width - x - w) < 2 * _ROUNDING


FORMAT = Format(
    Parser(DLStreamer).parse,
    sends_empty_frames=False,
    has_frame_ids=False,
    has_required_fields=False,
)
