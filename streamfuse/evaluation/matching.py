"""Which detections are right, by COCO's rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfuse.arrays import F64, I32, I64, Bools
from streamfuse.detections import Table
from streamfuse.kernel import kernel

THRESHOLDS = np.linspace(0.5, 0.95, 10)
MAX_DETECTIONS = 100
FALSE, TRUE, IGNORED = 0, 1, -1

Outcomes = NDArray[np.int8]


@dataclass(frozen=True)
class Matches:
    """Every array has shape (thresholds, detections), in the order of the detections' rows.

    Attributes:
        outcome: TRUE, FALSE or IGNORED.
        truth: the row of the object or the ignored region that was matched, or -1.
        iou: the overlap with that row, or 0. With an ignored region it is the share of the
            detection that lies inside.
    """

    outcome: Outcomes
    truth: I32
    iou: F64

    @property
    def true(self) -> Bools:
        return np.equal(self.outcome, TRUE)

    @property
    def false(self) -> Bools:
        return np.equal(self.outcome, FALSE)

    @property
    def ignored(self) -> Bools:
        return np.equal(self.outcome, IGNORED)


class Ranking(NamedTuple):
    """Detections by label and then best first, with their outcomes at each threshold.

    Attributes:
        rows: the detections' rows in that order.
        starts: where each of the truth's labels begins in it. Labels that the truth lacks follow.
        outcome, truth, iou: shape (detections, thresholds). The last two may have been left empty.
    """

    rows: I64
    starts: I64
    outcome: Outcomes
    truth: I32
    iou: F64


def match(
    truth: Table,
    detections: Table,
    thresholds: ArrayLike = THRESHOLDS,
    *,
    max_detections: int | None = MAX_DETECTIONS,
) -> Matches:
    """Give each detection, best first, the free object of its label that it overlaps most.

    Labels match by name, and tied scores keep their order. A detection that finds no object is
    ignored if it lies in an ignored region, or, as in pycocotools, if its area is negative.

    Args:
        thresholds: one IoU, or several. Each is matched on its own.
        max_detections: how many count for each frame and label. The rest are ignored.
    """
    ranking = rank(truth, detections, thresholds, max_detections, details=True)
    back = np.empty_like(ranking.rows)
    back[ranking.rows] = np.arange(len(back))
    outcome, row, iou = ranking.outcome[back], ranking.truth[back], ranking.iou[back]
    return Matches(outcome.T, row.T, iou.T)


def ignored_rows(truth: Table) -> Bools:
    return truth.ignored if len(truth.ignored) else np.zeros(len(truth), dtype=np.bool_)


def rank(
    truth: Table, detections: Table, thresholds: ArrayLike, cap: int | None, *, details: bool
) -> Ranking:
    labels, count = _labels_as_in(truth, detections), len(truth.names) + len(detections.names)
    rows, starts = _by_label(_best_first(detections.scores), labels, count)
    frames = 1 + max(truth.frames.max(initial=0), detections.frames.max(initial=0))
    ignored = ignored_rows(truth)
    # Within a frame and label, objects come before ignored regions, and so are preferred.
    order = np.lexsort((ignored, truth.frames, truth.labels))
    columns = _match(
        np.ascontiguousarray(detections.boxes, dtype=np.float64).take(rows, axis=0),
        detections.frames.astype(np.int64, copy=False)[rows],
        starts,
        np.ascontiguousarray(truth.boxes[order], dtype=np.float64),
        truth.frames[order].astype(np.int64),
        np.searchsorted(truth.labels[order], np.arange(len(starts))),
        ignored[order],
        order,
        int(frames),
        np.minimum(np.array(thresholds, dtype=np.float64).ravel(), 1 - 1e-10),
        len(rows) if cap is None else cap,
        details,
    )
    return Ranking(rows, starts, *columns)


def closest(truth: Table, detections: Table) -> tuple[F64, F64]:
    """Each detection's largest IoU with an object of its label, and with one of another label."""
    objects = truth.select(~ignored_rows(truth))
    return _closest(
        np.ascontiguousarray(detections.boxes, dtype=np.float64),
        _labels_as_in(truth, detections),
        np.searchsorted(objects.frames, detections.frames, "left"),
        np.searchsorted(objects.frames, detections.frames, "right"),
        np.ascontiguousarray(objects.boxes, dtype=np.float64),
        objects.labels.astype(np.int64),
    )


def _labels_as_in(truth: Table, detections: Table) -> I64:
    """Positions in the truth's names. Labels that it lacks are numbered after them."""
    position = {name: at for at, name in enumerate(truth.names)}
    renamed = [
        position.get(name, len(truth.names) + at) for at, name in enumerate(detections.names)
    ]
    return np.array(renamed, dtype=np.int64)[detections.labels]


