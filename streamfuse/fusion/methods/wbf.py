"""Weighted Boxes Fusion (Solovyev, Wang and Gabruseva, 2021), with one box a source."""

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.fusion.clusters import (
    DISCARDED,
    Clusters,
    cluster_greedily,
    new_clusters,
    relative_weights,
    rows_of,
    weights_in_view,
)
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.jit.kernel import kernel
from streamfuse.jit.sorting import sort_rows
from streamfuse.shapes.index import new_index


@kernel
def wbf(groups: Groups, weights: F64, iou: float, best_member: bool) -> Clusters:
    """A cluster's value is its sources' weighted mean confidence, or its `best_member`'s."""
    size, sources = groups.largest, weights.shape[1]
    out = new_clusters(len(groups.source), sources)
    index, relative, pull = new_index(size), np.empty(sources), np.empty(size)
    keys, order, spare = np.empty((size, 1)), np.empty(size, np.int64), np.empty(size, np.int64)
    hints, views, in_view = np.empty(size), groups.views, np.empty(sources)
    for frame in range(len(weights)):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            total = relative_weights(groups, group, weights[frame], relative)
            source, members = groups.source[start:stop], out.members[start:stop]
            used = 0
            for row in range(stop - start):
                weight = relative[source[row]]
                pull[row] = weight * groups.values[start + row, CONFIDENCE]
                keys[row, 0] = hints[row] = -pull[row] if weight else np.inf
                out.value[start + row] = DISCARDED
                used += weight > 0
            sort_rows(keys, hints, stop - start, order, spare)
            boxes, found = groups.boxes[start:stop], rows_of(out, start, stop)
            count = cluster_greedily(boxes, source, pull, order[:used], iou, True, index, found)
            for cluster in range(count):
                summed = best = 0.0
                for member in range(sources):
                    if members[cluster, member] >= 0:
                        summed += pull[members[cluster, member]]
                        best = max(best, pull[members[cluster, member]])
                if len(views):
                    total = weights_in_view(views, frame, found, cluster, relative, in_view)
                    # A distrusted source that alone sees a place must not be sure of it.
                    total = max(total, 1.0)
                found.value[cluster] = best if best_member else summed / total
    return out
