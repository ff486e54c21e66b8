"""Gives one object where sources that know both labels call the same spot by different ones."""

from typing import Any

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.fusion.clusters import DISCARDED, Clusters, absorb
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.index import full_tree, new_index, overlapping_pairs
from streamfuse.shapes.shape import put

# Above what nested things reach, such as a rider and a bicycle.
SAME_IOU = 0.7
# Doubtful boxes stay as second guesses: of a fused box, and of a source's.
LEAST_VALUE, LEAST_CONFIDENCE = 0.25, 0.5
# A source that reports both labels prefers one only if it is so many times surer of it. Otherwise
# it sees two things, such as a head and a helmet.
PREFERENCE = 2.0


@kernel
def settle_disputes(groups: Groups, arrays: Any) -> None:
    """The likelier label's cluster takes in the other, which is discarded."""
    clusters, shape, size = Clusters(*arrays), groups.shape, groups.largest
    index, boxes = new_index(shape, size), np.empty((size, len(shape)))
    rows, group_of = np.empty(size, np.int64), np.empty(size, np.int64)
    for frame in range(len(groups.frames) - 1):
        count = _list_likely(groups, frame, clusters, boxes, rows, group_of)
        if not count or group_of[0] == group_of[count - 1]:
            continue
        likely = boxes[:count]
        tree, done = full_tree(index, likely, SAME_IOU ** shape.looseness(), count), 0
        while done < count:
            done, pairs = overlapping_pairs(index, tree, likely, likely, done, True)
            for at in range(pairs):
                a, b = index.found[at], index.asked[at]
                if clusters.value[rows[b]] > clusters.value[rows[a]]:
                    a, b = b, a
                if group_of[a] != group_of[b] and clusters.value[rows[b]] != DISCARDED:
                    _settle(groups, clusters, (rows[a], rows[b]), (group_of[a], group_of[b]))


@step
def _list_likely(
    groups: Groups, frame: int, clusters: Clusters, boxes: F64, rows: I64, group_of: I64
) -> int:
    count = 0
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        for row in range(groups.starts[group], groups.starts[group + 1]):
            if clusters.value[row] >= LEAST_VALUE:
                put(boxes, count, groups.shape.at(clusters.boxes, row))
                rows[count], group_of[count] = row, group
                count += 1
    return count


@step
def _settle(
    groups: Groups, clusters: Clusters, row: tuple[int, int], group: tuple[int, int]
) -> None:
    """The pairs are of the likelier cluster and the other."""
    for_likelier = for_other = False
    surest = 0.0
    for source in range(clusters.members.shape[1]):
        one = _confidence(groups, group[0], clusters.members[row[0], source])
        other = _confidence(groups, group[1], clusters.members[row[1], source])
        if one or other:
            votes = groups.heard[group[0], source] & groups.heard[group[1], source]
            votes &= max(one, other) >= LEAST_CONFIDENCE
            if max(one, other) < PREFERENCE * min(one, other):
                return
            for_likelier |= votes and one > other
            for_other |= votes and other > one
            surest = max(surest, one, other)
    if not (for_likelier and for_other):
        return
    value, quality, rows = clusters.value[row[0]], clusters.quality[row[0]], len(groups.source)
    lesser = clusters.value[row[1]]
    absorb(clusters.boxes, row[0], value, groups.shape.at(clusters.boxes, row[1]), lesser)
    together = max(value, min(value + lesser, surest))
    clusters.quality[row[0]] = min(quality * together / value, 1.0)
    clusters.value[row[0]], clusters.value[row[1]] = together, DISCARDED
    apart = groups.starts[group[1]] - groups.starts[group[0]]
    for source in range(clusters.members.shape[1]):
        member = clusters.members[row[1], source]
        if member >= 0 and clusters.members[row[0], source] < 0:
            clusters.members[row[0], source] = (member + apart) % rows


@step
def _confidence(groups: Groups, group: int, member: int) -> float:
    row = (groups.starts[group] + member) % len(groups.source)
    return float(groups.values[row, CONFIDENCE]) if member >= 0 else 0.0
