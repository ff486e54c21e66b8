"""Chooses the ingredients of `evidence` by how well the other sources foretell each one."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from streamfuse.core.batch import Frames, Table
from streamfuse.core.options import Source
from streamfuse.evaluation import evaluate
from streamfuse.fitting.folds import Fold
from streamfuse.fitting.regression import Examples, fit_scorer
from streamfuse.fitting.scorers import FADING, NEVER, SHRINK, frame_examples
from streamfuse.fusion.methods.evidence import SHARED, Evidence, feature_names
from streamfuse.model.format import Memory, MethodFit, Scorer, SourceModel

# Not chosen: a held-out source's loose boxes favour a lower one than the truth does.
IOU = 0.65
# Gentle ones only: a source that is itself smoothed would favour any amount.
AGILITIES = (3.0, 10.0)
# With one held out, it takes this many to show what support and scatter are worth.
LEAST_SCORING_SOURCES = 4


class HeldOut:
    """`likely` holds each source's boxes that serve as the truth while it is held out."""

    def __init__(
        self,
        frames: Frames,
        tables: Mapping[str, Table],
        likely: Mapping[str, Table],
        models: dict[str, SourceModel],
        options: Mapping[str, Source],
    ) -> None:
        self._whole = whole = Fold(frames, np.arange(len(frames)), tables, models, options)
        self._trials: list[tuple[Fold, Table]] = []
        for source, name in enumerate(whole.sources):
            if len(likely[name]) and options[name].weight and not options[name].shadow:
                heard = np.ones(whole.heard.shape, np.bool_)
                heard[:, source] = heard[likely[name].absent] = False
                self._trials.append((whole.only(heard), likely[name]))

    def choose(self, iou: float | None) -> MethodFit:
        fit = replace(Evidence.unfitted, sharpness=1.0, unbias=True)
        fit = replace(fit, iou=IOU if iou is None else iou)
        if len(self._trials) >= LEAST_SCORING_SOURCES:
            fit = max(fit, replace(fit, scorer=self._scorer(fit)), key=self._ap)
        if self._whole.is_video:
            idle = Memory(agility=1.0, smooth=False, unseen=FADING)
            smoothing = [replace(idle, agility=agility, smooth=True) for agility in AGILITIES]
            fit = max((replace(fit, memory=each) for each in [idle, *smoothing]), key=self._ap)
        return fit

    def _ap(self, fit: MethodFit) -> float:
        return sum(
            evaluate(truth, rest.fuse("evidence", fit, carry=False, ranked=True)).ap
            for rest, truth in self._trials
        )

    def _scorer(self, fit: MethodFit) -> Scorer:
        names = feature_names(self._whole.sources)
        # A frame's context tells mostly which source is held out.
        shrink = np.array([SHRINK if n in SHARED and n != "context" else NEVER for n in names])
        parts = [frame_examples(rest, truth, fit) for rest, truth in self._trials]
        return fit_scorer(Examples.join(parts), names, fit.scorer, shrink)
