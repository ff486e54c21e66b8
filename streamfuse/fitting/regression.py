"""Regressions, shrunk towards given coefficients so that few boxes cannot mislead them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.fusion.logistic import coefficients
from streamfuse.model.format import Scorer

MOST_ROWS = 15_000
STEPS, ROBUST_STEPS = 25, 3
# A larger error than this counts by its size, and not by its square.
HUBER = 0.02


class Examples(NamedTuple):
    features: F64
    targets: F64  # for a scorer, shape (n, 2): whether the box is a hit, and its quality
    weights: F64

    @classmethod
    def join(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def thinned(self, interest: F64) -> "Examples":
        """About MOST_ROWS that stand for all, each kept in proportion to its `interest`."""
        if len(interest) <= MOST_ROWS:
            return self
        chance = np.minimum(interest * MOST_ROWS / interest.sum(), 1)
        kept = np.random.default_rng(0).random(len(chance)) < chance
        return Examples(self.features[kept], self.targets[kept], (self.weights / chance)[kept])


def fit_scorer(examples: Examples, names: Sequence[str], prior: Scorer, shrink: F64) -> Scorer:
    """`shrink` is, for each feature, how strongly it is held to the `prior`."""
    start = coefficients(prior, names)
    heads = [
        regress(
            examples.features, examples.targets[:, head], examples.weights, start[:, head], shrink
        )
        for head in range(2)
    ]
    return dict(zip(names, zip(*np.round(heads, 5).tolist(), strict=True), strict=True))


def regress(features: F64, targets: F64, weights: F64, prior: F64, shrink: F64) -> F64:
    """Newton's method, halving any step that does not lower the loss."""

    def loss(terms: F64) -> float:
        odds = features @ terms
        softplus = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))
        return float(weights @ (softplus - targets * odds) + shrink @ (terms - prior) ** 2 / 2)

    terms, lowest = prior, loss(prior)
    for _ in range(STEPS):
        predicted = (1 + np.tanh(features @ terms / 2)) / 2
        slope = features.T @ (weights * (predicted - targets)) + shrink * (terms - prior)
        scaled = features * np.sqrt(weights * predicted * (1 - predicted))[:, None]
        move = np.linalg.solve(scaled.T @ scaled + np.diag(shrink), slope)
        if move @ slope < 1e-4 * lowest + 1e-9:
            return np.asarray(terms - move)
        while (reached := loss(terms - move)) > lowest:
            move /= 2
        terms, lowest = terms - move, reached
    return terms


def regress_robustly(features: F64, targets: F64, weights: F64, shrink: F64) -> F64:
    """Huber's regression, by reweighted least squares. Terms are shrunk towards 0."""
    terms: F64 = np.zeros(features.shape[1])
    for _ in range(ROBUST_STEPS):
        heeded = weights * HUBER / np.maximum(np.abs(targets - features @ terms), HUBER)
        weighted = features.T * heeded
        terms = np.asarray(
            np.linalg.solve(weighted @ features + np.diag(shrink), weighted @ targets)
        )
    return terms
