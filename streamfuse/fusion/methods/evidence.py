"""`evidence`: corrected boxes, merged by their precision, and scored by all that is known of them.

Every feature takes a source in proportion to its weight, so one that loses its weight fades into
a missing one.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, Bools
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
from streamfuse.fusion.disputes import settle_disputes
from streamfuse.fusion.groups import CONFIDENCE, QUALITY, Groups
from streamfuse.fusion.logistic import MARGIN, coefficients, log_odds, names_of, predict
from streamfuse.fusion.method import Method
from streamfuse.fusion.placing import place, placing_terms
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.jit.kernel import kernel, step
from streamfuse.model.format import Memory, MethodFit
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
    duplicate: float  # see `_find_rivals`
    held_support: float  # the members' share of the weight, times the logarithm of their age
    held_silence: float  # the same of the other sources


SHARED = names_of(Features)
# Then each source has three of its own: its weight if it is a member, that times its box's
# quality, and its weight if it is not.
OWN = ("box", "quality", "silence")
OWN_BOX, OWN_QUALITY, OWN_SILENCE = range(len(SHARED), len(SHARED) + len(OWN))
# Clusters that overlap by more than this may be one object.
RIVAL_IOU = 0.3
# Between these, a source's second box on an object comes to be a duplicate.
DUPLICATE_IOU = 0.55, 0.75
LIGHT = 0.25  # of the greatest weight
# How a cluster stands among the others of its group.
STRENGTH, RIVAL, FOLLOWER, CONTEXT, DUPLICATE = range(STANDINGS := 5)


def feature_names(sources: Iterable[str]) -> list[str]:
    return [*SHARED, *(f"{name} of {source}" for source in sources for name in OWN)]


class Learned(NamedTuple):
    scorers: F64  # the coefficients without a model, and the model's
    placing: F64
    scorer: I64  # by place of the label: which of the `scorers`
    placed: Bools  # likewise


class Evidence(Method):
    unfitted = MethodFit(
        iou=0.6,
        memory=Memory(agility=0.5, smooth=True),
        scorer={
            "mean confidence": (1.0, 0.0),
            "mean quality": (0.0, 1.0),
            # These vanish for a lone box, and for members that coincide.
            "scatter": (-0.5, -0.5),
            "scatter root": (0.5, 0.5),
            "scatter x quality": (-0.07, -0.07),
            "follower": (2.0, 2.0),
            "rival squared": (-2.0, -2.0),
            "duplicate": (-12.0, -12.0),
        },
    )
    sweeps = (("iou", ()),)  # `fit` sweeps it together with the method's ingredients
    graded = learns = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        names, scorers = feature_names(plan.sources), (self.unfitted.scorer, plan.fit.scorer)
        self._learned = tuple(
            Learned(
                np.array([coefficients(scorer, names) for scorer in scorers]),
                placing_terms(plan.fit.placer, plan.sources, len(plan.shape)),
                (plan.served_by("scorer") & (scorers[0] != scorers[1])).astype(np.int64),
                plan.served_by("placer") & bool(plan.fit.placer),
            )
        )
        self._precision = _model_precision(plan)

    def fuse(self, groups: Groups, weights: F64, space: LabelSpace) -> Clusters:
        clusters = self.explain(groups, weights, space, keep_features=False)[0]
        if len(space.names) > 1 and self.plan.fit.one_label:
            settle_disputes(groups, tuple(clusters))
        return clusters

    def explain(
        self, groups: Groups, weights: F64, space: LabelSpace, keep_features: bool = True
    ) -> tuple[Clusters, F64]:
        """The clusters and, if they are kept, the features in each one's row."""
        tables = self._precision, space.places, self._learned
        return _evidence(tuple(groups), weights, self.plan.fit.iou, *tables, keep_features)


def _model_precision(plan: Plan) -> F64:
    """By place of the label, source and edge. It is empty if that is left to each stream."""
    spread = np.zeros((len(plan.labels), len(plan.sources), len(plan.shape)))
    for source, fitted in enumerate(plan.modelled):
        if fitted and fitted.pooled_edges:
            spread[:, source] = [e.spread for e in plan.by_place(fitted.edges, fitted.pooled_edges)]
    if not (spread.any() and plan.fit.sharpness):
        return spread[:0]
    # A source that the model does not know is taken to be as loose as the loosest.
    loosest = spread.max(axis=1, keepdims=True)
    return np.asarray((loosest / np.where(spread > 0, spread, loosest)) ** plan.fit.sharpness)