def _best_first(scores: F64) -> I64:
    """A stable order, NaN last. A quick sort and a repair of its ties beat a merge sort."""
    order = np.argsort(-scores)
    ranked = scores[order]
    differs = (ranked[1:] != ranked[:-1]) & ~np.isnan(ranked[:-1])
    if differs.all():
        return order
    run = np.concatenate([[0], np.cumsum(differs)])
    stable: I64 = np.sort(run << 32 | order) & 0xFFFFFFFF
    return stable


@kernel
def _by_label(order: I64, labels: I64, count: int) -> tuple[I64, I64]:
    """A stable counting sort, and where each label starts."""
    starts = np.zeros(count + 1, dtype=np.int64)
    for label in labels:
        starts[label + 1] += 1
    starts = np.cumsum(starts)
    free = starts.copy()
    rows = np.empty_like(order)
    for row in order:
        rows[free[labels[row]]] = row
        free[labels[row]] += 1
    return rows, starts


@kernel
def _overlap(boxes: F64, row: int, true_boxes: F64, true_row: int, region: bool) -> float:
    x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
    left, right = true_boxes[true_row, 0], true_boxes[true_row, 2]
    top, bottom = true_boxes[true_row, 1], true_boxes[true_row, 3]
    width, height = min(x2, right) - max(x1, left), min(y2, bottom) - max(y1, top)
    if not (width > 0 and height > 0):
        return 0.0
    shared, area = width * height, (x2 - x1) * (y2 - y1)
    overlap: float = shared / (area if region else area + (right - left) * (bottom - top) - shared)
    return overlap


@kernel
def _closest(
    boxes: F64, labels: I64, first: I64, end: I64, true_boxes: F64, true_labels: I64
) -> tuple[F64, F64]:
    own, other = np.zeros(len(boxes)), np.zeros(len(boxes))
    for row in range(len(boxes)):
        for true in range(first[row], end[row]):
            most = own if true_labels[true] == labels[row] else other
            most[row] = max(most[row], _overlap(boxes, row, true_boxes, true, False))
    return own, other


@kernel
def _match(
    boxes: F64,
    frames: I64,
    starts: I64,
    true_boxes: F64,
    true_frames: I64,
    true_starts: I64,
    regions: Bools,
    true_rows: I64,
    frame_count: int,
    thresholds: F64,
    cap: int,
    details: bool,
) -> tuple[Outcomes, I32, F64]:
    levels = len(thresholds)
    outcome = np.zeros((len(boxes), levels), dtype=np.int8)
    matched = np.full((len(boxes) if details else 0, levels), -1, dtype=np.int32)
    iou = np.zeros(matched.shape)
    taken = np.zeros((len(true_boxes), levels), dtype=np.bool_)
    # For the label at hand: each frame's span of true boxes, and its detections so far.
    first, end, seen = np.zeros((3, frame_count), dtype=np.int64)
    near, overlaps = np.empty(len(true_boxes), dtype=np.int64), np.empty(len(true_boxes))
    lowest = thresholds.min() if levels else 1.0
    for label in range(len(starts) - 1):
        for true in range(true_starts[label], true_starts[label + 1]):
            if end[true_frames[true]] == 0:
                first[true_frames[true]] = true
            end[true_frames[true]] = true + 1
        for row in range(starts[label], starts[label + 1]):
            frame = frames[row]
            seen[frame] += 1
            area = (boxes[row, 2] - boxes[row, 0]) * (boxes[row, 3] - boxes[row, 1])
            if seen[frame] > cap or area < 0:
                outcome[row] = IGNORED
                continue
            count = 0
            for true in range(first[frame], end[frame]):
                overlap = _overlap(boxes, row, true_boxes, true, regions[true])
                if overlap >= lowest and overlap > 0:
                    near[count], overlaps[count] = true, overlap
                    count += 1
            for level in range(levels if count else 0):
                best, most = -1, thresholds[level]
                for at in range(count):
                    if best >= 0 and regions[near[at]] and not regions[best]:
                        break
                    if overlaps[at] >= most and not taken[near[at], level]:
                        best, most = near[at], overlaps[at]
                if best >= 0:
                    taken[best, level] = not regions[best]
                    outcome[row, level] = IGNORED if regions[best] else TRUE
                    if details:
                        matched[row, level], iou[row, level] = true_rows[best], most
        for true in range(true_starts[label], true_starts[label + 1]):
            end[true_frames[true]] = 0
        for row in range(starts[label], starts[label + 1]):
            seen[frames[row]] = 0
    return outcome, matched, iou
