"""What the baselines share."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.fusion.clusters import TINY, Clusters
from streamfuse.fusion.groups import CONFIDENCE, PRECISION, SCORE, Groups
from streamfuse.fusion.method import Method
from streamfuse.fusion.methods.dbf import OVERLAPS, Dbf
from streamfuse.fusion.seeds import Seeds
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.model.format import Baseline, MethodFit, SourceModel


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


class Rescoring(Method):
    """Associates, merges and suppresses as DBF does, under another score."""

    unfitted, sweeps = Dbf.unfitted, OVERLAPS

    def fuse(self, groups: Groups, weights: F64, space: LabelSpace) -> Clusters:
        fit, sources = self.plan.fit, dict(zip(self.plan.sources, self.plan.modelled, strict=True))
        seeds = Seeds(groups, weights, fit.iou)
        value = self.score(seeds, Context(fit, sources, space.names))
        return seeds.suppressed(seeds.merged(seeds.column(PRECISION)), value, fit.nms_iou)

    @abstractmethod
    def score(self, seeds: Seeds, context: Context) -> F64:
        """By seed, in 0..1."""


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


def weighted_mean(values: F64, weights: F64) -> F64:
    return np.asarray((values * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), TINY))


def filled(seeds: Seeds, values: F64) -> F64:
    """A source counts as the others' mean to the extent that it is missing or distrusted."""
    return seeds.trust * values + (1 - seeds.trust) * weighted_mean(values, seeds.trust)[:, None]
