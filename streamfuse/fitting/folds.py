"""Cross-validation: each run of frames is fused with curves that were fitted on the others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from streamfuse.core.arrays import F64, I32, I64, Bools
from streamfuse.core.batch import Frames, Table
from streamfuse.core.inputs import batch_as_arrived
from streamfuse.core.options import Source
from streamfuse.core.timeline import STILL, timeline_of
from streamfuse.evaluation import Scores
from streamfuse.fitting.outcomes import Marked
from streamfuse.fitting.own_scores import scale_of
from streamfuse.fitting.sources import fit_source
from streamfuse.fitting.truth import Truth
from streamfuse.fuser import Fuser
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import Groups, places
from streamfuse.fusion.ranking import Tracked, rank
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.model.curves import NO_CURVE
from streamfuse.model.format import MethodFit, Model, SourceModel
from streamfuse.offline import epochs_of, tabulate
from streamfuse.shapes.catalog import name_of
from streamfuse.tracking.tuning import LONGEST_UNSEEN

FOLDS = 3
LARGEST_FOLD = 2 / 3

Part = TypeVar("Part")
# From a source's name and confidence model to another model.
Change = Callable[[str, SourceModel], SourceModel]


def spans(frames: Frames) -> list[tuple[int, int]]:
    """Whole streams if there are enough, or else blocks of time: near frames are near copies."""
    cuts = np.arange(1, FOLDS) * len(frames) // FOLDS
    changes = np.flatnonzero(np.diff(frames.stream)) + 1
    if len(changes) + 1 >= FOLDS:
        whole = changes[np.abs(changes - cuts[:, None]).argmin(axis=1)]
        # One stream that dwarfs the others would leave too little to fit on.
        if np.diff([0, *whole, len(frames)]).max() <= LARGEST_FOLD * len(frames):
            cuts = whole
    return list(pairwise(sorted({0, *cuts.tolist(), len(frames)})))


def each_left_out(parts: list[Part]) -> list[list[Part]]:
    """What to learn from for each fold, and last for the model. A lone fold has only itself."""
    return [parts[:at] + parts[at + 1 :] or parts for at in range(len(parts) + 1)]


class Observed(NamedTuple):
    """A method's arguments, then the frame and the label of each row of the groups."""

    groups: Groups
    weights: F64
    space: LabelSpace
    frames: I64
    labels: I32


