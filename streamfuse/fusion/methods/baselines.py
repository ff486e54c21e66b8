"""The baselines of the DBF paper. Each is another value, in 0..1, for DBF's clusters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.fusion.clusters import TINY
from streamfuse.fusion.groups import CONFIDENCE, RECALL, SCORE
from streamfuse.fusion.methods.dbf import Masses, assign, combine
from streamfuse.fusion.seeds import Seeds
from streamfuse.model.format import Baseline, MethodFit, SourceModel

BINS = 20


class Context(NamedTuple):
    fit: MethodFit
    sources: dict[str, SourceModel | None]
    labels: tuple[str, ...]

    @property
    def learned(self) -> Baseline:
        return self.fit.baseline or Baseline()

    def terms(self, unfitted: float = 0.0) -> F64:
        """By source. One that was not fitted gets this share of the others' mean."""
        usual = unfitted * np.mean(list(self.learned.terms.values()) or [[1.0]], axis=0)
        rows = [self.learned.terms.get(name, usual) for name in self.sources]
        return np.array(rows, np.float64).reshape(len(rows), len(usual))


def sigmoid(odds: F64) -> F64:
    return np.asarray((1 + np.tanh(odds / 2)) / 2)


def scaled(seeds: Seeds, context: Context) -> F64:
    """By seed and source: the member's Platt-scaled score, or 0."""
    result, scores = seeds.column(CONFIDENCE), seeds.column(SCORE)
    for source, name in enumerate(context.sources):
        if name in context.learned.platt:
            slope, offset = context.learned.platt[name]
            result[:, source] = sigmoid(slope * scores[:, source] + offset)
    return np.where(seeds.present, result, 0.0)


def _mean(values: F64, weights: F64) -> F64:
    return np.asarray((values * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), TINY))


def filled(seeds: Seeds, values: F64) -> F64:
    """A source counts as the others' mean to the extent that it is missing or distrusted."""
    return seeds.trust * values + (1 - seeds.trust) * _mean(values, seeds.trust)[:, None]


def platt(seeds: Seeds, context: Context) -> F64:
    return np.asarray((scaled(seeds, context) * seeds.trust).max(axis=1, initial=0))


def weighted_sum(seeds: Seeds, context: Context) -> F64:
    return _mean(scaled(seeds, context), seeds.trust * context.terms(unfitted=1)[:, 0])


def bin_of(scores: F64, low: float, high: float) -> I64:
    return ((scores - low) / max(high - low, TINY) * BINS).clip(0, BINS - 1).astype(np.int64)


def bayes(seeds: Seeds, context: Context) -> F64:
    """A source's terms: its range of scores, then the bins' likelihoods if true, and if false."""
    true, scores = seeds.column(CONFIDENCE), seeds.column(SCORE)
    false = 1 - true
    for source, name in enumerate(context.sources):
        if terms := context.learned.terms.get(name):
            bins = bin_of(scores[:, source], terms[0], terms[1])
            true[:, source], false[:, source] = np.reshape(terms[2:], (2, BINS))[:, bins]
    say = seeds.trust * seeds.present
    return np.asarray((1 + (true**say).prod(axis=1) - (false**say).prod(axis=1)) / 2)


def static_dst(seeds: Seeds, context: Context) -> F64:
    """Each source has the masses of one operating point, for every box that passes it."""
    recall, passes = (
        context.fit.recall,
        seeds.present & (seeds.column(RECALL) <= context.fit.recall),
    )
    mass = Masses(0.0, 0.0, 1.0)
    for source, fitted in enumerate(context.sources.values()):
        fixed = np.zeros((len(context.labels), 3))
        for at, label in enumerate(context.labels):
            precision = 1 - recall
            if fitted:
                curve = fitted.labels.get(label, fitted.pooled)
                precision = float(np.interp(recall, curve.recall[::-1], curve.precision[::-1]))
            fixed[at] = assign.py_func(precision, recall, context.fit.exponent, 1.0)  # type: ignore[attr-defined]
        target, other, _ = fixed[seeds.label].T * seeds.trust[:, source] * passes[:, source]
        mass = combine.py_func(mass, Masses(target, other, 1 - target - other))  # type: ignore[attr-defined]
    return np.zeros(len(passes)) + mass.target + mass.undecided / 2


def _linear(columns: Sequence[F64], terms: F64, offset: F64 | float) -> F64:
    # A matrix product would round differently from one size of batch to another.
    return np.asarray(sum((c * t for c, t in zip(columns, terms, strict=True)), offset))


def lef(seeds: Seeds, context: Context) -> F64:
    """Local expert forest: the mean soft vote of linear experts. Terms go by expert."""
    if not context.learned.shared:
        return weighted_sum(seeds, context)
    columns = list(filled(seeds, scaled(seeds, context)).T[..., None])
    votes = _linear(columns, context.terms(), np.array(context.learned.shared))
    return np.asarray(sigmoid(4 * votes).mean(axis=1))


def d2r_features(seeds: Seeds, context: Context) -> list[F64]:
    """Each source's agreement with the seed, the seed's score, and the frame's other labels."""
    scores = scaled(seeds, context)
    own, related = (scores * seeds.own * seeds.trust).sum(axis=1), np.zeros(len(scores))
    for at, label in enumerate(context.labels):
        if together := context.learned.together.get(label):
            best = np.zeros(len(seeds.groups.frames))
            np.maximum.at(best, seeds.frame[seeds.label == at], own[seeds.label == at])
            chance = np.array([together.get(other, 0.0) for other in context.labels])
            related += best[seeds.frame] * chance[seeds.label]
    return [*filled(seeds, scores * seeds.overlaps).T, own, related]


def d2r(seeds: Seeds, context: Context) -> F64:
    """Detect2Rank, without its saliency feature, which needs pixels."""
    if not context.learned.shared:
        return weighted_sum(seeds, context)
    *shared, offset = context.learned.shared
    terms = np.r_[context.terms().ravel(), shared]
    return sigmoid(_linear(d2r_features(seeds, context), terms, offset))
