"""Moves the boxes of a held word on to the present frame."""

from streamfuse.core.arrays import F64, I64
from streamfuse.core.state import Part, Streams
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.plan import Plan
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.holding.holder import Words


class Forecaster:
    def __init__(self, plan: Plan) -> None:
        self.parts: dict[str, Part] = {}

    def move(
        self,
        groups: Groups,
        weights: F64,
        space: LabelSpace,
        words: Words,
        timeline: I64,
        streams: Streams,
    ) -> Groups:
        return groups._replace(held=words.ages > 0)