@kernel
def _evidence(
    given: Any,
    weights: F64,
    above: float,
    modelled: F64,
    places: I64,
    tables: Any,
    keep_features: bool,
) -> tuple[Clusters, F64]:
    groups, learned = Groups(*given), Learned(*tables)  # plain tuples are passed sooner
    shape, rows, size, sources = groups.shape, len(groups.source), groups.largest, weights.shape[1]
    out = new_clusters(shape, rows, sources)
    out = Clusters(out.boxes, out.members, out.value, quality=np.empty(rows))
    features = np.empty(learned.scorers.shape[1])
    kept = np.empty((rows if keep_features else 0, len(features)))
    index, ranker = new_index(shape, size), new_ranker(size)
    copied, pull, around = (
        np.empty((size, len(shape))),
        np.empty(size),
        np.empty((size, STANDINGS)),
    )
    trust, counted, shares = np.empty(sources), np.empty(sources), np.empty(sources)
    stale = np.zeros(sources)
    for frame in range(len(weights)):
        for at in range(sources if len(groups.ages) else 0):
            stale[at] = np.log1p(groups.ages[frame, at])
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            start, stop = groups.starts[group], groups.starts[group + 1]
            heard = relative_weights(groups, group, weights[frame], trust)
            label = places[groups.label[group]]
            precision = modelled[label] if len(modelled) else groups.steadiness[frame]
            source, values = groups.source[start:stop], groups.values[start:stop]
            boxes, found = copied[: stop - start], rows_of(out, start, stop)
            for row in range(stop - start):
                put(boxes, row, shape.at(groups.boxes, start + row))
                pull[row] = trust[source[row]] * values[row, QUALITY]
            count = associate(boxes, source, pull, trust, above, index, ranker, found)
            for cluster in range(count):
                _merge(shape, boxes, pull, precision, found, cluster, shares)
            _find_rivals(found, count, pull, heard, index, around)
            for cluster in range(count):
                heard = _earned_weights(groups.earned[start:stop], found, cluster, trust, counted)
                if len(groups.views):
                    heard = weights_in_view(groups, frame, found, cluster, counted, counted)
                backing = _describe(
                    shape, boxes, values, counted, heard, stale, found, cluster, around, features
                )
                scorer = learned.scorer[label]
                probability, quality = predict(features, learned.scorers[scorer])
                # A learned scorer has made up for the margin of the log-odds. The other undoes it.
                margin = 0.0 if scorer else MARGIN
                found.value[cluster] = backing * _without(margin, probability)
                found.quality[cluster] = backing * _without(margin, quality)
                if learned.placed[label]:
                    place(shape, boxes, counted, learned.placing, found, cluster)
                for feature in range(len(features) if keep_features else 0):
                    kept[start + cluster, feature] = features[feature]
    return out, kept


@step
def _earned_weights(earned: F32, found: Clusters, cluster: int, trust: F64, out: F64) -> float:
    """A source that is no member counts as far as its silence does. Returns the weights' sum."""
    surest, largest, total = len(earned), 0.0, 0.0
    for row in found.members[cluster]:
        surest = row if 0 <= row < surest else surest
    for source in range(len(trust)):
        silent = found.members[cluster, source] < 0
        out[source] = trust[source] * (np.float64(earned[surest, source]) if silent else 1.0)
        largest = max(largest, out[source])
    for source in range(len(trust)):
        # Those that can see it decide, unless they are so light as to be fading out.
        out[source] /= max(largest, LIGHT)
        total += out[source]
    return total


@step
def _without(margin: float, share: float) -> float:
    return min(max(share + margin * (2 * share - 1), 0.0), 1.0)


@step
def _member(members: I32, cluster: int, source: int) -> tuple[int, float]:
    """Its row and 1, or any row and 0: multiplying by that is quicker than a branch."""
    row = members[cluster, source]
    return max(row, 0), np.float64(row >= 0)


