"""The methods that keep the best box of each object, and at most let its neighbours move it."""

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import CONFIDENCE, QUALITY
from streamfuse.fusion.seeds import Seeds

VOTING_WIDTH = 0.04


def _survivors(seeds: Seeds, column: int, above: float, soft: bool, pull: F64 | None) -> Clusters:
    value = (seeds.column(column) * seeds.trust * seeds.own).sum(axis=1)
    kept = seeds.suppressed(seeds.merged(None), value, above, soft)
    return kept._replace(boxes=seeds.merged(pull))


def nms(seeds: Seeds, above: float) -> Clusters:
    return _survivors(seeds, CONFIDENCE, above, False, None)


def soft_nms(seeds: Seeds, above: float) -> Clusters:
    return _survivors(seeds, CONFIDENCE, above, True, None)


def nmw(seeds: Seeds, above: float) -> Clusters:
    """Non-maximum weighting: members pull by their confidence times their IoU with the best box."""
    return _survivors(seeds, CONFIDENCE, above, False, seeds.column(CONFIDENCE) * seeds.overlaps)


def mocae(seeds: Seeds, above: float) -> Clusters:
    """Mixture of calibrated experts: Soft-NMS on scores calibrated to box quality, then voting."""
    votes = seeds.column(QUALITY) * np.exp(-((1 - seeds.overlaps) ** 2) / VOTING_WIDTH)
    return _survivors(seeds, QUALITY, above, True, votes)
