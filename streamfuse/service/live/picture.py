"""One frame of a step, in the form that the page draws."""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec
import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Batch
from streamfuse.service.live.details import Detail, details_of
from streamfuse.service.live.survey import LONGEST_LABEL
from streamfuse.shapes import catalog
from streamfuse.streaming.engine import Step

Plane = Literal["image", "floor", "world"]

MOST_BOXES = 200
PLANES: dict[str, Plane] = {"floor": "floor", "box3d": "world"}


class Layer(msgspec.Struct):
    """The best boxes of a source or of the fusion, best first, out of `count`.

    Attributes:
        boxes: the upright boxes around them.
        outlines: the corners of those that can turn. A 3D box's second and third are its front.
        delay: the milliseconds from the frame's first Kafka timestamp to the source's.
        held: it is the source's last word, on an earlier frame.
        ids, carried, details: of the fusion alone.
    """

    count: int
    boxes: list[list[float]]
    scores: list[float]
    labels: list[str]
    outlines: list[list[list[float]]] | None
    delay: int | None = None
    held: bool = False
    ids: list[int] = []
    carried: list[bool] = []
    details: list[Detail] = []


class Picture(msgspec.Struct):
    """`frame` is text, as JavaScript would round it. A source without a record has no layer."""

    frame: str
    epoch: int
    complete: bool
    size: tuple[int, int] | None
    plane: Plane
    fused: Layer
    sources: list[Layer | None]


def picture_of(step: Step, at: int, late: Mapping[int, tuple[Step, int]]) -> Picture:
    """`late` has, by source, a record to show if the frame did not wait for its own."""
    frame = step.frames[at]
    # A record without an offset stands for a source's silence.
    timestamps = {s: r.timestamp for s, r in enumerate(frame.records) if r and r.offset >= 0}

    def source_layer(source: int) -> Layer | None:
        if layer := _reported(step, at, source):
            if source in timestamps:
                layer.delay = timestamps[source] - min(timestamps.values())
        elif source in late and frame.reason == "complete":
            layer = _reported(*late[source], source)
            return layer and msgspec.structs.replace(layer, held=True)
        return layer

    plane = PLANES.get(catalog.name_of(step.fused.boxes), "image")
    width, height = frame.width, frame.height
    size = (width, height) if width and height and plane == "image" else None
    return Picture(
        str(frame.frame),
        frame.epoch,
        frame.reason == "complete",
        size,
        plane,
        _fused(step.fused, at, size, plane == "image"),
        [source_layer(source) for source in range(len(frame.records))],
    )


def _fused(fused: Batch, at: int, size: tuple[int, int] | None, in_image: bool) -> Layer:
    layer, rows = _layer(fused, at, fused.names)
    layer.ids = fused.columns["track_ids"][rows].tolist()
    layer.carried = fused.columns["carried"][rows].tolist()
    layer.details = details_of(fused.columns, rows, size, in_image)
    return layer


def _reported(step: Step, at: int, source: int) -> Layer | None:
    batch, report = step.batch, at * len(step.frames[at].records) + source
    if (listed := batch.by_frame["list"][at, source]) < 0:
        return None
    return _layer(batch, report, batch.lists[listed][1].labels)[0]


def _layer(batch: Batch, run: int, names: Sequence[str]) -> tuple[Layer, I64]:
    """One run of a batch's rows, and the rows that were chosen."""
    rows = np.arange(*batch.offsets[run : run + 2])
    rows = rows[catalog.are_valid(batch.boxes[rows]) & np.isfinite(batch.scores[rows])]
    best = rows[np.argsort(-batch.scores[rows], kind="stable")[:MOST_BOXES]]
    boxes, labels = batch.boxes[best].astype(np.float64), batch.labels[best].tolist()
    spelt = [names[i][:LONGEST_LABEL] if i < len(names) else str(i) for i in labels]
    turns = catalog.name_of(boxes) in ("oriented", "box3d")
    outlines = catalog.corners(boxes).tolist() if turns else None
    around, scores = catalog.envelopes(boxes).tolist(), batch.scores[best].tolist()
    return Layer(len(rows), around, scores, spelt, outlines), best
