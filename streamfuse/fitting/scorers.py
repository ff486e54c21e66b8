"""Learns the scorers of `evidence`: that of a single frame, and the tracker's two."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Table, table_of
from streamfuse.fitting.folds import Fold, Folds, Observed, each_left_out
from streamfuse.fitting.outcomes import mark
from streamfuse.fitting.regression import Examples, fit_scorer
from streamfuse.fitting.search import Fits
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.methods.evidence import SHARED, Evidence, feature_names
from streamfuse.fusion.ranking import CARRIED_BOX, CARRIED_LABEL
from streamfuse.model.format import MethodFit, Scorer
from streamfuse.tracking.features import SEEN_FEATURES, UNSEEN_FEATURES, Unseen
from streamfuse.tracking.tracker import CARRIED_FEATURES, Tracker

SHRINK = 1.0
# A source's own terms are held closer, so the shared ones also serve a source that is added later.
SHRINK_OWN = 10.0
NEVER = 1e12
UNCHANGED: Scorer = {"probability": (1, 0), "quality": (0, 1)}
FADING: Scorer = {"constant": (-1, -2), "strength": (0.5, 0.5), "gap": (-0.5, -0.5)}
# The weight of the examples in which sources were left out.
WITH_MISSING = 0.3


def learn_frames(folds: Folds, truth: Table, fits: Fits, own_terms: bool) -> Fits:
    """Which of two boxes on one object is the hit goes by the ranking that `fits` give."""
    names, rng = feature_names(folds[0].sources), np.random.default_rng(0)
    shrink = np.full(len(names), SHRINK_OWN if own_terms else NEVER)
    shrink[: len(SHARED)] = SHRINK
    parts = []
    for fold, fit in zip(folds, fits, strict=False):
        # Seeing each frame again with some sources missing makes the scorer hold for any subset.
        draw = rng.random(fold.heard.shape)
        kept = (draw > 0.4) | (draw == draw.max(axis=1, keepdims=True))
        whole, partial = (frame_examples(each, truth, fit) for each in (fold, fold.only(kept)))
        parts.append(
            Examples.join([whole, partial._replace(weights=WITH_MISSING * partial.weights)])
        )
    prior = Evidence.unfitted.scorer
    scorers = _learn(parts, names, prior, shrink)
    return [replace(fit, scorer=scorer) for fit, scorer in zip(fits, scorers, strict=True)]


def learn_tracker(folds: Folds, truth: Table, fits: Fits) -> tuple[Fits, Fits]:
    """The `fits` with a score for carried boxes, and those that also rescore the seen ones."""
    memory = fits[-1].memory
    assert memory
    # Every unseen track scores a half, so all of them are examples.
    blank = replace(memory, seen=UNCHANGED, unseen={})
    pairs = zip(folds, fits, strict=False)
    parts = [_videos(fold, truth, replace(fit, memory=blank)) for fold, fit in pairs]

    def learn(which: int, names: Sequence[str], prior: Scorer) -> list[Scorer]:
        return _learn([part[which] for part in parts], names, prior, np.full(len(names), SHRINK))

    scorers = learn(0, SEEN_FEATURES, UNCHANGED), learn(1, UNSEEN_FEATURES, FADING)
    carrying, rescoring = [], []
    for fit, seen, unseen in zip(fits, *scorers, strict=True):
        carrying.append(replace(fit, memory=replace(memory, unseen=unseen)))
        rescoring.append(replace(fit, memory=replace(memory, seen=seen, unseen=unseen)))
    return carrying, rescoring


def _learn(parts: list[Examples], names: Sequence[str], prior: Scorer, shrink: F64) -> list[Scorer]:
    return [fit_scorer(Examples.join(each), names, prior, shrink) for each in each_left_out(parts)]


def frame_examples(fold: Fold, truth: Table, fit: MethodFit) -> Examples:
    fuser = fold.fuser("evidence", fit)
    assert isinstance(fuser.method, Evidence)
    seen = fold.observe(fuser)
    clusters, features = fuser.method.explain(seen.groups, seen.weights, seen.space)
    rows, table = _found(seen, clusters)
    return _examples(truth, table, features[rows], np.ones(len(rows), np.bool_))


def _videos(fold: Fold, truth: Table, fit: MethodFit) -> tuple[Examples, Examples]:
    """The examples among the boxes that were seen, and among those that were carried."""
    fuser = fold.fuser("evidence", fit, carry=True)
    assert fit.memory
    fuser.tracker = tracker = Tracker(fuser.plan, fit.memory, keep_features=True)
    observed = fold.observe(fuser)
    clusters, (carried, spans) = fold.cluster(fuser, observed)
    rows, seen = _found(observed, clusters)
    # A carried box is a hit only on an object that no likely box has found.
    likely = seen.select(seen.scores > 0.1)
    boxes, features = np.hsplit(carried, [CARRIED_BOX, CARRIED_FEATURES])[1:]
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


def _examples(truth: Table, table: Table, features: F64, wanted: Bools) -> Examples:
    marked = mark(truth, table)
    rows = wanted & marked.counted
    targets = np.column_stack([marked.hits[rows], marked.grades[rows]])
    examples = Examples(features[rows], targets, np.ones(len(targets)))
    return examples.thinned(np.maximum(targets[:, 0], np.sqrt(table.scores[rows]).clip(0.05)))
