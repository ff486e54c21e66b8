"""DBF's clusters as whole-batch arrays, for the methods that only score or merge them anew."""

from functools import cached_property

import numpy as np

from streamfuse.core.arrays import F64, I32, I64
from streamfuse.fusion.clusters import DISCARDED, TINY, Clusters, relative_weights
from streamfuse.fusion.groups import Groups, places
from streamfuse.fusion.neighbours import NOBODY, neighbours
from streamfuse.fusion.nms import nms, soft_nms
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.shape import Shape


class Seeds:
    """Every box seeds a cluster, with each other source's surest box that overlaps it `above`.

    Attributes:
        trust: by seed and source: the weight over the largest, and 0 for a missing source.
        present: by seed and source: whether the cluster has a box of it.
        own: by seed and source: whether that box is the seed.
    """

    def __init__(self, groups: Groups, weights: F64, above: float) -> None:
        self.groups, (group, self.frame) = groups, places(groups)
        self.boxes = groups.boxes[: len(group)]
        self.label: I32 = groups.label[group]
        self.trust: F64 = _trust(groups, weights)[group]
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
        return np.where(
            self.present, _similarities(self.groups.shape, self.groups.boxes, self._rows), 0.0
        )

    def merged(self, pull: F64) -> F64:
        """The mean of each cluster's members, by `pull` and trust."""
        pulls = self.trust * self.present * (pull + TINY)
        return _merged(self.groups.shape, self.boxes, self._rows, pulls)

    def suppressed(self, boxes: F64, value: F64, above: float, soft: bool = False) -> Clusters:
        """The clusters after NMS, or linear Soft-NMS, of `boxes`."""
        # Rounding keeps the order in which sources were summed from breaking ties.
        value = np.where((self.own & self.present).any(axis=1), value.round(13), DISCARDED)
        (soft_nms if soft else nms)(self.groups, boxes, value, above)
        return Clusters(boxes, self._members, value, value)


@kernel
def _trust(groups: Groups, weights: F64) -> F64:
    out = np.empty((groups.frames[-1], weights.shape[1]))
    for frame in range(len(weights)):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            relative_weights(groups, group, weights[frame], out[group])
    return out


@kernel
def _similarities(shape: Shape, boxes: F64, members: I64) -> F64:
    out = np.empty(members.shape)
    for seed in range(len(members)):
        for source in range(members.shape[1]):
            member = shape.at(boxes, members[seed, source])
            out[seed, source] = shape.at(boxes, seed).similarity(member)
    return out


@kernel
def _merged(shape: Shape, boxes: F64, members: I64, pulls: F64) -> F64:
    """Each seed's box, moved by its members' weighted mean difference from it."""
    out = np.zeros(boxes.shape)
    for seed in range(len(members)):
        box, total = shape.at(boxes, seed), max(pulls[seed].sum(), 1e-300)
        for source in range(members.shape[1]):
            member = shape.at(boxes, members[seed, source]).written_like(box)
            for number in range(len(box)):
                out[seed, number] += pulls[seed, source] / total * (member[number] - box[number])
        for number in range(len(box)):
            out[seed, number] += box[number]
    return out
