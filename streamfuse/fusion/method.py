"""What a fusion method is."""

from abc import ABC, abstractmethod
from typing import ClassVar

from streamfuse.core.arrays import F64
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.model.format import MethodFit

Sweeps = tuple[tuple[str, tuple[float, ...]], ...]
IOUS = (0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8, 0.9)


class Method(ABC):
    """Associates each group's boxes into clusters, merges each cluster, and scores it.

    Attributes:
        unfitted: its parameters where the model has none. Those in force are `plan.fit`.
        sweeps: the fields of `MethodFit` that `fit` tries, in turn, each with its values.
        graded: its clusters have a quality apart from their value.
        learns: its groups have what the stream has learned. A published method's are as sent.
    """

    unfitted: ClassVar[MethodFit] = MethodFit(iou=0.5)
    sweeps: ClassVar[Sweeps] = (("iou", IOUS),)
    graded: ClassVar[bool] = False
    learns: ClassVar[bool] = False

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @abstractmethod
    def fuse(self, groups: Groups, weights: F64, space: LabelSpace) -> Clusters:
        """`weights` go by frame and source. Later stages may change the clusters' arrays."""
