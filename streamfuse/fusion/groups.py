"""Turns a batch into groups, the valid boxes of one frame and label, in a canonical order.

Everything after this step sees the same rows however the sources and their boxes were ordered.
"""

from typing import Any, NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, U16, Bools
from streamfuse.fusion.scales import (
    AUTO,
    SQUASHED_REPORTS,
    UNBOUNDED,
    out_of_range,
    to_unit,
)
from streamfuse.jit.kernel import kernel, step
from streamfuse.jit.sorting import sort_rows
from streamfuse.model.curves import NO_CURVE, Curves, look_up
from streamfuse.shapes.views import sees

CONFIDENCE, PRECISION, RECALL, QUALITY, SCORE = range(5)
UNKNOWN, UNSAID, KNOWN = range(3)


class Lookup(NamedTuple):
    """From each list of names in a batch to the batch's labels, and on to the model."""

    starts: I64  # by list: where it starts in `labels` and `ascending`
    labels: I32
    ascending: I32
    declared: Bools  # by list
    curve: I32  # by source and label
    modelled: I32  # by source and label: UNKNOWN, UNSAID or KNOWN, as the model has it
    scale: I32  # by source
    left_out: Bools  # by source: its weight is 0, so it is treated as missing
    gate: F32  # by source and label


class Groups(NamedTuple):
    """Rows are surest first within a group; groups are in label order within a frame."""

    boxes: F64
    values: F64  # by row: CONFIDENCE, PRECISION, RECALL, QUALITY, and the SCORE as it was sent
    source: I32
    position: I32  # by row: its index in its source's report
    starts: I64  # by group: its first row
    label: I32  # by group
    heard: Bools  # by group and source: it reported, and knows the label, so its silence counts
    frames: I64  # by frame: its first group
    largest: int  # the most rows in a frame
    views: F64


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


@step
def valid(x1: Any, y1: Any, x2: Any, y2: Any, score: Any) -> Any:
    """Whether a box has an area and only finite values. Takes float32, or columns of it."""
    return (x2 > x1) & (y2 > y1) & np.isfinite(np.float64(x1) + y1 + x2 + y2 + score)


@kernel
def group(
    boxes: F32,
    scores: F32,
    labels: U16,
    offsets: I64,
    lists: I32,
    views: F64,
    lookup: Lookup,
    curves: Curves,
    slots: I64,
    squashed: I32,
    dropped: I32,
) -> Groups:
    """Also counts invalid boxes in `dropped`, and updates each stream's row of `squashed`."""
    frames, sources = dropped.shape
    largest = most_groups = 0
    for frame in range(frames):
        rows = offsets[(frame + 1) * sources] - offsets[frame * sources]
        largest = max(largest, rows)
        most_groups += min(rows, lookup.curve.shape[1])
    out = Groups(
        np.empty((len(scores), 4)),
        np.empty((len(scores), 5)),
        np.empty(len(scores), np.int32),
        np.empty(len(scores), np.int32),
        np.empty(most_groups + 1, np.int64),
        np.empty(most_groups, np.int32),
        np.empty((most_groups, sources), np.bool_),
        np.empty(frames + 1, np.int64),
        largest,
        views,
    )
    keys, rest, hints = np.empty((largest, 8)), np.empty((largest, 4)), np.empty(largest)
    order, spare = np.empty(largest, np.int64), np.empty(largest, np.int64)
    written = groups = 0
    for frame in range(frames):
        count = 0
        for source in range(sources):
            report = frame * sources + source
            start, stop, names = offsets[report], offsets[report + 1], lists[report]
            if lookup.left_out[source]:
                stop = start
            scale, first = lookup.scale[source], count
            wild = False
            for row in range(start, stop):
                x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
                named = lookup.starts[names] + labels[row]
                if named < lookup.starts[names + 1] and valid(x1, y1, x2, y2, scores[row]):
                    # Ties go by the box before the source, so that renaming changes nothing.
                    keys[count, 0], keys[count, 2] = lookup.labels[named], -scores[row]
                    keys[count, 3], keys[count, 4], keys[count, 5], keys[count, 6] = x1, y1, x2, y2
                    keys[count, 7], rest[count, 2] = source, row - start
                    wild |= out_of_range(scores[row])
                    count += 1
            dropped[frame, source] = stop - start - (count - first)
            if scale == AUTO and count > first:
                left = SQUASHED_REPORTS if wild else max(squashed[slots[frame], source] - 1, 0)
                squashed[slots[frame], source] = left
                scale = UNBOUNDED if left else scale
            unsifted, count = count, first
            for row in range(first, unsifted):
                curve, score = lookup.curve[source, int(keys[row, 0])], -keys[row, 2]
                if curve == NO_CURVE:
                    confidence = precision = quality = to_unit(score, scale)
                    recall = 1 - confidence
                else:
                    low, high = curves.starts[curve], curves.starts[curve + 1]
                    confidence, precision, recall, quality = look_up(curves.knots, low, high, score)
                if np.float32(confidence) < lookup.gate[source, int(keys[row, 0])]:
                    continue
                if len(views) and not sees(
                    views, frame, source, keys[row, 3], keys[row, 4], keys[row, 5], keys[row, 6]
                ):
                    continue
                for column in range(keys.shape[1] * (row != count)):
                    keys[count, column] = keys[row, column]
                keys[count, 1], rest[count, 0], rest[count, 1] = -confidence, precision, recall
                rest[count, 2], rest[count, 3] = rest[row, 2], quality
                hints[count] = 2 * keys[row, 0] - confidence + 1e-12 * keys[row, 3]
                count += 1
        sort_rows(keys, hints, count, order, spare)
        out.frames[frame] = groups
        for at in range(count):
            row = order[at]
            label = int(keys[row, 0])
            if at == 0 or label != out.label[groups - 1]:
                out.starts[groups], out.label[groups] = written, label
                for source in range(sources):
                    names = -1 if lookup.left_out[source] else lists[frame * sources + source]
                    out.heard[groups, source] = names >= 0 and _knows(lookup, names, source, label)
                groups += 1
            for edge in range(4):
                out.boxes[written, edge] = keys[row, 3 + edge]
            out.values[written, CONFIDENCE], out.values[written, QUALITY] = (
                -keys[row, 1],
                rest[row, 3],
            )
            out.values[written, PRECISION], out.values[written, RECALL] = rest[row, 0], rest[row, 1]
            out.values[written, SCORE] = -keys[row, 2]
            out.source[written], out.position[written] = int(keys[row, 7]), int(rest[row, 2])
            out.heard[groups - 1, out.source[written]] = True
            written += 1
    out.frames[frames], out.starts[groups] = groups, written
    return out
