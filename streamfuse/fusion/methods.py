"""The fusion methods, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from streamfuse.arrays import F64
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.dbf import dbf
from streamfuse.fusion.evidence import evidence
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.neighbours import neighbours
from streamfuse.fusion.wbf import wbf
from streamfuse.model.format import MethodFit

if TYPE_CHECKING:
    from streamfuse.fusion.plan import LabelSpace, Plan

# The clusters, and their quality if the method tells it from their value.
Found = tuple[Clusters, F64 | None]


@dataclass(frozen=True)
class Method:
    cluster: Callable[[Groups, F64, "Plan", "LabelSpace"], Found]
    unfitted: MethodFit


def _evidence(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Found:
    scratch = np.empty((1, len(plan.terms)))
    return evidence(groups, weights, plan.fit.iou, space.edges, plan.terms, scratch)


def _dbf(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Found:
    near = neighbours(groups, plan.fit.iou)
    return dbf(groups, weights, near, plan.fit.nms_iou, space.exponents), None


def _wbf(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Found:
    return wbf(groups, weights, plan.fit.iou, plan.fusion.confidence == "max"), None


_MEANS = {"mean confidence": (1.0, 0.0), "mean quality": (0.0, 1.0)}
METHODS = {
    "evidence": Method(_evidence, MethodFit(iou=0.6, scorer=_MEANS)),
    "dbf": Method(_dbf, MethodFit(iou=0.55, nms_iou=0.5)),
    "wbf": Method(_wbf, MethodFit(iou=0.55)),
}
WITHOUT_MODEL = "wbf"
