"""Learns the baselines of the DBF paper, each with one set of terms for all labels."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamfuse.core.arrays import F64, Bools
from streamfuse.core.batch import Table, table_of
from streamfuse.fitting.folds import Fold, each_left_out
from streamfuse.fitting.outcomes import mark
from streamfuse.fitting.regression import regress
from streamfuse.fitting.search import Fits, Search
from streamfuse.fusion.groups import SCORE
from streamfuse.fusion.methods.baselines.base import Context, filled, scaled
from streamfuse.fusion.methods.baselines.classic import BINS, bin_of
from streamfuse.fusion.methods.baselines.learned import d2r_features
from streamfuse.fusion.seeds import Seeds
from streamfuse.model.format import Baseline, MethodFit

SPLITS = 4
PAIRS = 20_000


class Part(NamedTuple):
    """A fold's clusters. Each is right or wrong as its seed is among its own source's boxes."""

    fold: Fold
    names: tuple[str, ...]
    seeds: Seeds
    hits: Bools
    counted: Bools
    truth: Table


class Training:
    def __init__(self, parts: list[Part]) -> None:
        self.parts, self.sources = parts, parts[0].fold.sources
        self.hits = self.rows(lambda part: part.hits)
        own = self.rows(lambda part: part.seeds.own)
        scores = self.rows(lambda part: part.seeds.groups.values[: len(part.hits), SCORE])
        self.by_source = {
            name: (scores[rows], self.hits[rows])
            for name, rows in zip(self.sources, own.T, strict=True)
            if rows.any()
        }
        self.learned = Baseline(platt={s: _platt(*each) for s, each in self.by_source.items()})

    def rows(self, of: Callable[[Part], F64 | Bools]) -> F64:
        return np.concatenate([of(part)[part.counted] for part in self.parts])

    def context(self, part: Part) -> Context:
        fit = MethodFit(iou=0, baseline=self.learned)
        return Context(fit, dict.fromkeys(self.sources), part.names)

    def vectors(self) -> F64:
        """Each cluster's Platt-scaled scores, and a constant."""
        scores = self.rows(lambda part: filled(part.seeds, scaled(part.seeds, self.context(part))))
        return np.column_stack([scores, np.ones(len(scores))])

    def keep(self, terms: F64, shared: F64) -> None:
        self.learned.terms = dict(zip(self.sources, terms.round(6).tolist(), strict=True))
        self.learned.shared = shared.round(6).tolist()


def learn_baseline(search: Search) -> Fits:
    def learn(parts: list[Part]) -> Baseline:
        training = Training(parts)
        if training.hits.any() and not training.hits.all():
            LEARNERS[search.method](training)
        return training.learned

    parts = [_part(fold, search) for fold in search.folds]
    pairs = zip(search.best, each_left_out(parts), strict=True)
    return [replace(fit, baseline=learn(others)) for fit, others in pairs]


def _part(fold: Fold, search: Search) -> Part:
    truth, fit = search.truth.table, search.best[-1]
    seen = fold.observe(fold.fuser(search.method, fit))
    seeds = Seeds(seen.groups, seen.weights, fit.iou)
    scores = seen.groups.values[: len(seen.frames), SCORE]
    table = table_of(seen.frames, seeds.boxes, scores, seen.labels, seen.space.names)
    hits, counted = np.zeros((2, len(table)), np.bool_)
    for rows in seeds.own.T:
        marked = mark(truth, table.select(rows))
        hits[rows], counted[rows] = marked.hits, marked.counted
    objects = truth.select(np.isin(truth.frames, fold.span) & ~truth.ignored)
    return Part(fold, table.names, seeds, hits, counted, objects)


def _logistic(features: F64, targets: F64) -> F64:
    free = np.zeros(features.shape[1])
    return regress(features, targets, np.ones(len(targets)), free, free + 0.1)


def _platt(scores: F64, hits: F64) -> tuple[float, float]:
    mean, spread = scores.mean(), scores.std() or 1.0
    standard = np.column_stack([(scores - mean) / spread, np.ones(len(scores))])
    slope, offset = _logistic(standard, hits)
    return float(slope / spread), float(offset - slope * mean / spread)


def _least_squares(vectors: F64, hits: F64) -> F64:
    ridge = np.eye(vectors.shape[1])
    return np.asarray(np.linalg.solve(vectors.T @ vectors + ridge, vectors.T @ (2.0 * hits - 1)))


def _weighted_sum(training: Training) -> None:
    """A linear SVM with the squared hinge: least squares on the boxes within the margin."""
    vectors, hits = training.vectors(), training.hits
    terms = np.zeros(vectors.shape[1])
    for _ in range(10):
        within = (2.0 * hits - 1) * (vectors @ terms) < 1
        terms = _least_squares(vectors[within], hits[within])
    # Only positive weights can be renormalised when a source is missing.
    training.keep(terms[:-1, None].clip(0.01), np.zeros(0))


def _bayes(training: Training) -> None:
    for name, (scores, hits) in training.by_source.items():
        limits = [float(scores.min()), float(scores.max())]
        counts = 1 + np.bincount(bin_of(scores, *limits) + BINS * (hits == 0), minlength=2 * BINS)
        shares = counts / counts.reshape(2, BINS).sum(axis=1).repeat(BINS)
        training.learned.terms[name] = limits + shares.tolist()


def _two_means(points: F64, rng: np.random.Generator) -> list[F64]:
    centres = points[rng.integers(len(points), size=2)]
    for _ in range(5):
        side = (points - centres.mean(axis=0)) @ (centres[0] - centres[-1]) > 0
        halves = [half for half in (points[side], points[~side]) if len(half)]
        centres = np.array([half.mean(axis=0) for half in halves])
    return halves


def _lef(training: Training) -> None:
    """An expert for each pair of a part of the right clusters and a part of the wrong ones."""
    vectors, rng, experts = training.vectors(), np.random.default_rng(0), []
    for _ in range(SPLITS):
        parts = (_two_means(vectors[training.hits == kind], rng) for kind in (True, False))
        for right, wrong in product(*parts):
            hits = np.r_[np.ones(len(right)), np.zeros(len(wrong))]
            experts.append(_least_squares(np.vstack([right, wrong]), hits))
    terms = np.transpose(experts)
    training.keep(terms[:-1], terms[-1])


def _d2r(training: Training) -> None:
    """Ranks by logistic regression on the differences between right and wrong clusters."""
    truth = Table.join([part.truth for part in training.parts])
    seen = np.zeros((truth.frames.max() + 1, len(truth.names)))
    seen[truth.frames, truth.labels] = 1
    both = seen.T @ seen
    given = (both / both.diagonal().clip(1)[:, None] * (1 - np.eye(len(both)))).round(4)
    training.learned.together = {
        label: {other: share for other, share in zip(truth.names, row, strict=True) if share}
        for label, row in zip(truth.names, given.tolist(), strict=True)
    }
    features = training.rows(lambda p: np.transpose(d2r_features(p.seeds, training.context(p))))
    rng = np.random.default_rng(0)
    right, wrong = (rng.choice(features[training.hits == kind], PAIRS) for kind in (True, False))
    terms = _logistic(right - wrong, np.ones(PAIRS))
    training.keep(terms[:-2, None], np.r_[terms[-2:], -right.mean(axis=0) @ terms])


LEARNERS: dict[str, Callable[[Training], None]] = {
    "platt": lambda _: None,
    "weighted-sum": _weighted_sum,
    "bayes": _bayes,
    "lef": _lef,
    "d2r": _d2r,
}
