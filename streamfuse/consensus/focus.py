"""`focus` and `shapley`: what a source adds to the consensus quality (Valle Salgado et al.)."""

from math import comb

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.errors import InputError
from streamfuse.fusion.clusters import Clusters, cluster_greedily, new_clusters
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.index import new_index

FOCUS_IOU = 0.5
MAX_SHAPLEY_SOURCES = 10
CREDIT, HEARD = range(KINDS := 2)
# The window is kept as the sums of so many buckets, so that its length costs nothing.
BUCKETS = 10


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
    """By frame and source: its CREDIT, and 1 if it was HEARD."""
    frames, sources, size = len(groups.frames) - 1, subsets.shape[1], groups.largest
    index, found = new_index(groups.shape, size), new_clusters(groups.shape, size, sources)
    tally, order, pull = (
        np.zeros((frames, sources, KINDS)),
        np.empty(size, np.int64),
        np.empty(size),
    )
    for frame in range(frames):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            boxes, source = groups.boxes[start:stop], groups.source[start:stop]
            for subset in range(len(subsets)):
                used = 0
                for row in range(stop - start):
                    order[used], pull[row] = row, groups.values[start + row, CONFIDENCE]
                    used += subsets[subset, source[row]]
                rows = order[:used]
                count = cluster_greedily(boxes, source, pull, rows, FOCUS_IOU, False, index, found)
                quality = _quality(found, count, pull)
                for other in range(sources):
                    tally[frame, other, CREDIT] += quality * credit[subset, other]
                    if groups.heard[group, other]:
                        tally[frame, other, HEARD] = 1.0
    return tally


@step
def _quality(clusters: Clusters, count: int, confidence: F64) -> float:
    """The sum, over the fused boxes, of supporting sources times best confidence."""
    quality = 0.0
    for cluster in range(count):
        support, best = 0, 0.0
        for member in clusters.members[cluster]:
            if member >= 0:
                support, best = support + 1, max(best, confidence[member])
        quality += support * best
    return quality


@kernel
def slide(
    tally: F64,
    slots: I64,
    settled: Bools,
    windows: F64,
    seen: I64,
    current: F64,
    bucket_frames: int,
) -> F64:
    """Each frame's focus, from the frames before it. `windows` to `current` go by stream."""
    weights = np.empty(tally.shape[:2])
    for frame, slot in enumerate(slots):
        bucket, filled = seen[slot] // bucket_frames % BUCKETS, seen[slot] % bucket_frames
        for source in range(tally.shape[1]):
            weights[frame, source] = current[slot, source]
        if not settled[frame]:
            continue
        for source in range(tally.shape[1]):
            for kind in range(KINDS):
                kept = windows[slot, bucket, source, kind] if filled else 0.0
                windows[slot, bucket, source, kind] = kept + tally[frame, source, kind]
        seen[slot] += 1
        if filled + 1 == bucket_frames:
            _judge(windows[slot], current[slot])
    return weights


@step
def _judge(window: F64, weights: F64) -> None:
    """Set the weight of each source that was heard: its focus over the largest.

    Focus is taken per frame heard, so that missing frames count neither way.
    """
    largest = 0.0
    for source in range(len(weights)):
        credit, heard = sum(window[:, source, CREDIT]), sum(window[:, source, HEARD])
        largest = max(largest, credit / heard if heard else 0.0)
    for source in range(len(weights)):
        credit, heard = sum(window[:, source, CREDIT]), sum(window[:, source, HEARD])
        if heard:
            weights[source] = max(credit, 0.0) / heard / largest if largest else 1.0
