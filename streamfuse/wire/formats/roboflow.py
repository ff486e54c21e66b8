"""Roboflow Inference's response to an object detection request. Its `time` is a duration."""

from math import nan

from msgspec import field

from streamfuse.core.labels import DEFAULT_LABEL
from streamfuse.wire.decoding import Parser, float32
from streamfuse.wire.formats.interface import Format, Struct, Translated
from streamfuse.wire.messages import Label, Message, Number, Side, Text, Time, Whole


class _Prediction(Struct):
    x: Number
    y: Number
    width: Number
    height: Number
    confidence: Number
    name: Label = field(default="", name="class")
    class_id: Label = DEFAULT_LABEL


class _Image(Struct):
    width: Side | None = None
    height: Side | None = None


class _Step(Struct):
    """A workflow's output holds the response one level down."""

    predictions: list[_Prediction]
    image: _Image | None = None


class Roboflow(Struct):
    predictions: list[_Prediction] | _Step
    image: _Image | list[_Image] | None = None
    frame_id: Whole | None = None
    stream: Text | Whole | None = None
    time_ns: Time | None = None

    def translate(self, unscored: float) -> Translated:
        found = self.predictions
        image, found = (
            (found.image, found.predictions) if isinstance(found, _Step) else (None, found)
        )
        stated = next(iter(self.image), None) if isinstance(self.image, list) else self.image
        image = image or stated or _Image()
        boxes: list[float] = []
        for each in found:
            x, y, width, height = each.x, each.y, each.width, each.height
            if x is None or y is None or width is None or height is None:
                boxes += (nan,) * 4
            else:
                boxes += x - width / 2, y - height / 2, x + width / 2, y + height / 2
        message = Message(
            frame=self.frame_id,
            time_ns=self.time_ns,
            width=image.width,
            height=image.height,
            boxes=float32(boxes),
            scores=float32([each.confidence for each in found]),
            labels=[each.name or each.class_id for each in found],
        )
        return message, None, None


FORMAT = Format(Parser(Roboflow).parse)
