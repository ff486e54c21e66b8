"""One frame of a step, in the form that the page draws."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from streamfuse.core.arrays import F32, I32, U16
from streamfuse.shapes.box import Box
from streamfuse.shapes.catalog import envelopes
from streamfuse.streaming.engine import Step

MOST_BOXES, LONGEST_LABEL = 200, 40


class Layer(msgspec.Struct):
    """The best boxes of a source or of the fusion, best first, out of `count`.

    `delay` is the milliseconds from the frame's first Kafka timestamp to the source's.
    """

    count: int
    boxes: list[list[float]]
    scores: list[float]
    labels: list[str]
    delay: int | None = None


class Picture(msgspec.Struct):
    """`frame` is text, as JavaScript would round it. A source without a record has no layer."""

    frame: str
    complete: bool
    size: tuple[int, int] | None
    floor: bool
    fused: Layer
    sources: list[Layer | None]


def picture_of(step: Step, at: int, late: Mapping[int, tuple[Step, int]]) -> Picture:
    """`late` has, by source, a record to show if the frame did not wait for its own."""
    frame, fused = step.frames[at], step.fused
    # A record without an offset stands for a source's silence.
    timestamps = {s: r.timestamp for s, r in enumerate(frame.records) if r and r.offset >= 0}

    def source_layer(source: int) -> Layer | None:
        if (layer := _reported(step, at, source)) is None:
            held = source in late and frame.reason == "complete"
            return _reported(*late[source], source) if held else None
        if source in timestamps:
            layer.delay = timestamps[source] - min(timestamps.values())
        return layer

    rows, floor = slice(*fused.offsets[at : at + 2]), "member_boxes" in fused.columns
    return Picture(
        str(frame.frame),
        frame.reason == "complete",
        (frame.width, frame.height) if frame.width and frame.height and not floor else None,
        floor,
        _layer(fused.boxes[rows], fused.scores[rows], fused.labels[rows], fused.names),
        [source_layer(source) for source in range(len(frame.records))],
    )


def _reported(step: Step, at: int, source: int) -> Layer | None:
    batch, report = step.batch, at * len(step.frames[at].records) + source
    if (listed := batch.by_frame["list"][at, source]) < 0:
        return None
    rows, names = slice(*batch.offsets[report : report + 2]), batch.lists[listed][1].labels
    return _layer(batch.boxes[rows], batch.scores[rows], batch.labels[rows], names)


def _layer(boxes: F32, scores: F32, labels: I32 | U16, names: Sequence[str]) -> Layer:
    boxes = envelopes(boxes)
    rows = np.flatnonzero(Box(*boxes.T).is_valid() & np.isfinite(scores))
    best = rows[np.argsort(-scores[rows], kind="stable")[:MOST_BOXES]]
    spelt = [names[i][:LONGEST_LABEL] if i < len(names) else str(i) for i in labels[best].tolist()]
    return Layer(len(rows), boxes[best].tolist(), scores[best].tolist(), spelt)
