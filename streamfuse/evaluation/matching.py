"""Which detections are right, by COCO's rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfuse.core.arrays import F64, I32, I64, Bools
from streamfuse.core.batch import Table
from streamfuse.evaluation.spelling import spelt_alike
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.catalog import as_shape, name_of, shape_of
from streamfuse.shapes.index import UNLIMITED, Index, full_tree, near_items, new_index
from streamfuse.shapes.shape import Shape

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


class Truth(NamedTuple):
    """The true boxes in the order of their groups, with their `rows` in the table."""

    boxes: F64
    groups: I64
    regions: Bools
    rows: I64


def match(
    truth: Table,
    detections: Table,
    thresholds: ArrayLike = THRESHOLDS,
    *,
    max_detections: int | None = MAX_DETECTIONS,
) -> Matches:
    """Give each detection, best first, the free object of its label that it overlaps most.

    Labels match by name, whatever their case and separators, and tied scores keep their order. A
    detection that finds no object is ignored if it lies in an ignored region, or, as in
    pycocotools, if its area is negative.

    Args:
        thresholds: one IoU, or several. Each is matched on its own.
        max_detections: how many count for each frame and label. The rest are ignored.
    """
    truth, detections = spelt_alike(truth, detections)
    ranking = rank(truth, detections, thresholds, max_detections, details=True)
    back = np.empty_like(ranking.rows)
    back[ranking.rows] = np.arange(len(back))
    return Matches(ranking.outcome[back].T, ranking.truth[back].T, ranking.iou[back].T)


def most_in_a_frame(table: Table) -> int:
    """The most boxes of one label that any frame has."""
    groups = table.frames * len(table.names) + table.labels
    return int(np.unique(groups[~table.ignored], return_counts=True)[1].max(initial=0))


def cap_for(truth: Table) -> int:
    """COCO's cap on detections, or a higher one if it would leave true objects out of reach."""
    return max(MAX_DETECTIONS, 2 * most_in_a_frame(truth))


def rank(
    truth: Table, detections: Table, thresholds: ArrayLike, cap: int | None, *, details: bool
) -> Ranking:
    labels, count = _labels_as_in(truth, detections), len(truth.names) + len(detections.names)
    rows, starts = _sorted_by(_best_first(detections.scores), labels, count)
    frames = detections.frames.astype(np.int64, copy=False)
    places, _ = _sorted_by(np.arange(len(rows)), frames[rows], int(frames.max(initial=0)) + 1)
    # A group is a frame and label. Its objects come before its ignored regions.
    true_groups = truth.frames.astype(np.int64) * count + truth.labels
    ignored = truth.ignored
    order = np.lexsort((ignored, true_groups))
    columns = _match(
        shape_of(truth.boxes),
        _boxes_as_in(truth, detections),
        frames * count + labels,
        rows[places],
        places,
        Truth(
            np.ascontiguousarray(truth.boxes[order], dtype=np.float64),
            true_groups[order],
            ignored[order],
            order,
        ),
        np.minimum(np.array(thresholds, dtype=np.float64).ravel(), 1 - 1e-10),
        len(rows) if cap is None else cap,
        details,
    )
    return Ranking(rows, starts, *columns)


def closest(truth: Table, detections: Table, least: float) -> tuple[F64, F64]:
    """Each detection's largest IoU with an object of its label, and with one of another label.

    An IoU under `least` may be given as 0.
    """
    objects, detections = spelt_alike(truth.select(~truth.ignored), detections)
    return _closest(
        shape_of(truth.boxes),
        _boxes_as_in(truth, detections),
        _labels_as_in(objects, detections),
        np.searchsorted(objects.frames, detections.frames, "left"),
        np.searchsorted(objects.frames, detections.frames, "right"),
        np.ascontiguousarray(objects.boxes, dtype=np.float64),
        objects.labels.astype(np.int64),
        least,
    )


def _boxes_as_in(truth: Table, detections: Table) -> F64:
    return np.ascontiguousarray(as_shape(detections.boxes, name_of(truth.boxes)), np.float64)


