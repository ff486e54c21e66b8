"""How each source misplaces edges, from its differences with the others alone.

Between two independent sources, biases subtract and variances add. Three or more give enough
pairs to solve for each; two get equal shares.
"""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from streamfuse.core.batch import Table
from streamfuse.fitting.edges import PRIOR_BOXES, Errors, as_edges, fit_edges, unknown_edges
from streamfuse.fitting.outcomes import mark
from streamfuse.model.format import EdgeErrors

# Sources that err alike would seem flawless, so none gets less than this share of the largest.
LEAST_VARIANCE = 0.1


def edges_from_pairs(tables: Mapping[str, Table]) -> dict[str, EdgeErrors]:
    names, signs, pairs = list(tables), [], []
    for one, other in combinations(names, 2):
        marked = mark(tables[other], tables[one])
        if (count := np.count_nonzero(marked.hits)) >= PRIOR_BOXES:
            signs.append([(name == one) - (name == other) for name in names])
            pairs.append(
                fit_edges(
                    Errors(marked.errors[marked.hits], np.ones(count), np.zeros(count, np.int64))
                )
            )
    found = {name: unknown_edges(table.boxes.shape[1]) for name, table in tables.items()}
    if not pairs:
        return found
    paired = np.any(signs, axis=0)
    design = np.array(signs, np.float64)[:, paired]
    variance = np.linalg.lstsq(np.abs(design), np.square([pair.spread for pair in pairs]))[0]
    variance = np.maximum(variance, LEAST_VARIANCE * variance.max(axis=0))
    bias = np.linalg.lstsq(design, np.array([pair.bias for pair in pairs]))[0]
    # A bias that all share cannot be seen, so the steadiest sources are taken to have least.
    bias = bias - np.average(bias, 0, 1 / variance)
    spread = np.sqrt(variance)
    for at, its_bias, its_spread in zip(np.flatnonzero(paired), bias, spread, strict=True):
        found[names[at]] = as_edges(its_bias, its_spread)
    return found
