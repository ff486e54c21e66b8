"""How each source misplaces the edges of its boxes."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.model.format import MOST_BIAS, MOST_GROWTH, EdgeErrors

# A label's errors are shrunk to its source's, which count as this many boxes. A stream with as
# many has half the say of a full one.
PRIOR_BOXES = 30.0
UNKNOWN = EdgeErrors(bias=(0, 0, 0, 0), spread=(0.08, 0.08, 0.08, 0.08))
LEAST_SPREAD = 0.002
# What lies further from the prior than so many standard errors is hardly shrunk.
SURPRISE = 2.0
# The standard error of a median of n errors, in spreads over the root of n.
MEDIAN_ERROR = 1.5
# From four edges to two shifts and two changes of size, which streams dispute separately.
_TURN = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-1, 0, 1, 0], [0, -1, 0, 1]]) / np.sqrt(2)


class Errors(NamedTuple):
    """Of boxes that found an object."""

    edges: F64  # from `edge_errors`
    weights: F64  # 1 for a sure box
    streams: I64

    def select(self, rows: Bools) -> "Errors":
        return Errors(self.edges[rows], self.weights[rows], self.streams[rows])


def edge_errors(boxes: F64, true: F64) -> F64:
    """Shape (n, 4): each edge minus the true one, as a share of the box's own sides."""
    return (boxes - true) / _sides(boxes)


def unbiased(boxes: F64, bias: F64) -> F64:
    return boxes - bias * _sides(boxes)


def _sides(boxes: F64) -> F64:
    return np.tile(boxes[..., 2:] - boxes[..., :2], 2)


def sides_left(bias: F64) -> F64:
    """By edge: the side of a box without its bias, as a share of the side with it."""
    return 1 - _sides(bias)


def fit_edges(errors: Errors, prior: EdgeErrors = UNKNOWN) -> EdgeErrors:
    """Each stream has its own median, which ignores mismatched boxes."""
    streams = np.unique(errors.streams[errors.weights > 0])
    if not len(streams):
        return prior
    parts = [errors.select(errors.streams == stream) for stream in streams]
    boxes = np.array([part.weights.sum() for part in parts])
    say, own = boxes / (boxes + PRIOR_BOXES), boxes.sum() / (boxes.sum() + PRIOR_BOXES)

    def spread_around(centres: F64) -> F64:
        pairs = zip(parts, np.broadcast_to(centres, (len(parts), 4)), strict=True)
        each = [np.average(np.abs(part.edges - centre), 0, part.weights) for part, centre in pairs]
        return np.asarray(np.average(each, 0, say))

    medians = np.array([_median(part) for part in parts])
    scatter = own * spread_around(medians) + (1 - own) * np.array(prior.spread)
    bias = limited(prior.bias + _shrunk(medians - prior.bias, say, scatter, boxes.sum()))
    spread = own * spread_around(bias) / sides_left(bias) + (1 - own) * np.array(prior.spread)
    return as_edges(bias, spread)


def limited(bias: F64) -> F64:
    least, most = np.repeat([[-MOST_BIAS, -MOST_GROWTH], [MOST_GROWTH, MOST_BIAS]], 2, axis=1)
    return np.asarray(bias.clip(least, most))


def as_edges(bias: F64, spread: F64) -> EdgeErrors:
    return EdgeErrors(
        bias=tuple(limited(bias).round(5).tolist()),
        spread=tuple(spread.clip(LEAST_SPREAD, 1).round(5).tolist()),
    )


def _median(errors: Errors) -> F64:
    order = np.argsort(errors.edges, axis=0, kind="stable")
    middle = (np.cumsum(errors.weights[order], axis=0) < errors.weights.sum() / 2).sum(axis=0)
    return np.asarray(errors.edges[order[middle, range(4)], range(4)])


def _shrunk(medians: F64, say: F64, scatter: F64, boxes: float) -> F64:
    """The streams' mean, drawn towards 0 as far as they disagree or their boxes are few."""
    turned, shares = medians @ _TURN.T, say / say.sum()
    mean, concentration = shares @ turned, shares @ shares
    disputed = shares @ (turned - mean) ** 2 * concentration / max(1 - concentration, 1e-9)
    variance = _TURN**2 @ np.maximum(MEDIAN_ERROR * scatter, LEAST_SPREAD) ** 2
    doubt = np.maximum(disputed, variance / boxes)
    expected = np.maximum(variance / PRIOR_BOXES, mean**2 - SURPRISE**2 * doubt)
    return np.asarray(mean * expected / (expected + doubt) @ _TURN)
