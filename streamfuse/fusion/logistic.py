"""A logistic model with two outputs: the probability of a true object, and the box's quality."""

from collections.abc import Sequence

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step
from streamfuse.model.format import Scorer

# Keeps the log-odds of 0 and 1 finite.
MARGIN = 1e-4


def coefficients(scorer: Scorer, features: Sequence[str]) -> F64:
    """Shape (features, 2). A feature that the scorer does not name counts for nothing."""
    return np.array([scorer.get(name, (0, 0)) for name in features], np.float64)


@step
def log_odds(share: float) -> float:
    return float(np.log((share + MARGIN) / (1 - share + MARGIN)))


@step
def predict(features: F64, row: int, terms: F64) -> tuple[float, float]:
    probability = quality = 0.0
    for at in range(len(terms)):
        probability += features[row, at] * terms[at, 0]
        quality += features[row, at] * terms[at, 1]
    return 1 / (1 + np.exp(-probability)), 1 / (1 + np.exp(-quality))
