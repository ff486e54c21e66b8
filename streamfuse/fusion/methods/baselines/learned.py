"""The baselines with a learned model of their own. Unfitted, they are a weighted sum."""

from collections.abc import Sequence

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.fusion.methods.baselines.base import Context, filled, scaled, sigmoid
from streamfuse.fusion.methods.baselines.classic import WeightedSum
from streamfuse.fusion.seeds import Seeds


class Lef(WeightedSum):
    def score(self, seeds: Seeds, context: Context) -> F64:
        """Local expert forest: the mean soft vote of linear experts. Terms go by expert."""
        if not context.learned.shared:
            return super().score(seeds, context)
        columns = list(filled(seeds, scaled(seeds, context)).T[..., None])
        votes = _linear(columns, context.terms(), np.array(context.learned.shared))
        return np.asarray(sigmoid(4 * votes).mean(axis=1))


class D2r(WeightedSum):
    def score(self, seeds: Seeds, context: Context) -> F64:
        """Detect2Rank, without its saliency feature, which needs pixels."""
        if not context.learned.shared:
            return super().score(seeds, context)
        *shared, offset = context.learned.shared
        terms = np.r_[context.terms().ravel(), shared]
        return sigmoid(_linear(d2r_features(seeds, context), terms, offset))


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


def _linear(columns: Sequence[F64], terms: F64, offset: F64 | float) -> F64:
    # A matrix product would round differently from one size of batch to another.
    return np.asarray(sum((c * t for c, t in zip(columns, terms, strict=True)), offset))
