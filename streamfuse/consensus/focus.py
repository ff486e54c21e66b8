"""`focus` and `shapley`: what a source adds to the consensus quality (Valle Salgado et al.)."""

from math import comb

import numpy as np

from streamfuse.core.arrays import F64, Bools
from streamfuse.core.errors import InputError
from streamfuse.fusion.clusters import cluster_greedily, new_clusters
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.index import new_index

FOCUS_IOU = 0.5
MAX_SHAPLEY_SOURCES = 10


def leave_one_out(sources: int) -> tuple[Bools, F64]:
    """Subsets of the sources, and by how much each subset's quality counts for each source."""
    subsets = np.vstack([np.ones(sources), 1 - np.eye(sources)]).astype(np.bool_)
    return subsets, np.vstack([np.ones(sources), -np.eye(sources)])


def shapley(sources: int) -> tuple[Bools, F64]:
    """As `leave_one_out`, for the mean of what a source adds over all orders of joining."""
    if sources > MAX_SHAPLEY_SOURCES:
        raise InputError(
            f"`shapley` weights fuse every subset of the sources, so they take at most "
            f"{MAX_SHAPLEY_SOURCES}, not {sources}; use `consensus` or `focus`"
        )
    subsets = (np.arange(1, 1 << sources)[:, None] >> np.arange(sources) & 1).astype(np.bool_)
    joining = np.array([1 / (sources * comb(sources - 1, size)) for size in range(sources)] + [0])
    sizes = subsets.sum(axis=1, keepdims=True)
    return subsets, np.where(subsets, joining[sizes - 1], -joining[sizes])


@kernel
def tally_focus(groups: Groups, subsets: Bools, credit: F64) -> F64:
    """By frame and source: its credit, and 1 if it was heard.

    A subset's quality is the sum, over its fused boxes, of supporting sources times best score.
    """
    frames, sources, size = len(groups.frames) - 1, subsets.shape[1], groups.largest
    tally, index, found = (
        np.zeros((frames, sources, 2)),
        new_index(groups.shape, size),
        new_clusters(groups.shape, size, sources),
    )
    order, pull = np.empty(size, np.int64), np.empty(size)
    for frame in range(frames):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            boxes, source = groups.boxes[start:stop], groups.source[start:stop]
            for subset in range(len(subsets)):
                used = 0
                for row in range(stop - start):
                    order[used], pull[row] = row, groups.values[start + row, CONFIDENCE]
                    used += subsets[subset, source[row]]
                quality = 0.0
                rows = order[:used]
                count = cluster_greedily(boxes, source, pull, rows, FOCUS_IOU, False, index, found)
                for cluster in range(count):
                    support, best = 0, 0.0
                    for other in range(sources):
                        if found.members[cluster, other] >= 0:
                            support += 1
                            best = max(best, pull[found.members[cluster, other]])
                    quality += support * best
                for other in range(sources):
                    tally[frame, other, 0] += quality * credit[subset, other]
            for other in range(sources):
                tally[frame, other, 1] = max(tally[frame, other, 1], groups.heard[group, other])
    return tally


@step
def judge_focus(sums: F64, target: F64) -> None:
    """Set the `target` weight of each source that was heard: its focus over the largest.

    Focus is taken per frame heard, so that missing frames count neither way.
    """
    largest = 0.0
    for source in range(len(target)):
        if sums[source, 1]:
            largest = max(largest, sums[source, 0] / sums[source, 1])
    for source in range(len(target)):
        if sums[source, 1]:
            focus = max(sums[source, 0], 0.0) / sums[source, 1]
            target[source] = focus / largest if largest else 1.0
