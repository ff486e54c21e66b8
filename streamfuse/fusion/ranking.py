"""Turns a method's clusters into published boxes: calibrated, best first, in float32."""

import numpy as np

from streamfuse.arrays import F32, I32, I64
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.sorting import sort_rows
from streamfuse.kernel import kernel
from streamfuse.model.curves import NO_CURVE, Curves, look_up


@kernel
def rank(
    groups: Groups, clusters: Clusters, curves: Curves, calibration: I32
) -> tuple[F32, F32, I32, I32, I64]:
    """Boxes, scores, labels, members and frame offsets. `calibration` is a curve by label."""
    frames, sources, size = len(groups.frames) - 1, clusters.members.shape[1], groups.largest
    total = 0
    for row in range(groups.starts[groups.frames[frames]]):
        total += clusters.value[row] != DISCARDED
    boxes, scores = np.empty((total, 4), np.float32), np.empty(total, np.float32)
    labels, members = np.empty(total, np.int32), np.empty((total, sources), np.int32)
    offsets, origin = np.empty(frames + 1, np.int64), np.empty((size, 2), np.int64)
    keys, order, spare = np.empty((size, 2)), np.empty(size, np.int64), np.empty(size, np.int64)
    written = 0
    for frame in range(frames):
        offsets[frame] = written
        count = 0
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            curve = calibration[groups.label[group]]
            for row in range(groups.starts[group], groups.starts[group + 1]):
                score = value = clusters.value[row]
                if value == DISCARDED:
                    continue
                if curve != NO_CURVE:
                    low, high = curves.starts[curve], curves.starts[curve + 1]
                    score = look_up(curves.knots, low, high, value)[0]
                keys[count, 0], keys[count, 1] = -score, -value
                origin[count, 0], origin[count, 1] = group, row
                count += 1
        sort_rows(keys, count, order, spare)
        for at in range(count):
            group, row = origin[order[at], 0], origin[order[at], 1]
            for edge in range(4):
                boxes[written, edge] = clusters.boxes[row, edge]
            scores[written], labels[written] = -keys[order[at], 0], groups.label[group]
            for source in range(sources):
                member = clusters.members[row, source]
                position = groups.position[groups.starts[group] + member] if member >= 0 else -1
                members[written, source] = position
            written += 1
    offsets[frames] = written
    return boxes, scores, labels, members, offsets
