"""The baselines that combine the sources' scores by a fixed rule."""

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.fusion.clusters import TINY
from streamfuse.fusion.groups import CONFIDENCE, RECALL, SCORE
from streamfuse.fusion.methods.baselines.base import Context, Rescoring, scaled, weighted_mean
from streamfuse.fusion.methods.dbf import EXPONENTS, OVERLAPS, Masses, assign, combine
from streamfuse.fusion.seeds import Seeds

BINS = 20
RECALLS = (0.4, 0.5, 0.6, 0.7, 0.8)


class Platt(Rescoring):
    def score(self, seeds: Seeds, context: Context) -> F64:
        return np.asarray((scaled(seeds, context) * seeds.trust).max(axis=1, initial=0))


class WeightedSum(Rescoring):
    def score(self, seeds: Seeds, context: Context) -> F64:
        return weighted_mean(scaled(seeds, context), seeds.trust * context.terms(unfitted=1)[:, 0])


def bin_of(scores: F64, low: float, high: float) -> I64:
    return ((scores - low) / max(high - low, TINY) * BINS).clip(0, BINS - 1).astype(np.int64)


class Bayes(Rescoring):
    def score(self, seeds: Seeds, context: Context) -> F64:
        """A source's terms: its range of scores, then the bins' likelihoods if true and false."""
        true, scores = seeds.column(CONFIDENCE), seeds.column(SCORE)
        false = 1 - true
        for source, name in enumerate(context.sources):
            if terms := context.learned.terms.get(name):
                bins = bin_of(scores[:, source], terms[0], terms[1])
                true[:, source], false[:, source] = np.reshape(terms[2:], (2, BINS))[:, bins]
        say = seeds.trust * seeds.present
        return np.asarray((1 + (true**say).prod(axis=1) - (false**say).prod(axis=1)) / 2)


class StaticDst(Rescoring):
    sweeps = ("recall", RECALLS), *OVERLAPS, ("exponent", EXPONENTS)

    def score(self, seeds: Seeds, context: Context) -> F64:
        """Each source has the masses of one operating point, for every box that passes it."""
        recall = context.fit.recall
        passes = seeds.present & (seeds.column(RECALL) <= recall)
        mass = Masses(0.0, 0.0, 1.0)
        for source, fitted in enumerate(context.sources.values()):
            fixed = np.zeros((len(context.labels), 3))
            for at, label in enumerate(context.labels):
                precision = 1 - recall
                if fitted:
                    curve = fitted.labels.get(label, fitted.pooled)
                    precision = float(np.interp(recall, curve.recall[::-1], curve.precision[::-1]))
                fixed[at] = assign(precision, recall, context.fit.exponent, 1.0)
            target, other, _ = fixed[seeds.label].T * seeds.trust[:, source] * passes[:, source]
            mass = combine(mass, Masses(target, other, 1 - target - other))
        return np.zeros(len(passes)) + mass.target + mass.undecided / 2