def _labels_as_in(truth: Table, detections: Table) -> I64:
    """Positions in the truth's names. Labels that it lacks are numbered after them."""
    position = {name: at for at, name in enumerate(truth.names)}
    renamed = [
        position.get(name, len(truth.names) + at) for at, name in enumerate(detections.names)
    ]
    return np.array(renamed, dtype=np.int64).take(detections.labels)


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
def _sorted_by(order: I64, keys: I64, count: int) -> tuple[I64, I64]:
    """A stable counting sort, and where each key starts."""
    starts = np.zeros(count + 1, dtype=np.int64)
    for key in keys:
        starts[key + 1] += 1
    starts = np.cumsum(starts)
    free = starts.copy()
    rows = np.empty_like(order)
    for row in order:
        rows[free[keys[row]]] = row
        free[keys[row]] += 1
    return rows, starts


@kernel
def _closest(
    shape: Shape,
    boxes: F64,
    labels: I64,
    first: I64,
    end: I64,
    true_boxes: F64,
    true_labels: I64,
    least: float,
) -> tuple[F64, F64]:
    own, other = np.zeros(len(boxes)), np.zeros(len(boxes))
    index, row = new_index(shape, len(true_boxes)), 0
    while row < len(boxes):
        start, stop = first[row], end[row]
        tree = full_tree(index, true_boxes[start:stop], least, UNLIMITED)
        while row < len(boxes) and first[row] == start and end[row] == stop:
            box = shape.at(boxes, row)
            for at in range(near_items(index, tree, box, 0, stop - start, 0)):
                true = start + index.found[at]
                most = own if true_labels[true] == labels[row] else other
                overlap = box.similarity(shape.at(true_boxes, true))
                if overlap > most[row]:
                    most[row] = overlap
            row += 1
    return own, other


@step
def _best_free(
    index: Index, count: int, taken: Bools, level: int, least: float
) -> tuple[int, float]:
    """The found row that overlaps most, or -1, and by how much. As in COCO, the last wins a tie."""
    best, most = -1, least
    for at in range(count):
        true, overlap = index.found[at], index.ious[at]
        if (overlap > most or (overlap == most and true > best)) and not taken[true, level]:
            best, most = true, overlap
    return best, most


@kernel
def _match(
    shape: Shape,
    boxes: F64,
    groups: I64,
    rows: I64,
    places: I64,
    truth: Truth,
    thresholds: F64,
    cap: int,
    details: bool,
) -> tuple[Outcomes, I32, F64]:
    """The `rows` go by group and then best first. Their results go to their `places`."""
    levels, size = len(thresholds), len(truth.boxes)
    outcome = np.zeros((len(boxes), levels), dtype=np.int8)
    matched = np.full((len(boxes) if details else 0, levels), -1, dtype=np.int32)
    overlap = np.zeros(matched.shape)
    taken, index = np.zeros((size, levels), dtype=np.bool_), new_index(shape, size)
    lowest = max(thresholds.min(), 0.0) if levels else 1.0
    start = first = 0
    while start < len(rows):
        group, stop = groups[rows[start]], start
        while stop < len(rows) and groups[rows[stop]] == group:
            if stop - start >= cap or shape.at(boxes, rows[stop]).area() < 0:
                outcome[places[stop]] = IGNORED
            stop += 1
        while first < size and truth.groups[first] < group:
            first += 1
        # The objects are matched first, and then the regions get the detections that are left.
        while first < size and truth.groups[first] == group:
            region, end = truth.regions[first], first
            while end < size and truth.groups[end] == group and truth.regions[end] == region:
                end += 1
            # A detection may lie inside a region at any IoU.
            tree = full_tree(index, truth.boxes[first:end], 0.0 if region else lowest, UNLIMITED)
            for at in range(start, start + min(stop - start, cap)):
                box, place, count = shape.at(boxes, rows[at]), places[at], 0
                for near in range(near_items(index, tree, box, 0, end - first, 0)):
                    true = first + index.found[near]
                    other = shape.at(truth.boxes, true)
                    share = (
                        box.intersection(other) / box.area() if region else box.similarity(other)
                    )
                    index.found[count], index.ious[count] = true, share
                    count += share >= lowest and share > 0
                for level in range(levels if count else 0):
                    best, most = _best_free(index, count, taken, level, thresholds[level])
                    if best >= 0 and outcome[place, level] == FALSE:
                        taken[best, level] = not region
                        outcome[place, level] = IGNORED if region else TRUE
                        if details:
                            matched[place, level], overlap[place, level] = truth.rows[best], most
            first = end
        start = stop
    return outcome, matched, overlap
