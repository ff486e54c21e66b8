"""The fusion methods, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamfuse.arrays import F64
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.dbf import dbf
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.neighbours import neighbours
from streamfuse.fusion.wbf import wbf
from streamfuse.model.format import MethodFit

if TYPE_CHECKING:
    from streamfuse.fusion.plan import LabelSpace, Plan


@dataclass(frozen=True)
class Method:
    cluster: Callable[[Groups, F64, "Plan", "LabelSpace"], Clusters]
    unfitted: MethodFit


def _dbf(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Clusters:
    return dbf(groups, weights, neighbours(groups, plan.fit.iou), plan.fit.nms_iou, space.exponents)


def _wbf(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Clusters:
    return wbf(groups, weights, plan.fit.iou, plan.fusion.confidence == "max")


METHODS = {
    "dbf": Method(_dbf, MethodFit(iou=0.55, nms_iou=0.5)),
    "wbf": Method(_wbf, MethodFit(iou=0.55)),
}
WITHOUT_MODEL = "wbf"
