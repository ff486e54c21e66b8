"""Curves without truth: from a source's score to what the fused boxes that it joins are worth."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from streamfuse.core.arrays import F64, Bools
from streamfuse.core.batch import Table
from streamfuse.evaluation import match
from streamfuse.fitting.outcomes import mark
from streamfuse.fitting.own_scores import blended, own_curve
from streamfuse.fitting.sources import fit_source
from streamfuse.fitting.truth import Truth
from streamfuse.model.format import Curve, SourceModel
from streamfuse.offline import FusedTable

# A fused box counts as an object by its probability, from the first; outright, from the second.
POSSIBLE, LIKELY = 0.02, 0.3
# A source is alone with a label if others confirm less than the first share of its worth, and yet
# fusion leaves it the second share of its scores. A broken source loses more.
CONFIRMED, KEPT = 0.05, 0.6


def confirmed_source(
    table: Table, fused: FusedTable, likely: Truth, scale: int, share: float
) -> SourceModel:
    """`fused` holds the POSSIBLE boxes, and `likely` those of them that are LIKELY.

    `share` is how far a healthy source's curve may leave its own scores.
    """
    found = match(fused.table, table, 0.5, max_detections=None)
    hits, joined = found.true[0], found.truth[0, found.true[0]]
    worth, confirmed = np.zeros(len(table)), np.zeros(len(table), np.bool_)
    worth[hits], confirmed[hits] = fused.probability[joined], fused.support[joined] > 1
    own = own_curve(scale)
    alone = _alone(table, worth, confirmed, np.interp(table.scores, own.scores, own.probability))
    marked = replace(mark(fused.table, table), hits=worth > LIKELY, counted=~alone[table.labels])
    # A curve's quality is a local mean of whatever grades it is given.
    chance, source = (
        fit_source(replace(marked, grades=grades), likely)
        for grades in (worth, worth * marked.grades)
    )
    if not (chance and source):
        return SourceModel(pooled=own, labels=dict.fromkeys(table.names, own))
    # The others miss objects too. Taking its surest boxes as right makes up for that.
    factor = 1 / max(chance.pooled.quality[-1], LIKELY)
    # Fusion has its own ways to tell a broken source, so its word on one is taken in full.
    share = share if chance.pooled.quality[-1] > LIKELY else 1.0

    def joint(curve: Curve, other: Curve) -> Curve:
        probability, quality = _scaled(other.quality, factor), _scaled(curve.quality, factor)
        return blended(
            structs.replace(curve, probability=probability, quality=quality), scale, share
        )

    labels = {
        label: own if lone else joint(source.labels[label], chance.labels[label])
        for label, lone in zip(table.names, alone.tolist(), strict=True)
    }
    return SourceModel(pooled=joint(source.pooled, chance.pooled), labels=labels)


def _alone(table: Table, worth: F64, confirmed: Bools, scores: F64) -> Bools:
    """By label."""
    sums = (
        np.bincount(table.labels, each, len(table.names))
        for each in (worth, worth * confirmed, scores)
    )
    kept, backed, sent = sums
    return (backed <= CONFIRMED * kept) & (kept >= KEPT * sent)


def _scaled(shares: list[float], factor: float) -> list[float]:
    """Shares that would pass 1 are scaled less, so that the top ones stay apart."""
    result: list[float] = np.round(
        np.array(shares) * factor / max(shares[-1] * factor, 1), 6
    ).tolist()
    return result
