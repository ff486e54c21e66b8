"""Learns where `evidence` should put the edges of a fused box: see `fusion/placing.py`."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from streamfuse.fitting.edges import edge_errors
from streamfuse.fitting.folds import Fold, Folds, each_left_out
from streamfuse.fitting.outcomes import mark
from streamfuse.fitting.regression import Examples, regress_robustly
from streamfuse.fitting.scorers import explain, with_missing
from streamfuse.fitting.search import Fits
from streamfuse.fitting.truth import Truth
from streamfuse.fusion.groups import places
from streamfuse.fusion.methods.evidence import OWN, OWN_BOX, OWN_SILENCE
from streamfuse.fusion.placing import EDGE, FEATURES, placing_names
from streamfuse.model.format import MethodFit, Placer

# By feature: each term is held to 0 by this many boxes that were placed without error.
PRIOR_BOXES = 30.0
TYPICAL_EDGE = 0.05


def learn_placers(folds: Folds, truth: Truth, fits: Fits) -> Iterator[Fits]:
    """First with the members' edges alone. Then also by who is a member, which is like a bias."""
    names = placing_names(folds[0].sources)
    parts = [
        with_missing(_examples, fold, truth, fit) for fold, fit in zip(folds, fits, strict=False)
    ]
    is_edge = np.arange(len(names)) % len(FEATURES) == EDGE
    shrink = PRIOR_BOXES * np.where(is_edge, TYPICAL_EDGE**2, 1)

    def learn(examples: Examples, used: list[int]) -> Placer:
        features, targets, weights = examples
        terms = [
            regress_robustly(features[:, used, edge], targets[:, edge], weights, shrink[used])
            for edge in range(targets.shape[1])
        ]
        return dict(
            zip(
                [names[at] for at in used],
                zip(*np.round(terms, 5).tolist(), strict=True),
                strict=True,
            )
        )

    for used in np.flatnonzero(is_edge).tolist(), list(range(len(names))):
        placers = (learn(Examples.join(each), used) for each in each_left_out(parts))
        yield [replace(fit, placer=placer) for fit, placer in zip(fits, placers, strict=True)]


def _examples(fold: Fold, truth: Truth, fit: MethodFit) -> Examples:
    """Each hit's features by edge, and how far each edge should move."""
    seen, clusters, rows, table, scored_by = explain(fold, fit)
    marked = mark(truth.table, table, thresholds=0.5)
    rows, hits, weights = rows[marked.hits], table.select(marked.hits), truth.weights(table)
    first = seen.groups.starts[places(seen.groups)[0][rows]]
    members = seen.groups.boxes[first[:, None] + clusters.members[rows].clip(0)]
    apart = -edge_errors(hits.boxes[:, None], members)
    box, silence = (scored_by[marked.hits, at :: len(OWN), None] for at in (OWN_BOX, OWN_SILENCE))
    features = np.stack(np.broadcast_arrays(box, box * apart, silence), axis=2)
    features = features.reshape(len(rows), len(fold.sources) * len(FEATURES), apart.shape[2])
    sureness = weights[marked.hits] * clusters.value[rows]
    return Examples(features, -marked.errors[marked.hits], sureness).thinned(np.ones(len(rows)))
