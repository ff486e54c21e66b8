"""`evidence`: corrected boxes, merged by their precision, and scored by all that is known of them.

Every feature takes a source in proportion to its weight, so one that loses its weight fades into
a missing one.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I32
from streamfuse.fusion.clusters import (
    DISCARDED,
    TINY,
    Clusters,
    cluster_greedily,
    new_clusters,
    relative_weights,
    rows_of,
    weights_in_view,
)
from streamfuse.fusion.groups import CONFIDENCE, QUALITY, Groups
from streamfuse.fusion.logistic import log_odds, predict
from streamfuse.jit.kernel import kernel, step
from streamfuse.jit.sorting import sort_rows
from streamfuse.shapes.box import box_at, iou
from streamfuse.shapes.index import Index, full_tree, new_index, overlapping_pairs

SHARED = (
    "constant",
    "mean confidence",
    "mean quality",
    "best quality",
    "support",
    "confirmed",
    "scatter",
    "fewness",
    "fewness x quality",
    "rival",
    "rival squared",
    "rival x quality",
    "follower",
    "context",
    "quality squared",
    "scatter root",
    "scatter x quality",
    "scatter x support",
)
OWN = ("box", "quality", "silence")
FIRST_OWN = len(SHARED)
# Clusters that overlap by more than this may be one object.
RIVAL_IOU = 0.3
STRENGTH, RIVAL, FOLLOWER = range(3)


class Edges(NamedTuple):
    """By source, label and edge."""

    bias: F64  # as a share of the box's width or height
    precision: F64


def feature_names(sources: Iterable[str]) -> list[str]:
    return [*SHARED, *(f"{name} of {source}" for source in sources for name in OWN)]


@kernel
def evidence(
    groups: Groups, weights: F64, above: float, edges: Edges, terms: F64, features: F64
) -> tuple[Clusters, F64]:
    """Clusters valued by their probability, and their quality.

    `features` is scratch space of one row, or gets each cluster's if it has a row for every box.
    """
    size, sources = groups.largest, weights.shape[1]
    out, quality = new_clusters(len(groups.source), sources), np.empty(len(groups.source))
    index, trust, pull = new_index(size), np.empty(sources), np.empty(size)
    keys, order, spare = np.empty((size, 1)), np.empty(size, np.int64), np.empty(size, np.int64)
    corrected, around = np.empty((size, 4)), np.empty((size, 3))
    hints, views = np.empty(size), groups.views
    in_view = np.empty(sources) if len(views) else trust
    for frame in range(len(weights)):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            heard, label = (
                relative_weights(groups, group, weights[frame], trust),
                groups.label[group],
            )
            source, values = groups.source[start:stop], groups.values[start:stop]
            boxes, found, used = corrected[: stop - start], rows_of(out, start, stop), 0
            for row in range(stop - start):
                _correct(groups.boxes, start + row, edges.bias, source[row], label, boxes, row)
                pull[row] = trust[source[row]] * values[row, QUALITY]
                keys[row, 0] = hints[row] = -pull[row] if trust[source[row]] else np.inf
                found.value[row] = DISCARDED
                used += trust[source[row]] > 0
            sort_rows(keys, hints, stop - start, order, spare)
            count = cluster_greedily(boxes, source, pull, order[:used], above, True, index, found)
            context = 0.0
            for cluster in range(count):
                around[cluster, RIVAL] = around[cluster, FOLLOWER] = 0.0
                around[cluster, STRENGTH] = found.value[cluster] / heard
                context = max(context, around[cluster, STRENGTH])
                _merge(boxes, pull, edges.precision, label, found, cluster)
            _find_rivals(found.boxes[:count], found.members, pull, heard, around, index)
            for cluster in range(count):
                at = start + cluster if len(features) > 1 else 0
                if len(views):
                    heard = max(weights_in_view(views, frame, found, cluster, trust, in_view), 1.0)
                backing = _describe(boxes, values, in_view, heard, found, cluster, features, at)
                rival = around[cluster, RIVAL]
                features[at, 9], features[at, 10] = rival, rival * rival
                features[at, 11] = rival * features[at, 2]
                features[at, 12], features[at, 13] = around[cluster, FOLLOWER], context
                probability, graded = predict(features, at, terms)
                found.value[cluster] = backing * probability
                quality[start + cluster] = backing * graded
    return out, quality


@step
def _correct(given: F64, at: int, bias: F64, source: int, label: int, out: F64, row: int) -> None:
    width, height = given[at, 2] - given[at, 0], given[at, 3] - given[at, 1]
    for edge in range(4):
        out[row, edge] = given[at, edge] - bias[source, label, edge] * (
            height if edge & 1 else width
        )


@step
def _member(members: I32, cluster: int, source: int) -> tuple[int, float]:
    """Its row and 1, or any row and 0: multiplying by that is quicker than a branch."""
    row = members[cluster, source]
    return max(row, 0), np.float64(row >= 0)


@step
def _merge(
    boxes: F64, pull: F64, precision: F64, label: int, found: Clusters, cluster: int
) -> None:
    """Each edge becomes the mean of the members' by how well their sources place that edge."""
    members = found.members
    left = top = right = bottom = on_left = on_top = on_right = on_bottom = 0.0
    x1, y1, x2, y2 = box_at(found.boxes, cluster)
    for source in range(members.shape[1]):
        row, present = _member(members, cluster, source)
        share = present * (pull[row] + TINY)
        a, b = share * precision[source, label, 0], share * precision[source, label, 1]
        c, d = share * precision[source, label, 2], share * precision[source, label, 3]
        left, top = left + a * (boxes[row, 0] - x1), top + b * (boxes[row, 1] - y1)
        right, bottom = right + c * (boxes[row, 2] - x2), bottom + d * (boxes[row, 3] - y2)
        on_left, on_top, on_right, on_bottom = (
            on_left + a,
            on_top + b,
            on_right + c,
            on_bottom + d,
        )
    x1, y1 = x1 + left / on_left, y1 + top / on_top
    x2, y2 = x2 + right / on_right, y2 + bottom / on_bottom
    # Members that barely overlap could give edges that cross.
    if x1 < x2 and y1 < y2:
        found.boxes[cluster, 0], found.boxes[cluster, 1] = x1, y1
        found.boxes[cluster, 2], found.boxes[cluster, 3] = x2, y2


