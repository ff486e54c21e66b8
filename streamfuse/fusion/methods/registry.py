"""The fusion methods, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamfuse.core.arrays import F64
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import PRECISION, Groups
from streamfuse.fusion.methods import baselines, suppression
from streamfuse.fusion.methods.dbf import dbf
from streamfuse.fusion.methods.evidence import evidence
from streamfuse.fusion.methods.wbf import wbf
from streamfuse.fusion.neighbours import neighbours
from streamfuse.fusion.seeds import Seeds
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
    clusters, _ = evidence(groups, weights, plan.fit.iou, space.edges, plan.terms, False)
    return clusters, clusters.quality


def _dbf(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Found:
    near = neighbours(groups, plan.fit.iou)
    return dbf(groups, weights, near, plan.fit.nms_iou, space.exponents), None


def _wbf(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Found:
    return wbf(groups, weights, plan.fit.iou, plan.fusion.confidence == "max"), None


def _suppressing(choose: Callable[[Seeds, float], Clusters]) -> Method:
    def cluster(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Found:
        return choose(Seeds(groups, weights, plan.fit.iou), plan.fit.iou), None

    return Method(cluster, MethodFit(iou=0.5))


def _baseline(score: Callable[[Seeds, baselines.Context], F64]) -> Method:
    def cluster(groups: Groups, weights: F64, plan: "Plan", space: "LabelSpace") -> Found:
        seeds = Seeds(groups, weights, plan.fit.iou)
        sources = dict(zip(plan.sources, plan.modelled, strict=True))
        value = score(seeds, baselines.Context(plan.fit, sources, space.names))
        return seeds.suppressed(
            seeds.merged(seeds.column(PRECISION)), value, plan.fit.nms_iou
        ), None

    return Method(cluster, _DBF)


_DBF = MethodFit(iou=0.55, nms_iou=0.5)
_MEANS = {"mean confidence": (1.0, 0.0), "mean quality": (0.0, 1.0)}
METHODS = {
    "evidence": Method(_evidence, MethodFit(iou=0.6, scorer=_MEANS)),
    "dbf": Method(_dbf, _DBF),
    "wbf": Method(_wbf, MethodFit(iou=0.55)),
    "nms": _suppressing(suppression.nms),
    "soft-nms": _suppressing(suppression.soft_nms),
    "nmw": _suppressing(suppression.nmw),
    "mocae": _suppressing(suppression.mocae),
    "platt": _baseline(baselines.platt),
    "weighted-sum": _baseline(baselines.weighted_sum),
    "bayes": _baseline(baselines.bayes),
    "static-dst": _baseline(baselines.static_dst),
    "lef": _baseline(baselines.lef),
    "d2r": _baseline(baselines.d2r),
}
WITHOUT_MODEL = "wbf"
