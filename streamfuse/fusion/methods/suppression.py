"""The methods that keep the best box of each object, and at most let its neighbours move it."""

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import CONFIDENCE, QUALITY, Groups
from streamfuse.fusion.method import Method
from streamfuse.fusion.seeds import Seeds
from streamfuse.fusion.spaces import LabelSpace

VOTING_WIDTH = 0.04


class Nms(Method):
    ranked_by, soft = CONFIDENCE, False

    def fuse(self, groups: Groups, weights: F64, space: LabelSpace) -> Clusters:
        seeds = Seeds(groups, weights, self.plan.fit.iou)
        value = (seeds.column(self.ranked_by) * seeds.trust * seeds.own).sum(axis=1)
        kept = seeds.suppressed(seeds.boxes, value, self.plan.fit.iou, self.soft)
        return kept._replace(boxes=self.merged(seeds))

    def merged(self, seeds: Seeds) -> F64:
        return seeds.boxes.copy()


class SoftNms(Nms):
    soft = True


class Nmw(Nms):
    """Non-maximum weighting: members pull by their confidence times their IoU with the best box."""

    def merged(self, seeds: Seeds) -> F64:
        return seeds.merged(seeds.column(CONFIDENCE) * seeds.overlaps)


class Mocae(Nms):
    """Mixture of calibrated experts: Soft-NMS on scores calibrated to box quality, then voting."""

    ranked_by, soft = QUALITY, True

    def merged(self, seeds: Seeds) -> F64:
        closeness = np.exp(-((1 - seeds.overlaps) ** 2) / VOTING_WIDTH)
        return seeds.merged(seeds.column(QUALITY) * closeness)
