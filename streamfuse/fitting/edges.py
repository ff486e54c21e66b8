"""How each source misplaces the edges of its boxes."""

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.model.format import MOST_BIAS, EdgeErrors

# A label's errors are shrunk to its source's, which count as this many boxes.
PRIOR_BOXES = 30.0
UNKNOWN = EdgeErrors(bias=(0, 0, 0, 0), spread=(0.08, 0.08, 0.08, 0.08))
LEAST_SPREAD = 0.002


def fit_edges(errors: F64, weights: F64, prior: EdgeErrors = UNKNOWN) -> EdgeErrors:
    """From errors of shape (n, 4), as shares of a box's sides. Medians ignore mismatched boxes."""
    if not weights.sum():
        return prior
    order = np.argsort(errors, axis=0, kind="stable")
    middle = (np.cumsum(weights[order], axis=0) < weights.sum() / 2).sum(axis=0)
    median = errors[order[middle, range(4)], range(4)]
    own = weights.sum() / (weights.sum() + PRIOR_BOXES)
    bias = own * median + (1 - own) * np.array(prior.bias)
    spread = own * np.average(np.abs(errors - bias), 0, weights) + (1 - own) * np.array(
        prior.spread
    )
    return EdgeErrors(
        bias=tuple(bias.clip(-MOST_BIAS, MOST_BIAS).round(5).tolist()),
        spread=tuple(spread.clip(LEAST_SPREAD, 1).round(5).tolist()),
    )
