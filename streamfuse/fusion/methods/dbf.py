"""Dynamic Belief Fusion (Lee and Kwon, 2021)."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I32, I64
from streamfuse.fusion.clusters import (
    DISCARDED,
    Clusters,
    absorb,
    new_clusters,
    new_ranker,
    relative_weights,
    rows_of,
)
from streamfuse.fusion.groups import PRECISION, RECALL, Groups
from streamfuse.fusion.method import IOUS, Method, Sweeps
from streamfuse.fusion.neighbours import NOBODY, neighbours
from streamfuse.fusion.nms import suppress
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.jit.kernel import kernel, step
from streamfuse.model.format import MethodFit
from streamfuse.shapes.index import new_index
from streamfuse.shapes.shape import Shape, put

# Without it, two certain sources that contradict each other leave nothing to normalise.
LEAST_UNDECIDED = 1e-3
TARGET, OTHER, UNDECIDED = range(3)
EXPONENTS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
OVERLAPS: Sweeps = ("iou", IOUS), ("nms_iou", IOUS)


class Dbf(Method):
    unfitted = MethodFit(iou=0.55, nms_iou=0.5)
    # Its parameters depend on each other, so they get two rounds.
    sweeps = (*OVERLAPS, ("exponent", EXPONENTS)) * 2

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        exponents = plan.by_place(plan.fit.exponents, plan.fit.exponent)
        self._exponents = np.array(exponents, np.float64)

    def fuse(self, groups: Groups, weights: F64, space: LabelSpace) -> Clusters:
        fit = self.plan.fit
        return dbf(groups, weights, fit.iou, fit.nms_iou, self._exponents, space.places)


class Masses(NamedTuple):
    target: float
    other: float
    undecided: float


@step
def assign(precision: float, recall: float, exponent: float, trust: float) -> Masses:
    """A detection's masses, discounted (Shafer) by the `trust` in its source."""
    target, other = precision, min(recall**exponent, 1 - precision)
    if target + other > 1 - LEAST_UNDECIDED:
        trust *= (1 - LEAST_UNDECIDED) / (target + other)
    return Masses(trust * target, trust * other, 1 - trust * (target + other))


@step
def combine(a: Masses, b: Masses) -> Masses:
    """Dempster's rule over target, non-target and undecided."""
    target = a.target * (b.target + b.undecided) + a.undecided * b.target
    other = a.other * (b.other + b.undecided) + a.undecided * b.other
    undecided = a.undecided * b.undecided
    agreed = target + other + undecided
    return Masses(target / agreed, other / agreed, undecided / agreed)


@kernel
def dbf(
    groups: Groups, weights: F64, iou: float, nms_iou: float, exponents: F64, places: I64
) -> Clusters:
    """Each box seeds a cluster with each other source's surest box that overlaps it.

    A cluster's value is its belief score, target minus non-target, moved into 0..1.
    """
    shape, size, sources = groups.shape, groups.largest, weights.shape[1]
    out = new_clusters(shape, len(groups.source), sources)
    near = neighbours(groups, iou)
    index, ranker, scratch = new_index(shape, size), new_ranker(size), np.empty(size, np.int64)
    trust, masses, pull = np.empty(sources), np.empty((size, 3)), np.empty(size)
    for frame in range(len(weights)):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            relative_weights(groups, group, weights[frame], trust)
            boxes, source = groups.boxes[start:stop], groups.source[start:stop]
            found, exponent = rows_of(out, start, stop), exponents[places[groups.label[group]]]
            for row in range(stop - start):
                precision = groups.values[start + row, PRECISION]
                recall = groups.values[start + row, RECALL]
                put(masses, row, assign(precision, recall, exponent, trust[source[row]]))
                pull[row] = trust[source[row]] * precision
            seeds = 0
            for seed in range(stop - start):
                # The index is laid out by every row's box, also that of a discarded one.
                put(found.boxes, seed, shape.at(boxes, seed))
                found.value[seed], scratch[seeds] = DISCARDED, seed
                is_new = _gather(near, start, seed, trust, found.members)
                seeds += is_new & (trust[source[seed]] > 0)
            for at in range(seeds):
                _believe(shape, boxes, masses, pull, found, scratch[at])
            suppress(found.boxes, found.value, nms_iou, index, ranker, scratch)
    return out


@step
def _gather(near: I32, start: int, seed: int, trust: F64, members: I32) -> bool:
    """Give a seed its trusted members. Returns whether they make a new cluster.

    Most clusters repeat that of their surest member, which would suppress them.
    """
    surest = seed
    for source in range(len(trust)):
        row = near[start + seed, source] if trust[source] else NOBODY
        members[seed, source], surest = -1 if row == NOBODY else row, min(surest, row)
    repeated = surest < seed
    for source in range(len(trust)):
        repeated &= members[seed, source] == members[surest, source]
    return not repeated


@step
def _believe(shape: Shape, boxes: F64, masses: F64, pull: F64, found: Clusters, seed: int) -> None:
    """Combine the members' masses, and merge their boxes."""
    mass, pulled = Masses(0.0, 0.0, 1.0), 0.0
    for source in range(found.members.shape[1]):
        row = found.members[seed, source]
        if row >= 0:
            own = Masses(masses[row, TARGET], masses[row, OTHER], masses[row, UNDECIDED])
            mass = combine(mass, own)
            pulled = absorb(found.boxes, seed, pulled, shape.at(boxes, row), pull[row])
    found.value[seed] = mass.target + mass.undecided / 2
