"""Weighted Boxes Fusion (Solovyev, Wang and Gabruseva, 2021), with one box a source."""

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.fusion.clusters import (
    Clusters,
    associate,
    new_clusters,
    new_ranker,
    relative_weights,
    rows_of,
    weights_in_view,
)
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.fusion.method import Method
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.jit.kernel import kernel
from streamfuse.model.format import MethodFit
from streamfuse.shapes.index import new_index


class Wbf(Method):
    unfitted = MethodFit(iou=0.55)

    def fuse(self, groups: Groups, weights: F64, space: LabelSpace) -> Clusters:
        return wbf(groups, weights, self.plan.fit.iou, self.plan.fusion.confidence == "max")


@kernel
def wbf(groups: Groups, weights: F64, iou: float, best_member: bool) -> Clusters:
    """A cluster's value is its sources' weighted mean confidence, or its `best_member`'s."""
    size, sources = groups.largest, weights.shape[1]
    out = new_clusters(groups.shape, len(groups.source), sources)
    index, ranker = new_index(groups.shape, size), new_ranker(size)
    trust, in_view, pull = np.empty(sources), np.empty(sources), np.empty(size)
    for frame in range(len(weights)):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            boxes, source = groups.boxes[start:stop], groups.source[start:stop]
            heard = relative_weights(groups, group, weights[frame], trust)
            for row in range(stop - start):
                pull[row] = trust[source[row]] * groups.values[start + row, CONFIDENCE]
            found = rows_of(out, start, stop)
            for cluster in range(associate(boxes, source, pull, trust, iou, index, ranker, found)):
                summed = best = 0.0
                for other in range(sources):
                    row = found.members[cluster, other]
                    if row >= 0:
                        summed, best = summed + pull[row], max(best, pull[row])
                if len(groups.views):
                    heard = weights_in_view(groups, frame, found, cluster, trust, in_view)
                found.value[cluster] = best if best_member else summed / heard
    return out
