"""Dynamic Belief Fusion (Lee and Kwon, 2021)."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I32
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
from streamfuse.fusion.neighbours import NOBODY
from streamfuse.jit.kernel import kernel, step
from streamfuse.jit.sorting import sort_rows
from streamfuse.shapes.box import box_at
from streamfuse.shapes.index import new_index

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
def dbf(groups: Groups, weights: F64, near: I32, nms_iou: float, exponents: F64) -> Clusters:
    """Each box seeds a cluster with the boxes `near` it, which `neighbours` found.

    A cluster's value is its belief score, target minus non-target, moved into 0..1.
    """
    size, sources = groups.largest, weights.shape[1]
    out = new_clusters(len(groups.source), sources)
    index, trust = new_index(size), np.empty(sources)
    masses, pull, seeds = np.empty((size, 3)), np.empty(size), np.empty(size, np.int64)
    keys, order, spare = np.empty((size, 1)), np.empty(size, np.int64), np.empty(size, np.int64)
    hints = np.empty(size)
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
            used = 0
            for seed in range(stop - start):
                first = seed
                for other in range(sources):
                    row = near[start + seed, other] if trust[other] else NOBODY
                    members[seed, other], first = -1 if row == NOBODY else row, min(first, row)
                # Most clusters repeat that of their surest member, which would suppress them.
                repeated = first < seed
                for other in range(sources):
                    repeated &= members[seed, other] == members[first, other]
                value[seed], seeds[used] = DISCARDED, seed
                # The index is laid out by every row's box, also that of a discarded one.
                for edge in range(4):
                    merged[seed, edge] = boxes[seed, edge]
                used += (trust[source[seed]] > 0) & (not repeated)
            for at in range(used):
                seed = seeds[at]
                mass, pulled = Masses(0.0, 0.0, 1.0), 0.0
                for other in range(sources):
                    row = members[seed, other]
                    if row >= 0:
                        mass = combine(mass, Masses(masses[row, 0], masses[row, 1], masses[row, 2]))
                        pulled = absorb(merged, seed, pulled, box_at(boxes, row), pull[row])
                value[seed] = mass.target + mass.undecided / 2
                keys[at, 0] = hints[at] = -value[seed]
            sort_rows(keys, hints, used, order, spare)
            for at in range(used):
                order[at] = seeds[order[at]]
            suppress(merged, value, order[:used], nms_iou, index)
    return out
