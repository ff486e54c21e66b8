"""DBF's clusters as whole-batch arrays, for the methods that only score or merge them anew."""

import heapq
from functools import cached_property

import numpy as np

from streamfuse.core.arrays import F64, I32, I64
from streamfuse.fusion.clusters import DISCARDED, NEGLIGIBLE, TINY, Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.neighbours import NOBODY, neighbours
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.box import box_at, iou
from streamfuse.shapes.index import empty_tree, file_box, new_index, overlapping

# Soft-NMS drops a box that has less than this share of its value left.
LEAST_LEFT = 1e-3


def places(groups: Groups) -> tuple[I64, I64]:
    """The group and the frame of each row."""
    sizes = np.diff(groups.starts[: groups.frames[-1] + 1])
    frame = np.repeat(np.arange(len(groups.frames) - 1), np.diff(groups.frames))
    return np.repeat(np.arange(len(sizes)), sizes), np.repeat(frame, sizes)


class Seeds:
    """Every box seeds a cluster, with each other source's surest box that overlaps it `above`.

    Attributes:
        trust: by seed and source: the weight over the largest, and 0 for a missing source.
        present: by seed and source: whether the cluster has a box of it.
        own: by seed and source: whether that box is the seed.
    """

    def __init__(self, groups: Groups, weights: F64, above: float) -> None:
        self.groups, (group, self.frame) = groups, places(groups)
        self.label: I32 = groups.label[group]
        heard = weights[self.frame] * groups.heard[group]
        heard *= heard > NEGLIGIBLE * heard.max(axis=1, keepdims=True, initial=0)
        self.trust: F64 = heard / np.maximum(heard.max(axis=1, keepdims=True, initial=0), TINY)
        near = neighbours(groups, above)[: len(group)]
        self.present = (near != NOBODY) & (self.trust > 0)
        self.own = groups.source[: len(group), None] == np.arange(weights.shape[1])
        self._members = np.where(self.present, near, np.int32(-1))
        seed = np.arange(len(group))[:, None]
        self._rows = np.where(self.present, groups.starts[group, None] + near, seed)

    def column(self, which: int) -> F64:
        """By seed and source: one of the member's values, or 0."""
        return np.where(self.present, self.groups.values[self._rows, which], 0.0)

    @cached_property
    def overlaps(self) -> F64:
        """By seed and source: the member's IoU with the seed, or 0."""
        return np.where(self.present, _ious(self.groups.boxes, self._rows), 0.0)

    def merged(self, pull: F64 | None) -> F64:
        """The mean of each cluster's members by `pull` and trust, or without it the seed's box."""
        boxes = self.groups.boxes[: len(self._rows)]
        if pull is None:
            return boxes
        share = self.trust * self.present * (pull + TINY)
        share /= np.maximum(share.sum(axis=1, keepdims=True), 1e-300)
        moves = share[..., None] * (self.groups.boxes[self._rows] - boxes[:, None])
        return np.asarray(boxes + moves.sum(axis=1))

    def suppressed(self, boxes: F64, value: F64, above: float, soft: bool = False) -> Clusters:
        """The clusters after NMS, or linear Soft-NMS, of `boxes`."""
        # Rounding keeps the order in which sources were summed from breaking ties.
        value = np.where((self.own & self.present).any(axis=1), value.round(13), DISCARDED)
        _suppress_groups(self.groups, boxes, value, above, soft)
        return Clusters(boxes, self._members, value)


@kernel
def _ious(boxes: F64, members: I64) -> F64:
    out = np.empty(members.shape)
    for seed in range(len(members)):
        for source in range(members.shape[1]):
            out[seed, source] = iou(box_at(boxes, seed), box_at(boxes, members[seed, source]))
    return out


@kernel
def _suppress_groups(groups: Groups, all_boxes: F64, values: F64, above: float, soft: bool) -> None:
    index = new_index(groups.largest)
    for group in range(groups.frames[-1]):
        start, stop = groups.starts[group], groups.starts[group + 1]
        boxes, value = all_boxes[start:stop], values[start:stop]
        tree = empty_tree(index, boxes, above, len(boxes))
        # A box's decay is worked out only when it comes to the top, which keeps crowds cheap.
        queue = [(-value[row], row) for row in range(stop - start) if value[row] != DISCARDED]
        heapq.heapify(queue)
        while queue:
            queued, row = heapq.heappop(queue)
            box, left = box_at(boxes, row), 1.0
            for at in range(overlapping(index, tree, boxes, box, row, len(boxes))):
                left *= soft * (1 - index.ious[at])
            if left < LEAST_LEFT:
                value[row] = DISCARDED
            elif left * value[row] < -queued:
                heapq.heappush(queue, (-left * value[row], row))
            else:
                value[row] = -queued
                file_box(index, tree, box, row, row)
