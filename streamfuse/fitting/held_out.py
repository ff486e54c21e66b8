"""Fits `evidence` by how well the other sources foretell each one."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from streamfuse.core.batch import Frames, Table
from streamfuse.core.options import Source
from streamfuse.evaluation import cap_for, evaluate
from streamfuse.fitting.evidence import default_memory
from streamfuse.fitting.folds import Fold
from streamfuse.fitting.regression import Examples, fit_scorer
from streamfuse.fitting.scorers import NEVER, SHRINK, frame_examples
from streamfuse.fitting.truth import Truth
from streamfuse.fusion.methods.evidence import SHARED, Evidence, feature_names
from streamfuse.fusion.plan import eased
from streamfuse.model.format import MethodFit, Scorer, SourceModel

# Not chosen: a held-out source's loose boxes favour a lower one than the truth does.
IOU = 0.65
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
        self._stream = frames.stream
        self._trials: list[tuple[Fold, Table]] = []
        for source, name in enumerate(whole.sources):
            if len(likely[name]) and options[name].weight and not options[name].shadow:
                heard = np.ones(whole.heard.shape, np.bool_)
                heard[:, source] = heard[likely[name].absent] = False
                self._trials.append((whole.only(heard), likely[name]))

    def choose(self, iou: float | None) -> MethodFit:
        # Two sources cannot tell which of them is steadier, but a stream can, from frame to frame.
        sharpness = float(len(self._trials) > 2)
        fit = replace(Evidence.unfitted, sharpness=sharpness, memory=None)
        fit = replace(fit, iou=eased(IOU, self._whole.shape) if iou is None else iou)
        # A video shows the same few objects again and again, and a scorer would learn their quirks.
        if len(self._trials) >= LEAST_SCORING_SOURCES and not self._whole.is_video:
            fit = max(fit, replace(fit, scorer=self._scorer(fit)), key=self._ap)
        return replace(fit, memory=default_memory([self._whole]))

    def _ap(self, fit: MethodFit) -> float:
        return sum(
            evaluate(
                truth,
                rest.fuse("evidence", fit, carry=False, ranked=True),
                max_detections=cap_for(truth),
            ).ap
            for rest, truth in self._trials
        )

    def _scorer(self, fit: MethodFit) -> Scorer:
        names = feature_names(self._whole.sources)
        # A frame's context tells mostly which source is held out.
        shrink = np.array([SHRINK if n in SHARED and n != "context" else NEVER for n in names])
        parts = [
            frame_examples(rest, Truth(truth, self._stream), fit) for rest, truth in self._trials
        ]
        learned = fit_scorer(Examples.join(parts), names, fit.scorer, shrink)
        # Only the quality: a probability must not rise above the scores behind it.
        return {name: (fit.scorer.get(name, (0, 0))[0], q) for name, (_, q) in learned.items()}
