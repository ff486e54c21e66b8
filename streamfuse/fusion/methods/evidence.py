"""`evidence`: corrected boxes, merged by their precision, and scored by all that is known of them.

Every feature takes a source in proportion to its weight, so one that loses its weight fades into
a missing one.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I32, I64
from streamfuse.fusion.clusters import (
    TINY,
    Clusters,
    associate,
    new_clusters,
    new_ranker,
    relative_weights,
    rows_of,
    weights_in_view,
)
from streamfuse.fusion.groups import CONFIDENCE, QUALITY, Groups
from streamfuse.fusion.logistic import coefficients, log_odds, names_of, predict
from streamfuse.fusion.method import Method
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.jit.kernel import kernel, step
from streamfuse.model.format import MethodFit
from streamfuse.shapes.index import Index, full_tree, new_index, overlapping_pairs
from streamfuse.shapes.shape import Shape, put


class Features(NamedTuple):
    """What a cluster is scored by. Means are over the sources heard, by their weights."""

    constant: float
    mean_confidence: float  # as log-odds
    mean_quality: float  # as log-odds
    best_quality: float
    support: float  # the members' share of the weight
    confirmed: float  # their weight besides the most trusted's, up to 1
    scatter: float  # ten times their mean of 1 - IoU with the fused box
    fewness: float  # 1 over the weight heard
    fewness_x_quality: float
    rival: float  # see `_find_rivals`
    rival_squared: float
    rival_x_quality: float
    follower: float
    context: float  # the strength of the group's strongest cluster
    quality_squared: float
    scatter_root: float
    scatter_x_quality: float
    scatter_x_support: float


SHARED = names_of(Features)
# Then each source has three of its own: its weight if it is a member, that times its box's
# quality, and its weight if it is not.
OWN = ("box", "quality", "silence")
OWN_BOX, OWN_QUALITY, OWN_SILENCE = range(len(SHARED), len(SHARED) + len(OWN))
# Clusters that overlap by more than this may be one object.
RIVAL_IOU = 0.3
# How a cluster stands among the others of its group.
STRENGTH, RIVAL, FOLLOWER, CONTEXT = range(STANDINGS := 4)


def feature_names(sources: Iterable[str]) -> list[str]:
    return [*SHARED, *(f"{name} of {source}" for source in sources for name in OWN)]


class Evidence(Method):
    unfitted = MethodFit(
        iou=0.6, scorer={"mean confidence": (1.0, 0.0), "mean quality": (0.0, 1.0)}
    )
    sweeps = (("iou", ()),)  # `fit` sweeps it together with the method's ingredients
    graded = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._terms = coefficients(plan.fit.scorer, feature_names(plan.sources))
        self._bias, self._precision = _edge_errors(plan)

    def fuse(self, groups: Groups, weights: F64, space: LabelSpace) -> Clusters:
        return self.explain(groups, weights, space, keep_features=False)[0]

    def explain(
        self, groups: Groups, weights: F64, space: LabelSpace, keep_features: bool = True
    ) -> tuple[Clusters, F64]:
        """The clusters and, if they are kept, the features in each one's row."""
        tables = self._bias, self._precision, space.places, self._terms
        return _evidence(groups, weights, self.plan.fit.iou, *tables, keep_features)


def _edge_errors(plan: Plan) -> tuple[F64, F64]:
    """By source, place of the label and edge: the bias, in the shape's `units`, and precision."""
    bias, spread = np.zeros((2, len(plan.sources), len(plan.labels), len(plan.shape)))
    for source, fitted in enumerate(plan.modelled):
        if fitted and fitted.pooled_edges:
            errors = [fitted.edges.get(label, fitted.pooled_edges) for label in plan.labels]
            bias[source], spread[source] = [e.bias for e in errors], [e.spread for e in errors]
    # A source that the model does not know is taken to be as loose as the loosest.
    loosest = spread.max(axis=0, initial=1e-4)
    precision = (loosest / np.where(spread > 0, spread, loosest)) ** plan.fit.sharpness
    return bias * plan.fit.unbias, precision


@kernel
def _evidence(
    groups: Groups,
    weights: F64,
    above: float,
    bias: F64,
    precision: F64,
    places: I64,
    terms: F64,
    keep_features: bool,
) -> tuple[Clusters, F64]:
    shape, rows, size, sources = groups.shape, len(groups.source), groups.largest, weights.shape[1]
    out = new_clusters(shape, rows, sources)
    out = Clusters(out.boxes, out.members, out.value, quality=np.empty(rows))
    features, kept = np.empty(len(terms)), np.empty((rows if keep_features else 0, len(terms)))
    index, ranker = new_index(shape, size), new_ranker(size)
    corrected, pull, around = (
        np.empty((size, len(shape))),
        np.empty(size),
        np.empty((size, STANDINGS)),
    )
    trust = np.empty(sources)
    in_view = np.empty(sources) if len(groups.views) else trust
    for frame in range(len(weights)):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            heard = relative_weights(groups, group, weights[frame], trust)
            label = places[groups.label[group]]
            source, values = groups.source[start:stop], groups.values[start:stop]
            boxes, found = corrected[: stop - start], rows_of(out, start, stop)
            for row in range(stop - start):
                _correct(shape.at(groups.boxes, start + row), bias, source[row], label, boxes, row)
                pull[row] = trust[source[row]] * values[row, QUALITY]
            count = associate(boxes, source, pull, trust, above, index, ranker, found)
            for cluster in range(count):
                _merge(shape, boxes, pull, precision, label, found, cluster)
            _find_rivals(found, count, pull, heard, index, around)
            for cluster in range(count):
                if len(groups.views):
                    heard = weights_in_view(groups, frame, found, cluster, trust, in_view)
                backing = _describe(
                    shape, boxes, values, in_view, heard, found, cluster, around, features
                )
                probability, quality = predict(features, terms)
                found.value[cluster], found.quality[cluster] = (
                    backing * probability,
                    backing * quality,
                )
                for feature in range(len(features) if keep_features else 0):
                    kept[start + cluster, feature] = features[feature]
    return out, kept