class Fold:
    """A run of frames, fused under the confidence models of the other runs."""

    def __init__(
        self,
        frames: Frames,
        span: I64,
        tables: Mapping[str, Table],
        models: dict[str, SourceModel],
        options: Mapping[str, Source],
    ) -> None:
        self.span, self._models, self._options = span, models, options
        self.streams = [frames.streams[stream] for stream in frames.stream[span].tolist()]
        self.ids, self.epochs = frames.ids[span], epochs_of(frames)[span]
        # Labelled frames that lie far apart say nothing about tracks.
        near = (np.diff(frames.stream[span]) == 0) & (np.diff(self.ids) <= LONGEST_UNSEEN)
        self.has_video = bool((self.epochs != STILL).any())
        self.is_video = bool((near & (self.epochs[1:] != STILL)).any())
        self.sources = tuple(sorted(models))
        entries, self._batch = batch_as_arrived(
            [tables[name] for name in self.sources], span[0], span[-1] + 1
        )
        self.shape = name_of(self._batch.boxes)
        names = [frames.streams[stream] for stream in frames.stream[entries].tolist()]
        self._entries = names, frames.ids[entries], epochs_of(frames)[entries]
        self.scales = {name: scale_of(options[name], tables[name].scores) for name in models}
        self._observed: dict[tuple[bool, bool], Observed] = {}
        # By frame and source: a factor of its weight.
        self.heard = np.ones((len(span), len(self.sources)))

    def fuser(self, method: str, fit: MethodFit, carry: bool = False) -> Fuser:
        model = Model(
            format=1, method=method, sources=self._models, methods={method: fit}, shape=self.shape
        )
        fuser = Fuser(model, sources=self._options, weights="fixed", carry=carry)
        fuser.findings.muted = True  # Every fold would say the same.
        return fuser

    def only(self, heard: Bools) -> "Fold":
        """The same frames, with each source missing wherever it is not `heard`."""
        rest = copy(self)
        rest.heard = self.heard * heard
        return rest

    def remodelled(self, change: Change) -> "Fold":
        other = copy(self)
        other._models = {name: change(name, model) for name, model in self._models.items()}
        other._observed = {}
        return other

    def observe(self, fuser: Fuser) -> Observed:
        """What a new `fuser` gives its method. Few parameters change that, so it is kept."""
        key = fuser.plan.method_name == "evidence", fuser.plan.fit.unbias
        if key not in self._observed:
            groups, weights, space, *_ = fuser.observe(self._batch, *self._entries, all_names=True)
            group, frame = places(groups)
            rows = self.span[frame], groups.label[group]
            self._observed[key] = Observed(groups, weights, space, *rows)
        seen = self._observed[key]
        space = fuser.spaces.whole(self._batch.lists)
        return seen._replace(weights=seen.weights * self.heard, space=space)

    def cluster(self, fuser: Fuser, seen: Observed) -> tuple[Clusters, Tracked]:
        """Run the stages that a method's fit affects."""
        clusters, streams = fuser.method.fuse(seen.groups, seen.weights, seen.space), fuser.streams
        # A tracker that only gives ids changes nothing that is fitted.
        ids = self.ids if fuser.plan.fit.memory else None
        timeline = timeline_of(streams.slots_of(self.streams), ids, self.epochs)
        # Scores are calibrated last, so until then the tracker goes by the method's own.
        space = replace(seen.space, calibration=np.full_like(seen.space.calibration, NO_CURVE))
        return clusters, fuser.tracker.update(seen.groups, clusters, space, timeline, streams)

    def fuse(self, method: str, fit: MethodFit, carry: bool, ranked: bool) -> Table:
        fuser = self.fuser(method, fit, carry)
        seen = self.observe(fuser)
        fused = rank(seen.groups, *self.cluster(fuser, seen), fuser.method, seen.space)
        best = fused.columns.get("quality", fused.scores)
        return tabulate(self.span, replace(fused, scores=best) if ranked else fused)


class Folds(list[Fold]):
    """`whole` are the confidence models from all frames. A search keeps its results in `scored`."""

    def __init__(self, folds: Iterable[Fold], whole: Mapping[str, SourceModel]) -> None:
        super().__init__(folds)
        self.whole, self.starts = whole, [int(fold.span[0]) for fold in self]
        self.scored: dict[bytes, Scores] = {}

    @classmethod
    def of(
        cls,
        frames: Frames,
        marked: Mapping[str, Marked],
        truth: Truth,
        whole: Mapping[str, SourceModel],
        options: Mapping[str, Source],
    ) -> "Folds":
        """`whole` stands in for a source that has no box outside a fold."""
        tables, folds = {name: source.table for name, source in marked.items()}, []
        for start, stop in spans(frames):
            models, others = {}, truth.outside(start, stop)
            for name, source in marked.items():
                outside = (source.table.frames < start) | (source.table.frames >= stop)
                models[name] = fit_source(source.select(outside), others) or whole[name]
            folds.append(Fold(frames, np.arange(start, stop), tables, models, options))
        return cls(folds, whole)

    def remodelled(self, change: Change) -> "Folds":
        whole = {name: change(name, model) for name, model in self.whole.items()}
        return Folds((fold.remodelled(change) for fold in self), whole)

    def fuse(
        self, method: str, fits: Sequence[MethodFit], *, carry: bool = False, ranked: bool = True
    ) -> Table:
        """With a fit for each fold. The scores are those that rank best, or else the published."""
        pairs = zip(self, fits, strict=True)
        return Table.join([fold.fuse(method, fit, carry, ranked) for fold, fit in pairs])
