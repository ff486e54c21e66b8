"""Turns a method's clusters into published boxes: calibrated, best first, in float32."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.jit.kernel import kernel, step
from streamfuse.jit.sorting import sort_rows
from streamfuse.model.curves import NO_CURVE, Curves, look_up

CARRIED_COLUMNS = 7


class Carried(NamedTuple):
    """Boxes that memory adds, which no source supports."""

    rows: F64  # each ends in the CARRIED_COLUMNS: four edges, value, quality and label
    spans: I64  # by frame: its first row and the end of its rows


NOTHING_CARRIED = Carried(np.empty((0, CARRIED_COLUMNS)), np.empty((0, 2), np.int64))


@step
def _calibrated(curves: Curves, curve: int, value: float) -> float:
    if curve == NO_CURVE:
        return value
    return look_up(curves, curve, value)[0]


@kernel
def rank(
    groups: Groups,
    clusters: Clusters,
    quality: F64,
    carried: Carried,
    curves: Curves,
    calibration: I32,
) -> tuple[F32, F32, I32, I32, I64, F32]:
    """Boxes, scores, labels, members, frame offsets and quality.

    `calibration` is a curve by label.
    """
    frames, sources, extra = len(groups.frames) - 1, clusters.members.shape[1], carried.rows
    total, size = len(extra), groups.largest + len(extra)
    for row in range(groups.starts[groups.frames[frames]]):
        total += clusters.value[row] != DISCARDED
    boxes, scores = np.empty((total, 4), np.float32), np.empty(total, np.float32)
    labels, members = np.empty(total, np.int32), np.empty((total, sources), np.int32)
    offsets, origin = np.empty(frames + 1, np.int64), np.empty((size, 2), np.int64)
    keys, order, spare = np.empty((size, 2)), np.empty(size, np.int64), np.empty(size, np.int64)
    graded, hints, written = np.empty(total, np.float32), np.empty(size), 0
    for frame in range(frames):
        offsets[frame] = written
        count = 0
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            curve = calibration[groups.label[group]]
            for row in range(groups.starts[group], groups.starts[group + 1]):
                value = clusters.value[row]
                if value != DISCARDED:
                    keys[count, 0], keys[count, 1] = -_calibrated(curves, curve, value), -value
                    origin[count, 0], origin[count, 1] = group, row
                    count += 1
        if len(extra):
            for row in range(carried.spans[frame, 0], carried.spans[frame, 1]):
                curve, value = calibration[int(extra[row, -1])], extra[row, -3]
                keys[count, 0], keys[count, 1] = -_calibrated(curves, curve, value), -value
                origin[count, 0], origin[count, 1] = -1, row
                count += 1
        for at in range(count):
            hints[at] = keys[at, 0]
        sort_rows(keys, hints, count, order, spare)
        for at in range(count):
            group, row = origin[order[at], 0], origin[order[at], 1]
            seen = group >= 0
            for edge in range(4):
                boxes[written, edge] = (
                    clusters.boxes[row, edge] if seen else extra[row, edge - CARRIED_COLUMNS]
                )
            scores[written] = -keys[order[at], 0]
            graded[written] = quality[row] if seen else extra[row, -2]
            labels[written] = groups.label[group] if seen else int(extra[row, -1])
            first = groups.starts[group] if seen else 0
            for source in range(sources):
                members[written, source] = -1
            for source in range(sources if seen else 0):
                member = clusters.members[row, source]
                # Without a branch: all bits are set where the member is -1.
                members[written, source] = groups.position[first + max(member, 0)] | member >> 31
            written += 1
    offsets[frames] = written
    return boxes, scores, labels, members, offsets, graded
