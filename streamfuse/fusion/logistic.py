"""A logistic model with two outputs: the probability of a true object, and the box's quality."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step
from streamfuse.model.format import Scorer

# Keeps the log-odds of 0 and 1 finite.
MARGIN = 1e-4
PROBABILITY, QUALITY = range(2)


def names_of(features: Any) -> tuple[str, ...]:
    """The fields of a NamedTuple class, as the model file spells them."""
    return tuple(name.replace("_", " ") for name in features._fields)


def coefficients(scorer: Scorer, features: Sequence[str]) -> F64:
    """Shape (features, 2). A feature that the scorer does not name counts for nothing."""
    return np.array([scorer.get(name, (0, 0)) for name in features], np.float64)


@step
def log_odds(share: float) -> float:
    return float(np.log((share + MARGIN) / (1 - share + MARGIN)))


@step
def predict(features: F64, terms: F64) -> tuple[float, float]:
    probability = quality = 0.0
    for at in range(len(terms)):
        probability += features[at] * terms[at, PROBABILITY]
        quality += features[at] * terms[at, QUALITY]
    return 1 / (1 + np.exp(-probability)), 1 / (1 + np.exp(-quality))
