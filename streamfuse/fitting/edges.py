"""How each source misplaces the edges of its boxes, or the numbers of any other shape."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.model.format import MOST_BIAS, MOST_GROWTH, EdgeErrors
from streamfuse.shapes.catalog import shape_of, units, written_like

# A label's errors are shrunk to its source's, which count as this many boxes. A stream with as
# many has half the say of a full one.
PRIOR_BOXES = 30.0
USUAL_SPREAD, LEAST_SPREAD = 0.08, 0.002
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
    """Each number minus the true one, in the box's own units."""
    return np.asarray((boxes - written_like(true, boxes)) / units(boxes))


def unbiased(boxes: F64, bias: F64) -> F64:
    return np.asarray(boxes - bias * units(boxes))


def sides_left(bias: F64) -> F64:
    """By number: its unit in a box without its bias, as a share of the unit with it."""
    example = np.array(shape_of(bias))
    return np.asarray(units(unbiased(example, bias)) / units(example))


def unknown_edges(numbers: int) -> EdgeErrors:
    return EdgeErrors(bias=(0.0,) * numbers, spread=(USUAL_SPREAD,) * numbers)


def fit_edges(errors: Errors, prior: EdgeErrors | None = None) -> EdgeErrors:
    """Each stream has its own median, which ignores mismatched boxes."""
    numbers = errors.edges.shape[1]
    prior = prior or unknown_edges(numbers)
    streams = np.unique(errors.streams[errors.weights > 0])
    if not len(streams):
        return prior
    parts = [errors.select(errors.streams == stream) for stream in streams]
    boxes = np.array([part.weights.sum() for part in parts])
    say, own = boxes / (boxes + PRIOR_BOXES), boxes.sum() / (boxes.sum() + PRIOR_BOXES)

    def spread_around(centres: F64) -> F64:
        pairs = zip(parts, np.broadcast_to(centres, (len(parts), numbers)), strict=True)
        each = [np.average(np.abs(part.edges - centre), 0, part.weights) for part, centre in pairs]
        return np.asarray(np.average(each, 0, say))

    medians = np.array([_median(part) for part in parts])
    scatter = own * spread_around(medians) + (1 - own) * np.array(prior.spread)
    bias = limited(prior.bias + _shrunk(medians - prior.bias, say, scatter, boxes.sum()))
    spread = own * spread_around(bias) / sides_left(bias) + (1 - own) * np.array(prior.spread)
    return as_edges(bias, spread)


def limited(bias: F64) -> F64:
    growth = np.array(shape_of(bias).growth())
    least, most = np.where([growth < 0, growth > 0], MOST_BIAS, MOST_GROWTH)
    return np.asarray(bias.clip(-least, most))


def as_edges(bias: F64, spread: F64) -> EdgeErrors:
    return EdgeErrors(
        bias=tuple(limited(bias).round(5).tolist()),
        spread=tuple(spread.clip(LEAST_SPREAD, 1).round(5).tolist()),
    )


def _median(errors: Errors) -> F64:
    order = np.argsort(errors.edges, axis=0, kind="stable")
    numbers = range(order.shape[1])
    middle = (np.cumsum(errors.weights[order], axis=0) < errors.weights.sum() / 2).sum(axis=0)
    return np.asarray(errors.edges[order[middle, numbers], numbers])


def _shrunk(medians: F64, say: F64, scatter: F64, boxes: float) -> F64:
    """The streams' mean, drawn towards 0 as far as they disagree or their boxes are few."""
    turn = _TURN if len(scatter) == len(_TURN) else np.eye(len(scatter))
    turned, shares = medians @ turn.T, say / say.sum()
    mean, concentration = shares @ turned, shares @ shares
    disputed = shares @ (turned - mean) ** 2 * concentration / max(1 - concentration, 1e-9)
    variance = turn**2 @ np.maximum(MEDIAN_ERROR * scatter, LEAST_SPREAD) ** 2
    doubt = np.maximum(disputed, variance / boxes)
    expected = np.maximum(variance / PRIOR_BOXES, mean**2 - SURPRISE**2 * doubt)
    return np.asarray(mean * expected / (expected + doubt) @ turn)