@step
def _find_rivals(
    boxes: F64, members: I32, pull: F64, heard: float, around: F64, index: Index
) -> None:
    """Of two clusters that overlap, the stronger is the other's RIVAL and has it as FOLLOWER.

    Only the sources that the stronger lacks count in a follower: a duplicate is not agreement.
    """
    tree, done = full_tree(index, boxes, RIVAL_IOU, len(boxes)), 0
    while done < len(boxes):
        done, pairs = overlapping_pairs(index, tree, boxes, boxes, done, True)
        for at in range(pairs):
            a, b = index.found[at], index.asked[at]
            strong = b if around[b, STRENGTH] > around[a, STRENGTH] else a
            weak, overlap = a + b - strong, (index.ious[at] - RIVAL_IOU) / (1 - RIVAL_IOU)
            around[weak, RIVAL] = max(around[weak, RIVAL], overlap)
            following = 0.0
            for source in range(members.shape[1]):
                row, present = _member(members, weak, source)
                following += present * pull[row] * (members[strong, source] < 0)
            around[strong, FOLLOWER] = max(around[strong, FOLLOWER], overlap * following / heard)


@step
def _describe(
    boxes: F64,
    values: F64,
    trust: F64,
    heard: float,
    found: Clusters,
    cluster: int,
    features: F64,
    at: int,
) -> float:
    """Write the features that come from a cluster's members. Returns the most trusted's weight."""
    confidence = quality = best = support = backing = scatter = 0.0
    fused, each = box_at(found.boxes, cluster), 1 / heard
    for source in range(len(trust)):
        row, present = _member(found.members, cluster, source)
        weight, own = present * trust[source], FIRST_OWN + len(OWN) * source
        graded = weight * values[row, QUALITY]
        features[at, own], features[at, own + 1] = weight, graded
        features[at, own + 2] = trust[source] - weight
        confidence += weight * values[row, CONFIDENCE]
        quality, best = quality + graded, max(best, graded)
        support, backing = support + weight, max(backing, weight)
        scatter += graded * (1 - iou(fused, box_at(boxes, row)))
    mean = log_odds(quality * each)
    features[at, 0], features[at, 1], features[at, 2] = 1.0, log_odds(confidence * each), mean
    features[at, 3], features[at, 4] = best, support * each
    features[at, 5], features[at, 6] = min(support - backing, 1.0), 10 * scatter / (quality + TINY)
    features[at, 7], features[at, 8] = each, each * mean
    features[at, 14], features[at, 15] = mean * mean / 10, np.sqrt(max(features[at, 6], 0.0))
    features[at, 16], features[at, 17] = features[at, 6] * mean, features[at, 6] * support * each
    return backing
