"""Curves for boxes about which nothing was learned: they keep their own scores."""

import numpy as np
from msgspec.structs import replace

from streamfuse.core.arrays import F64
from streamfuse.core.options import Source
from streamfuse.fusion.scales import AUTO, PERCENT, SCALES, SCORE_SUMS, UNIT, choose_scale, to_unit
from streamfuse.model.format import Curve, SourceModel

SAMPLE = 1000
# Where a squashed score has its knots, on either side of 0.
_BENDS = np.geomspace(0.1, 1000, 15).round(2)


def scale_of(source: Source, scores: F64) -> int:
    """As given, or else as a stream without a model would come to read these scores."""
    if (scale := SCALES[source.scores]) != AUTO:
        return scale
    sample = scores[:: len(scores) // SAMPLE + 1].astype(np.float32)
    state = np.zeros((1, 1), np.int32), np.zeros((1, 1, SCORE_SUMS), np.float32)
    return choose_scale(sample, np.arange(len(sample)), *state, 0, 0)


def own_curve(scale: int, fitted: Curve | None = None) -> Curve:
    """It keeps the precision and recall of any curve that was `fitted`."""
    ends = {UNIT: [0.0, 1.0], PERCENT: [0.0, 100.0]}.get(scale, [*-_BENDS, 0.0, *_BENDS])
    knots = np.union1d(ends, fitted.scores if fitted else [])
    own = np.array([to_unit(score, scale) for score in knots])
    precision, recall = own, 1 - own
    if fitted:
        precision = np.interp(knots, fitted.scores, fitted.precision)
        recall = np.interp(knots, fitted.scores, fitted.recall)
    return Curve(
        scores=knots.tolist(),
        probability=own.tolist(),
        precision=precision.tolist(),
        recall=recall.tolist(),
        quality=own.tolist(),
    )


def blended(curve: Curve, scale: int, share: float) -> Curve:
    """So much of the way from the own score to the `curve`, but no probability above that score."""
    own = own_curve(scale, curve)
    probability, quality = (
        share * np.interp(own.scores, curve.scores, each) + (1 - share) * np.array(own.quality)
        for each in (curve.probability, curve.quality)
    )
    lower = np.minimum(probability, own.probability)
    return replace(own, probability=lower.tolist(), quality=quality.clip(0, 1).tolist())


def hedged(source: SourceModel, scale: int, share: float) -> SourceModel:
    """Its boxes merge and rank by this share of their own scores. Their probability stays."""

    def ranked(curve: Curve) -> Curve:
        own = own_curve(scale, curve)
        probability, quality = (
            np.interp(own.scores, curve.scores, each) for each in (curve.probability, curve.quality)
        )
        quality = (share * np.array(own.quality) + (1 - share) * quality).clip(0, 1)
        rising = np.maximum.accumulate(probability)
        return replace(own, probability=rising.tolist(), quality=quality.tolist())

    labels = {label: ranked(curve) for label, curve in source.labels.items()}
    return replace(source, pooled=ranked(source.pooled), labels=labels)


def unlearned(source: SourceModel, scale: int) -> SourceModel:
    """Its boxes merge and rank as without a model."""
    return replace(hedged(source, scale, 1.0), pooled_edges=None, edges={})