@step
def _merge(
    shape: Shape, boxes: F64, pull: F64, precision: F64, found: Clusters, cluster: int, shares: F64
) -> None:
    """Each edge becomes the mean of the members' by how well their sources place that edge.

    A member that lies apart from the rest counts for less. `shares` is scratch space.
    """
    mean, members, count = shape.at(found.boxes, cluster), found.members, 0
    for source in range(members.shape[1]):
        if members[cluster, source] >= 0:
            row, count = members[cluster, source], count + 1
            put(boxes, row, shape.at(boxes, row).written_like(mean))
    if count == 1:
        return
    for source in range(members.shape[1]):
        row, present = _member(members, cluster, source)
        fit = mean.similarity(shape.at(boxes, row)) ** 2
        shares[source] = present * (pull[row] * fit * fit + TINY)
    for edge in range(len(mean)):
        start, moved, total = found.boxes[cluster, edge], 0.0, 0.0
        for source in range(members.shape[1]):
            row, share = max(members[cluster, source], 0), shares[source] * precision[source, edge]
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
    A box that only repeats what its source says in a stronger cluster, as tiles do, is a DUPLICATE.
    """
    boxes, members, strongest = found.boxes[:count], found.members, 0.0
    for cluster in range(count):
        around[cluster, STRENGTH] = found.value[cluster] / heard
        strongest = max(strongest, around[cluster, STRENGTH])
    for cluster in range(count):
        around[cluster, RIVAL] = around[cluster, FOLLOWER] = around[cluster, DUPLICATE] = 0.0
        around[cluster, CONTEXT] = strongest
    tree, done = full_tree(index, boxes, RIVAL_IOU, count), 0
    while done < count:
        done, pairs = overlapping_pairs(index, tree, boxes, boxes, done, True)
        for at in range(pairs):
            a, b = index.found[at], index.asked[at]
            strong = b if around[b, STRENGTH] > around[a, STRENGTH] else a
            weak, overlap = a + b - strong, (index.ious[at] - RIVAL_IOU) / (1 - RIVAL_IOU)
            around[weak, RIVAL] = max(around[weak, RIVAL], overlap)
            following = sources = 0.0
            for source in range(members.shape[1]):
                row, present = _member(members, weak, source)
                following += present * pull[row] * (members[strong, source] < 0)
                sources += present
            if sources == 1 and not following:
                low, high = DUPLICATE_IOU
                repeating = min(max(index.ious[at] - low, 0.0) / (high - low), 1.0) ** 2
                around[weak, DUPLICATE] = max(around[weak, DUPLICATE], repeating)
            around[strong, FOLLOWER] = max(around[strong, FOLLOWER], overlap * following / heard)


@step
def _describe(
    shape: Shape,
    boxes: F64,
    values: F64,
    trust: F64,
    heard: float,
    stale: F64,
    found: Clusters,
    cluster: int,
    around: F64,
    features: F64,
) -> float:
    """Write a cluster's features. Returns the weight of its most trusted member."""
    confidence = quality = best = support = backing = apart = held = unheld = 0.0
    fused, fewness = shape.at(found.boxes, cluster), 1 / heard
    for source in range(len(trust)):
        row, present = _member(found.members, cluster, source)
        weight, own = present * trust[source], len(OWN) * source
        graded = weight * values[row, QUALITY]
        features[own + OWN_BOX], features[own + OWN_QUALITY] = weight, graded
        features[own + OWN_SILENCE] = trust[source] - weight
        held, unheld = (
            held + weight * stale[source],
            unheld + (trust[source] - weight) * stale[source],
        )
        confidence += weight * values[row, CONFIDENCE]
        quality, best = quality + graded, max(best, graded)
        support, backing = support + weight, max(backing, weight)
        apart += graded * (1 - fused.similarity(shape.at(boxes, row)))
    mean_quality, scatter = log_odds(quality * fewness), 10 * apart / (quality + TINY)
    scatter /= shape.looseness()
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
        duplicate=around[cluster, DUPLICATE],
        held_support=held * fewness,
        held_silence=unheld * fewness,
    )
    for at in range(len(shared)):
        features[at] = shared[at]
    return backing