@step
def _correct(box: Shape, bias: F64, source: int, label: int, out: F64, row: int) -> None:
    """Take its source's bias out of a box."""
    units = box.units()
    for number in range(len(box)):
        out[row, number] = box[number] - bias[source, label, number] * units[number]


@step
def _member(members: I32, cluster: int, source: int) -> tuple[int, float]:
    """Its row and 1, or any row and 0: multiplying by that is quicker than a branch."""
    row = members[cluster, source]
    return max(row, 0), np.float64(row >= 0)


@step
def _merge(
    shape: Shape, boxes: F64, pull: F64, precision: F64, label: int, found: Clusters, cluster: int
) -> None:
    """Each edge becomes the mean of the members' by how well their sources place that edge."""
    mean, members, count = shape.at(found.boxes, cluster), found.members, 0
    for source in range(members.shape[1]):
        if members[cluster, source] >= 0:
            row, count = members[cluster, source], count + 1
            put(boxes, row, shape.at(boxes, row).written_like(mean))
    if count == 1:
        return
    for edge in range(len(mean)):
        start, moved, total = found.boxes[cluster, edge], 0.0, 0.0
        for source in range(members.shape[1]):
            row, present = _member(members, cluster, source)
            share = present * (pull[row] + TINY) * precision[source, label, edge]
            moved, total = moved + share * (boxes[row, edge] - start), total + share
        found.boxes[cluster, edge] = start + moved / total
    # Members that barely overlap could give edges that cross.
    if not shape.at(found.boxes, cluster).is_valid():
        put(found.boxes, cluster, mean)


@step
def _find_rivals(
    found: Clusters, count: int, pull: F64, heard: float, index: Index, around: F64
) -> None:
    """Of two clusters that overlap, the stronger is the other's RIVAL and has it as FOLLOWER.

    Only the sources that the stronger lacks count in a follower: a duplicate is not agreement.
    """
    boxes, members, strongest = found.boxes[:count], found.members, 0.0
    for cluster in range(count):
        around[cluster, STRENGTH] = found.value[cluster] / heard
        strongest = max(strongest, around[cluster, STRENGTH])
    for cluster in range(count):
        around[cluster, RIVAL] = around[cluster, FOLLOWER] = 0.0
        around[cluster, CONTEXT] = strongest
    tree, done = full_tree(index, boxes, RIVAL_IOU, count), 0
    while done < count:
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
    shape: Shape,
    boxes: F64,
    values: F64,
    trust: F64,
    heard: float,
    found: Clusters,
    cluster: int,
    around: F64,
    features: F64,
) -> float:
    """Write a cluster's features. Returns the weight of its most trusted member."""
    confidence = quality = best = support = backing = apart = 0.0
    fused, fewness = shape.at(found.boxes, cluster), 1 / heard
    for source in range(len(trust)):
        row, present = _member(found.members, cluster, source)
        weight, own = present * trust[source], len(OWN) * source
        graded = weight * values[row, QUALITY]
        features[own + OWN_BOX], features[own + OWN_QUALITY] = weight, graded
        features[own + OWN_SILENCE] = trust[source] - weight
        confidence += weight * values[row, CONFIDENCE]
        quality, best = quality + graded, max(best, graded)
        support, backing = support + weight, max(backing, weight)
        apart += graded * (1 - fused.similarity(shape.at(boxes, row)))
    mean_quality, scatter = log_odds(quality * fewness), 10 * apart / (quality + TINY)
    rival = around[cluster, RIVAL]
    shared = Features(
        constant=1.0,
        mean_confidence=log_odds(confidence * fewness),
        mean_quality=mean_quality,
        best_quality=best,
        support=support * fewness,
        confirmed=min(support - backing, 1.0),
        scatter=scatter,
        fewness=fewness,
        fewness_x_quality=fewness * mean_quality,
        rival=rival,
        rival_squared=rival * rival,
        rival_x_quality=rival * mean_quality,
        follower=around[cluster, FOLLOWER],
        context=around[cluster, CONTEXT],
        quality_squared=mean_quality * mean_quality / 10,
        scatter_root=np.sqrt(max(scatter, 0.0)),
        scatter_x_quality=scatter * mean_quality,
        scatter_x_support=scatter * support * fewness,
    )
    for at in range(len(shared)):
        features[at] = shared[at]
    return backing
