"""What every method returns, and the steps that methods share."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from streamfuse.core.arrays import F64, I32, I64
from streamfuse.fusion.groups import Groups
from streamfuse.jit.kernel import kernel, step
from streamfuse.jit.sorting import sort_rows
from streamfuse.shapes.index import Index, add_item, empty_tree, move_item, overlapping
from streamfuse.shapes.shape import Shape
from streamfuse.shapes.views import sees

# Keeps a mean of boxes defined when every member's score is 0.
TINY = 1e-12
DISCARDED = -1.0
# A source with less than this share of the largest weight is left out.
NEGLIGIBLE = 1e-5


class Clusters(NamedTuple):
    """A group's clusters lie in the group's own rows; a spare row has the value DISCARDED."""

    boxes: F64
    # By cluster and source: a row, counted from the group's first and round the batch's end, or -1.
    members: I32
    value: F64  # in 0..1: the method's score
    quality: F64  # what ranks best: the same array as `value`, unless the method is `graded`


class Ranker(NamedTuple):
    """The memory for `lowest_first`. `keys` is `costs` as a column."""

    costs: F64
    keys: F64
    order: I64
    spare: I64


@kernel
def new_clusters(shape: Shape, rows: int, sources: int) -> Clusters:
    value = np.empty(rows)
    return Clusters(np.empty((rows, len(shape))), np.empty((rows, sources), np.int32), value, value)


# Not a step, since it returns arrays; inlined, so that most counting of references cancels out.
@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def rows_of(clusters: Clusters, start: int, stop: int) -> Clusters:
    boxes, members, value, quality = clusters
    return Clusters(boxes[start:stop], members[start:stop], value[start:stop], quality[start:stop])


@kernel
def new_ranker(size: int) -> Ranker:
    keys = np.empty((size, 1))
    return Ranker(keys.reshape(size), keys, np.empty(size, np.int64), np.empty(size, np.int64))


@step
def lowest_first(ranker: Ranker, count: int) -> None:
    """Put the first `count` rows in `order` by their `costs`. Ties keep their order."""
    sort_rows(ranker.keys, ranker.costs, count, ranker.order, ranker.spare)


@step
def relative_weights(groups: Groups, group: int, weights: F64, relative: F64) -> float:
    """Scale the weights of the sources heard in a group so the largest is 1; return their sum."""
    largest = total = 0.0
    for source in range(len(weights)):
        relative[source] = weights[source] * groups.heard[group, source]
        largest = max(largest, relative[source])
    for source in range(len(weights)):
        relative[source] = (
            relative[source] / largest if relative[source] > NEGLIGIBLE * largest else 0.0
        )
        total += relative[source]
    return total


@step
def weights_in_view(
    groups: Groups, frame: int, found: Clusters, cluster: int, relative: F64, in_view: F64
) -> float:
    """Keep the weights of the sources that are in a cluster or can see it; return their sum."""
    box, total = groups.shape.at(found.boxes, cluster), 0.0
    for source in range(len(relative)):
        counts = found.members[cluster, source] >= 0 or sees(groups.views, frame, source, box)
        in_view[source] = relative[source] * counts
        total += in_view[source]
    # A distrusted source that alone sees a place must not be sure of it.
    return max(total, 1.0)


@step
def absorb(merged: F64, cluster: int, held: float, box: Shape, pull: float) -> float:
    """Move a weighted mean of boxes, which has `held` pull so far, by one more. Returns the sum."""
    total = held + pull + TINY
    share = (pull + TINY) / total
    mean = box.at(merged, cluster) if held else box
    box = box.written_like(mean)
    for number in range(len(box)):
        merged[cluster, number] = mean[number] + share * (box[number] - mean[number])
    return total


@step
def cluster_greedily(
    boxes: F64,
    source: I32,
    pull: F64,
    order: I64,
    above: float,
    one_a_source: bool,
    index: Index,
    out: Clusters,
) -> int:
    """Let each box in `order` join the running fused box that it overlaps most, or start one.

    Unless clusters take only `one_a_source`, a source's further boxes move the fused box too,
    though its first stays the member. Returns the number of clusters, with their summed pull as
    their value.
    """
    merged, members, held, shape = out.boxes, out.members, out.value, index.shape
    tree = empty_tree(index, boxes, above, len(order))
    count = 0
    for row in order:
        box, best, best_iou = shape.at(boxes, row), count, 0.0
        for at in range(overlapping(index, tree, merged, box, row, count)):
            cluster, overlap = index.found[at], index.ious[at]
            closer = overlap > best_iou or (overlap == best_iou and cluster < best)
            if closer and not (one_a_source and members[cluster, source[row]] >= 0):
                best, best_iou = cluster, overlap
        if best == count:
            for other in range(members.shape[1]):
                members[best, other] = -1
            held[best] = 0.0
            add_item(index, tree, best, row)
            count += 1
        if members[best, source[row]] < 0:
            members[best, source[row]] = row
        held[best] = absorb(merged, best, held[best], box, pull[row])
        move_item(index, tree, best, shape.at(merged, best))
    return count


@step
def associate(
    boxes: F64,
    source: I32,
    pull: F64,
    trust: F64,
    above: float,
    index: Index,
    ranker: Ranker,
    out: Clusters,
) -> int:
    """Cluster the trusted sources' boxes of one group, strongest first, with one box a source."""
    trusted = 0
    for row in range(len(boxes)):
        ranker.costs[row] = -pull[row] if trust[source[row]] else np.inf
        out.value[row] = DISCARDED
        trusted += trust[source[row]] > 0
    lowest_first(ranker, len(boxes))
    return cluster_greedily(boxes, source, pull, ranker.order[:trusted], above, True, index, out)
