"""Roboflow Inference's response for a model or a workflow. Its `time` is a duration."""

from math import nan
from typing import Annotated, Any

from msgspec import Meta, field

from streamfuse.wire.decoding import BadRecord, converted, float32, parse_any
from streamfuse.wire.formats.interface import (
    Payload,
    Said,
    Struct,
    Surplus,
    SurplusParser,
    Translated,
    check_unfailed,
    format_of,
    label_of,
    nanoseconds,
)
from streamfuse.wire.messages import FrameId, Label, Message, Number, Side, Text, Time, Whole
from streamfuse.wire.surplus import declared, others, others_in

# An id says how long a list to make, so it needs a bound. A whole body has 133 key points.
MOST_KEYPOINTS = 512


class _Prediction(Struct):
    x: Number
    y: Number
    width: Number
    height: Number
    confidence: Number
    name: Label = field(default="", name="class")
    class_id: Label | None = None


class _Point(Struct):
    x: Number
    y: Number
    confidence: Number = 1.0
    class_id: Annotated[int, Meta(ge=0, lt=MOST_KEYPOINTS)] | None = None


class _Image(Struct):
    width: Side | None = None
    height: Side | None = None


class _Step(Struct):
    """A workflow's output holds the response one level down."""

    predictions: list[_Prediction]
    image: _Image | None = None
    top: str | None = None


class _Output(_Step):
    """One that was found under a name of the workflow's own."""


class _Pipeline(Struct):
    """What the sink of an InferencePipeline adds. `source_id` is a place in its list of videos."""

    source_id: Whole | None = None
    frame_id: Whole | None = None
    frame_decoding_time: str | None = None
    emission_time: Any = None


class Roboflow(Struct):
    predictions: list[_Prediction] | _Step | None = None
    image: _Image | list[_Image] | None = None
    frame_id: FrameId | None = None
    stream: Text | Whole | None = None
    time_ns: Time | None = None
    inference_metadata: _Pipeline = field(default_factory=_Pipeline)
    # Only a classification has it, and that may have no predictions to be known by.
    top: str | None = None
    error: Any = None
    time: Any = None

    @property
    def last_resort(self) -> int | None:
        return self.inference_metadata.source_id

    def translate(self, unscored: float) -> Translated:
        step, pipeline = self.predictions, self.inference_metadata
        if not isinstance(step, _Step):
            step = _Step(step or [], None, self.top)
        if step.top is not None:
            raise BadRecord("invalid", "it has a `top` class in place of boxes")
        check_unfailed(self.error, step.predictions)
        stated = next(iter(self.image), None) if isinstance(self.image, list) else self.image
        image = step.image or stated or _Image()
        boxes: list[float] = []
        scores, labels = [], []
        for each in step.predictions:
            x, y = each.x, each.y
            width, height = each.width, each.height
            if x is None or y is None or width is None or height is None:
                x = y = width = height = nan
            across, down = 0.5 * width, 0.5 * height
            boxes.append(x - across)
            boxes.append(y - down)
            boxes.append(x + across)
            boxes.append(y + down)
            scores.append(each.confidence)
            labels.append(each.name or label_of(each.class_id, "`class`"))
        message = Message(
            frame=pipeline.frame_id if self.frame_id is None else self.frame_id,
            time_ns=self.time_ns or nanoseconds(pipeline.frame_decoding_time),
            width=image.width,
            height=image.height,
            boxes=float32(boxes),
            scores=float32(scores),
            labels=labels,
        )
        return message, None, None

    def describe(self, document: Any) -> Said | None:
        if document is None:
            return None
        step = document = _only(document)
        fields = others(document, _OF_RESPONSE)
        if not isinstance(self.predictions, list):
            outputs = _only(document.get("outputs", document))
            named = isinstance(self.predictions, _Output)
            step = _detecting_step(outputs) if named else document.get("predictions", {})
            beside = (fields | others(outputs, _OF_RESPONSE)).items()
            fields = {name: its for name, its in beside if its is not step}
        rest = others_in(step.get("predictions", ()), _OF_PREDICTION)
        said: Said = {"attributes": rest, "fields": fields}
        names = set().union(*rest)
        for each in rest if "tracker_id" in names else ():
            if "tracker_id" in each:
                each["track_id"] = each.pop("tracker_id")
        if names & {"points", "rle", "rle_mask"}:
            said["masks"] = [*map(_take_mask, rest)]
        if "keypoints" in names:
            said["keypoints"] = [_keypoints(each.pop("keypoints", None)) for each in rest]
        return said


_OF_RESPONSE = declared(Roboflow) | {"outputs", "profiler_trace", "visualization"}
_OF_PREDICTION = declared(_Prediction) | {"mask_format"}


def _take_mask(prediction: dict[str, Any]) -> Any:
    """A model writes `rle`, and a workflow `rle_mask`."""
    points, runs = prediction.pop("points", None), prediction.pop("rle", None)
    if (runs := prediction.pop("rle_mask", runs)) or not points:
        return runs
    outline: list[_Point] = converted(points, list[_Point], "`points`")
    return [[number for point in outline for number in (point.x, point.y)]]


def _keypoints(given: Any) -> list[Any] | None:
    """Those below a threshold are left out, so only its `class_id` says which a point is."""
    if not given:
        return None
    points: list[_Point] = converted(given, list[_Point], "`keypoints`")
    by_id = {
        at if each.class_id is None else each.class_id: (each.x, each.y, each.confidence)
        for at, each in enumerate(points)
    }
    return [by_id.get(id, (0, 0, 0)) for id in range(max(by_id) + 1)]


def _finish(parsed: list[Roboflow] | Roboflow, value: bytes) -> Payload:
    response: Roboflow = _only(parsed)
    if response.predictions is not None:
        return response
    document = _only(parse_any(value))
    step = _detecting_step(_only(document.get("outputs", document)))
    response.predictions = converted(step, _Output, "the workflow's output")
    return Surplus(response, lambda: document)


def _only(results: Any) -> Any:
    """The client and the server both give a list, with an entry for each image."""
    if not isinstance(results, list):
        return results
    if len(results) != 1:
        raise BadRecord("invalid", f"it has results for {len(results)} images, and must have one")
    return results[0]


def _detecting_step(outputs: Any) -> Any:
    """A workflow's author names its outputs."""
    steps = {
        name: step
        for name, step in (outputs.items() if isinstance(outputs, dict) else ())
        if isinstance(step, dict)
        and isinstance(step.get("predictions"), list)
        and "top" not in step
    }
    if not steps:
        raise BadRecord("invalid", "it has no `predictions`")
    if len(steps) > 1 and "predictions" not in steps:
        cause = f"{len(steps)} of its outputs have predictions; choose one with `format: custom`"
        raise BadRecord("invalid", cause)
    return steps.get("predictions") or next(iter(steps.values()))


FORMAT = format_of(lambda: SurplusParser(list[Roboflow] | Roboflow, _finish).parse)
