"""Learns the scorers of `evidence`: that of a single frame, and the tracker's two."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Table, table_of
from streamfuse.fitting.folds import Fold, Folds, Observed, each_left_out
from streamfuse.fitting.outcomes import mark
from streamfuse.fitting.regression import Examples, fit_scorer
from streamfuse.fitting.search import Fits
from streamfuse.fitting.truth import Truth
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.logistic import coefficients
from streamfuse.fusion.methods.evidence import SHARED, Evidence, feature_names
from streamfuse.fusion.ranking import CARRIED_BOX, CARRIED_LABEL
from streamfuse.model.format import MethodFit, Scorer
from streamfuse.tracking.features import SEEN_FEATURES, UNSEEN_FEATURES, Unseen
from streamfuse.tracking.tracker import Tracker

SHRINK = 1.0
# A source's own terms are held closer, so the shared ones also serve a source that is added later.
SHRINK_OWN = 10.0
NEVER = 1e12
UNCHANGED: Scorer = {"probability": (1, 0), "quality": (0, 1)}
FADING: Scorer = {"constant": (-1, -2), "strength": (0.5, 0.5), "gap": (-0.5, -0.5)}
# The chance that a source is left out of a frame, and the weight of such examples.
MISSING, WITH_MISSING = 0.4, 0.6


def learn_frames(folds: Folds, truth: Truth, fits: Fits) -> Iterator[Fits]:
    """First with terms for each source, and then without.

    Which of two boxes on one object is the hit goes by the ranking that `fits` give.
    """
    names, pairs = feature_names(folds[0].sources), zip(folds, fits, strict=False)
    parts = [with_missing(frame_examples, fold, truth, fit) for fold, fit in pairs]
    for own in SHRINK_OWN, NEVER:
        shrink = np.where(np.arange(len(names)) < len(SHARED), SHRINK, own)
        scorers = _learn(parts, names, Evidence.unfitted.scorer, shrink)
        yield [replace(fit, scorer=scorer) for fit, scorer in zip(fits, scorers, strict=True)]


def with_missing(
    examples: Callable[[Fold, Truth, MethodFit], Examples], fold: Fold, truth: Truth, fit: MethodFit
) -> Examples:
    """Seeing each frame again with some sources missing makes the result hold for any subset."""
    draw = np.random.default_rng(fold.span[0]).random(fold.heard.shape)
    kept = (draw > MISSING) | (draw == draw.max(axis=1, keepdims=True))
    whole, partial = (examples(each, truth, fit) for each in (fold, fold.only(kept)))
    return Examples.join([whole, partial._replace(weights=WITH_MISSING * partial.weights)])


def tempered(scorer: Scorer, prior: Scorer, share: float) -> Scorer:
    """Only a `share` of the way from the `prior`: on unlike streams, less is often more."""
    names = list(prior | scorer)
    terms = share * coefficients(scorer, names) + (1 - share) * coefficients(prior, names)
    return dict(zip(names, map(tuple, terms.round(5).tolist()), strict=True))


def learn_tracker(
    folds: Folds, truth: Truth, fits: Fits, shares: Sequence[float]
) -> tuple[Fits, list[Fits]]:
    """The `fits` with a score for carried boxes, and for each share, those that also rescore."""
    memory = fits[-1].memory
    assert memory
    # Every unseen track scores a half, so all of them are examples.
    blank = replace(memory, seen=UNCHANGED, unseen={})
    pairs = zip(folds, fits, strict=False)
    parts = [_videos(fold, truth, replace(fit, memory=blank)) for fold, fit in pairs]

    def learn(which: int, names: Sequence[str], prior: Scorer) -> list[Scorer]:
        return _learn([part[which] for part in parts], names, prior, np.full(len(names), SHRINK))

    prior = memory.seen or UNCHANGED
    seen, unseen = learn(0, SEEN_FEATURES, prior), learn(1, UNSEEN_FEATURES, FADING)

    def remembering(scorers: list[Scorer]) -> Fits:
        each = zip(fits, scorers, unseen, strict=True)
        return [replace(fit, memory=replace(memory, seen=s, unseen=u)) for fit, s, u in each]

    rescoring = ([tempered(scorer, prior, share) for scorer in seen] for share in shares)
    return remembering([memory.seen] * len(fits)), list(map(remembering, rescoring))


def _learn(parts: list[Examples], names: Sequence[str], prior: Scorer, shrink: F64) -> list[Scorer]:
    return [fit_scorer(Examples.join(each), names, prior, shrink) for each in each_left_out(parts)]


class Explained(NamedTuple):
    """A fold's clusters, and for the `rows` that hold one, a table and the scorer's features."""

    seen: Observed
    clusters: Clusters
    rows: I64
    table: Table
    features: F64


def explain(fold: Fold, fit: MethodFit) -> Explained:
    fuser = fold.fuser("evidence", fit)
    assert isinstance(fuser.method, Evidence)
    seen = fold.observe(fuser)
    clusters, features = fuser.method.explain(seen.groups, seen.weights, seen.space)
    rows, table = _found(seen, clusters)
    return Explained(seen, clusters, rows, table, features[rows])


def frame_examples(fold: Fold, truth: Truth, fit: MethodFit) -> Examples:
    *_, table, features = explain(fold, fit)
    return _examples(truth, table, features, np.ones(len(table), np.bool_))


def _videos(fold: Fold, truth: Truth, fit: MethodFit) -> tuple[Examples, Examples]:
    """The examples among the boxes that were seen, and among those that were carried."""
    fuser = fold.fuser("evidence", fit, carry=True)
    assert fit.memory
    fuser.tracker = tracker = Tracker(fuser.plan, fit.memory, keep_features=True)
    observed = fold.observe(fuser)
    clusters, (_, carried, spans, _) = fold.cluster(fuser, observed)
    rows, seen = _found(observed, clusters)
    # A carried box is a hit only on an object that no likely box has found.
    likely = seen.select(seen.scores > 0.1)
    boxes, features = np.hsplit(carried, [CARRIED_BOX, -len(UNSEEN_FEATURES)])[1:]
    named = Unseen(*features.T)
    order = 0.1 / (1 + np.exp(named.gap - named.strength - named.age))
    frames, labels = np.repeat(fold.span, np.diff(spans)[:, 0]), carried[:, CARRIED_LABEL]
    both = Table.join([likely, table_of(frames, boxes, order, labels.astype(np.int32), seen.names)])
    padded = np.vstack([np.zeros((len(likely), len(UNSEEN_FEATURES))), features])
    rescored = np.count_nonzero(tracker.features[rows], axis=1) > 0
    return (
        _examples(truth, seen, tracker.features[rows], rescored),
        _examples(truth, both, padded, np.arange(len(both)) >= len(likely)),
    )


def _found(seen: Observed, clusters: Clusters) -> tuple[I64, Table]:
    rows = np.flatnonzero(clusters.value[: len(seen.frames)] != DISCARDED)
    columns = seen.frames[rows], clusters.boxes[rows], clusters.quality[rows], seen.labels[rows]
    return rows, table_of(*columns, seen.space.names)


def _examples(truth: Truth, table: Table, features: F64, wanted: Bools) -> Examples:
    marked = mark(truth.table, table)
    rows = wanted & marked.counted
    targets = np.column_stack([marked.hits[rows], marked.grades[rows]])
    examples = Examples(features[rows], targets, truth.weights(table)[rows])
    return examples.thinned(np.maximum(targets[:, 0], np.sqrt(table.scores[rows]).clip(0.05)))
