"""Dynamic Belief Fusion (Lee and Kwon, 2021)."""

from typing import NamedTuple

import numpy as np

from streamfuse.arrays import F64
from streamfuse.fusion.clusters import (
    DISCARDED,
    Clusters,
    absorb,
    new_clusters,
    relative_weights,
    rows_of,
    suppress,
)
from streamfuse.fusion.groups import PRECISION, RECALL, Groups
from streamfuse.fusion.overlap import box_at, full_grid, new_index, overlapping
from streamfuse.fusion.sorting import sort_rows
from streamfuse.kernel import kernel, step

# Without it, two certain sources that contradict each other leave nothing to normalise.
LEAST_UNDECIDED = 1e-3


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
def dbf(groups: Groups, weights: F64, iou: float, nms_iou: float, exponents: F64) -> Clusters:
    """A cluster's value is its belief score, target minus non-target, moved into 0..1."""
    size, sources = groups.largest, weights.shape[1]
    out = new_clusters(len(groups.source), sources)
    index, trust = new_index(size), np.empty(sources)
    masses, pull = np.empty((size, 3)), np.empty(size)
    keys, order, spare = np.empty((size, 1)), np.empty(size, np.int64), np.empty(size, np.int64)
    for frame in range(len(weights)):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            relative_weights(groups, group, weights[frame], trust)
            boxes, source = groups.boxes[start:stop], groups.source[start:stop]
            merged, members, value = rows_of(out, start, stop)
            exponent = exponents[groups.label[group]]
            for row in range(stop - start):
                precision = groups.values[start + row, PRECISION]
                recall = groups.values[start + row, RECALL]
                mass = assign(precision, recall, exponent, trust[source[row]])
                masses[row, 0], masses[row, 1], masses[row, 2] = mass
                pull[row] = trust[source[row]] * precision
            grid = full_grid(index, boxes)
            used = 0
            for seed in range(stop - start):
                for other in range(sources):
                    members[seed, other] = -1
                for at in range(overlapping(index, grid, boxes, box_at(boxes, seed), iou)):
                    row = index.found[at]
                    held = members[seed, source[row]]
                    # Rows are surest first, so a source's lowest row is its best box.
                    if trust[source[row]] and (held < 0 or row < held):
                        members[seed, source[row]] = row
                members[seed, source[seed]] = seed
                mass, pulled = Masses(0.0, 0.0, 1.0), 0.0
                for other in range(sources):
                    row = members[seed, other]
                    if row >= 0:
                        mass = combine(mass, Masses(masses[row, 0], masses[row, 1], masses[row, 2]))
                        pulled = absorb(merged, seed, pulled, box_at(boxes, row), pull[row])
                value[seed] = mass.target + mass.undecided / 2 if trust[source[seed]] else DISCARDED
                keys[seed, 0] = -value[seed]
                used += trust[source[seed]] > 0
            sort_rows(keys, stop - start, order, spare)
            suppress(merged, value, order[:used], nms_iou, index)
    return out
