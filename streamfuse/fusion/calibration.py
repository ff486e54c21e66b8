"""The first stage: drops unusable boxes, calibrates the others' scores, and groups them."""

from typing import Any, NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, U16
from streamfuse.core.batch import Batch
from streamfuse.core.errors import InputError
from streamfuse.core.state import Part, Streams
from streamfuse.fusion.groups import (
    CONFIDENCE,
    KNOWN,
    PRECISION,
    QUALITY,
    RECALL,
    SCORE,
    UNKNOWN,
    VALUES,
    Groups,
    Lookup,
)
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.scales import AUTO, SCORE_SUMS, choose_scale, to_unit
from streamfuse.jit.kernel import kernel, step
from streamfuse.jit.sorting import sort_rows
from streamfuse.model.curves import NO_CURVE, Curves, look_up
from streamfuse.shapes.shape import Shape, put
from streamfuse.shapes.views import EVERYWHERE, sees, views_of

# A frame's boxes are sorted by these keys, the box's numbers being the last. So ties go by the box
# before the source, and renaming a source changes nothing.
BY_LABEL, BY_CONFIDENCE, BY_SCORE, BY_BOX = range(4)


class Calibrator:
    """Remembers the scale of each source's scores: see `scales`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.parts = {
            "squashed": Part(np.zeros(len(plan.sources), np.int32), ("sources",)),
            "scores": Part(np.zeros((len(plan.sources), SCORE_SUMS), np.float32), ("sources",)),
        }
        self._areas = views_of([source.area for source in plan.sources.values()])

    def calibrate(
        self, batch: Batch, lookup: Lookup, slots: I64, streams: Streams
    ) -> tuple[Groups, I32]:
        """The groups, and how many boxes were dropped as invalid, by frame and source."""
        plan, lists = self._plan, batch.by_frame["list"].ravel()
        dropped = np.empty((len(slots), len(plan.sources)), np.int32)
        if lists.size != dropped.size:
            raise InputError(f"{lists.size} reports do not fill frames of {dropped.shape}")
        if (width := batch.boxes.shape[1]) != len(plan.shape):
            wanted = f"the shape {plan.shape_name!r} has {len(plan.shape)}"
            raise InputError(f"a box has {width} numbers, but {wanted}; set `shape`")
        rows = batch.boxes, batch.scores, batch.labels, batch.offsets, lists
        views = batch.by_frame.get("view", EVERYWHERE)
        if self._areas.size:
            areas = np.repeat(self._areas[None], len(slots), axis=0)
            views = np.concatenate([views, areas], axis=2) if len(views) else areas
        tables, scales = (tuple(lookup), plan.curves), (streams["squashed"], streams["scores"])
        fields = _group(plan.shape, *rows, views, *tables, slots, *scales, dropped)
        return Groups._make((*fields, plan.shape)), dropped


class Report(NamedTuple):
    """What one source sent for one frame."""

    frame: int
    source: int
    boxes: F32
    scores: F32
    labels: U16  # positions in `meant`
    meant: I32  # the batch's label for each in the source's list


class Unsorted(NamedTuple):
    """The usable boxes of one frame, a row each."""

    keys: F64
    hints: F64  # nearly the order of the keys, as `sort_rows` wants it
    values: F64
    source: I32
    position: I32


@kernel
def _group(
    shape: Shape,
    boxes: F32,
    scores: F32,
    labels: U16,
    offsets: I64,
    lists: I32,
    views: F64,
    tables: Any,
    curves: Curves,
    slots: I64,
    squashed: I32,
    sums: F32,
    dropped: I32,
) -> tuple[Any, ...]:
    """The fields of `Groups` but its shape. Fills `dropped`, and updates what `scales` keeps.

    `tables` is the `Lookup`. Plain tuples pass in and out of a kernel sooner than named ones.
    """
    lookup, (frames, sources) = Lookup(*tables), dropped.shape
    out = _new_groups(shape, offsets, frames, sources, lookup.curve.shape[1], views)
    size = out.largest
    valid, order, spare = (
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
    )
    found = Unsorted(
        np.empty((size, BY_BOX + len(shape))),
        np.empty(size),
        np.empty((size, VALUES)),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )
    for frame in range(frames):
        count = 0
        for source in range(sources):
            at, dropped[frame, source] = frame * sources + source, 0
            if lists[at] < 0 or lookup.left_out[source]:
                continue
            rows = slice(offsets[at], offsets[at + 1])
            meant = lookup.labels[lookup.starts[lists[at]] : lookup.starts[lists[at] + 1]]
            report = Report(frame, source, boxes[rows], scores[rows], labels[rows], meant)
            kept = valid[: _list_valid(shape, report, valid)]
            dropped[frame, source] = len(report.scores) - len(kept)
            scale = lookup.scale[source]
            if scale == AUTO and len(kept):
                scale = choose_scale(report.scores, kept, squashed, sums, slots[frame], source)
            count = _calibrate(shape, report, kept, scale, lookup, curves, views, found, count)
        sort_rows(found.keys, found.hints, count, order, spare)
        _append_frame(found, order, count, frame, out)
        _mark_heard(lookup, lists, frame, out)
    return out[:-1]


@kernel
def _new_groups(
    shape: Shape, offsets: I64, frames: int, sources: int, labels: int, views: F64
) -> Groups:
    """With room for every box of the batch."""
    rows, largest, groups = offsets[-1], 0, 0
    for frame in range(frames):
        in_frame = offsets[(frame + 1) * sources] - offsets[frame * sources]
        largest, groups = max(largest, in_frame), groups + min(in_frame, labels)
    out = Groups(
        boxes=np.empty((rows, len(shape))),
        values=np.empty((rows, VALUES)),
        source=np.empty(rows, np.int32),
        position=np.empty(rows, np.int32),
        starts=np.empty(groups + 1, np.int64),
        label=np.empty(groups, np.int32),
        heard=np.empty((groups, sources), np.bool_),
        frames=np.empty(frames + 1, np.int64),
        largest=largest,
        views=views,
        earned=np.empty((0, sources), np.float32),
        steadiness=np.empty((0, sources, len(shape))),
        ages=np.empty((0, sources)),
        shape=shape,
    )
    out.frames[0] = out.starts[0] = 0
    return out


@step
def _list_valid(shape: Shape, report: Report, valid: I64) -> int:
    """List the rows that have a valid box, a finite score and a named label, and count them."""
    count = 0
    for row in range(len(report.scores)):
        sound = shape.at(report.boxes, row).is_valid() & np.isfinite(report.scores[row])
        valid[count] = row
        count += sound & (report.labels[row] < len(report.meant))
    return count


@step
def _calibrate(
    shape: Shape,
    report: Report,
    rows: I64,
    scale: int,
    lookup: Lookup,
    curves: Curves,
    views: F64,
    found: Unsorted,
    count: int,
) -> int:
    """Add the `rows` that pass their gate and lie in view to the `count` found. Returns the sum."""
    source = report.source
    for row in rows:
        box, score = shape.at(report.boxes, row), np.float64(report.scores[row])
        label = report.meant[report.labels[row]]
        curve = lookup.curve[source, label]
        if curve == NO_CURVE:
            confidence = precision = quality = to_unit(score, scale)
            recall = 1 - confidence
        else:
            confidence, precision, recall, quality = look_up(curves, curve, score)
        if np.float32(confidence) < lookup.gate[source, label]:
            continue
        if not sees(views, report.frame, source, box):
            continue
        keys, values = found.keys[count], found.values[count]
        keys[BY_LABEL], keys[BY_CONFIDENCE], keys[BY_SCORE] = label, -confidence, -score
        put(found.keys[:, BY_BOX:], count, box.canonical())
        found.hints[count] = 2 * keys[BY_LABEL] - confidence + 1e-12 * keys[BY_BOX]
        values[CONFIDENCE], values[PRECISION], values[RECALL] = confidence, precision, recall
        values[QUALITY], values[SCORE] = quality, score
        found.source[count], found.position[count] = source, row
        count += 1
    return count


@step
def _append_frame(found: Unsorted, order: I64, count: int, frame: int, out: Groups) -> None:
    """Copy the rows in `order`, and start a group wherever the label changes."""
    group = out.frames[frame]
    to, boxes = out.starts[group], found.keys[:, BY_BOX:]
    for at in range(count):
        row = order[at]
        label = int(found.keys[row, BY_LABEL])
        if at == 0 or label != out.label[group - 1]:
            out.starts[group], out.label[group] = to, label
            group += 1
        put(out.boxes, to, out.shape.at(boxes, row))
        for value in range(VALUES):
            out.values[to, value] = found.values[row, value]
        out.source[to], out.position[to] = found.source[row], found.position[row]
        to += 1
    out.frames[frame + 1], out.starts[group] = group, to


@step
def _mark_heard(lookup: Lookup, lists: I32, frame: int, out: Groups) -> None:
    sources = out.heard.shape[1]
    for group in range(out.frames[frame], out.frames[frame + 1]):
        everyone = True
        for source in range(sources):
            names = -1 if lookup.left_out[source] else lists[frame * sources + source]
            heard = names >= 0 and _knows(lookup, names, source, out.label[group])
            out.heard[group, source], everyone = heard, everyone and heard
        # A source that sent a box of a label knows it, whatever the model says.
        if not everyone:
            for row in range(out.starts[group], out.starts[group + 1]):
                out.heard[group, out.source[row]] = True


@step
def _knows(lookup: Lookup, names: int, source: int, label: int) -> bool:
    if not lookup.declared[names]:
        return bool(lookup.modelled[source, label] != UNKNOWN)
    low, count = lookup.starts[names], lookup.starts[names + 1] - lookup.starts[names]
    while count > 1:
        half = count >> 1
        low = low + half if lookup.ascending[low + half] <= label else low
        count -= half
    return bool((lookup.ascending[low] == label) | (lookup.modelled[source, label] == KNOWN))
