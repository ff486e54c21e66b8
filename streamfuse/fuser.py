"""Aligned frames to fused frames: hold, calibrate, learn, weigh, forecast, associate, score, track.

A stage that remembers anything of a stream declares it in its `parts`, and finds it in `Streams`.
"""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamfuse.consensus.health import Health
from streamfuse.consensus.weigher import Weigher
from streamfuse.core.arrays import F64, I32, I64
from streamfuse.core.batch import Batch, Columns, Lists
from streamfuse.core.details import KINDS, Details
from streamfuse.core.detections import Detections, FusedDetections
from streamfuse.core.errors import InputError
from streamfuse.core.inputs import (
    SourceDetections,
    batch_of_frames,
    batch_with_late,
    frames_of_batch,
)
from streamfuse.core.labels import label_array
from streamfuse.core.options import NUMBERS, Fusion, ShapeName, Source
from streamfuse.core.state import Streams, StreamState
from streamfuse.core.timeline import SETTLED, SLOT, Numbers, timeline_at, timeline_of
from streamfuse.fusion.calibration import Calibrator
from streamfuse.fusion.gathering import Said
from streamfuse.fusion.groups import Groups, frames_of, groups_in
from streamfuse.fusion.headings import vote_on_headings
from streamfuse.fusion.notices import Notices
from streamfuse.fusion.plan import Plan, method_class
from streamfuse.fusion.ranking import rank
from streamfuse.fusion.spaces import LabelSpace, LabelSpaces
from streamfuse.holding.forecaster import Forecaster
from streamfuse.holding.holder import Holder
from streamfuse.jit.interpreting import FEW_BOXES, briefly
from streamfuse.learning.findings import Findings
from streamfuse.learning.learner import Learner
from streamfuse.learning.profiles import Profiles
from streamfuse.learning.spellings import relabelled, respelt
from streamfuse.model.format import Model
from streamfuse.shapes.catalog import as_shape, name_of
from streamfuse.shapes.units import checked_size, in_one_unit
from streamfuse.tracking.tracker import Tracker


class Observed(NamedTuple):
    """What the stages before the method make of a batch. All goes by the frames to be fused."""

    groups: Groups
    weights: F64  # for the method: those of held words have faded
    space: LabelSpace
    timeline: I64
    by_frame: Columns  # the output's
    spellings: I32 | None  # as in `Learned`
    lists: Lists  # those of the space, before it was narrowed
    judged: Groups  # as the weights saw them, with any frames that were only learned from
    said: Said | None  # None unless some source sent details


class Fuser:
    """Fuses frames, and keeps re-weighting the sources of each stream.

    The result does not depend on how frames are batched. Not safe to share between threads.

    Args:
        model: fitted confidence models; see `load`.
        sources: names, or a `Source` for each name. The model's sources are always included, and
            `fuse` adds any other that it meets.
        only_these: leave out the model's other sources.
        **fusion: the fields of `Fusion`, such as `method` and `weights`. With neither a `shape`
            nor a model, the shape is that of the first boxes that it gets.
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        sources: Mapping[str, Source] | Iterable[str] = (),
        only_these: bool = False,
        **fusion: Any,
    ) -> None:
        self.model, self._fusion = model, Fusion(**fusion)
        self._shapeless = model is None and self._fusion.shape is None
        given = sources if isinstance(sources, Mapping) else dict.fromkeys(sources, Source())
        self._prepare(
            {**dict.fromkeys(model.sources if model and not only_these else (), Source()), **given}
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """A fuser for a model file that `streamfuse fit` wrote."""
        return cls(Model.load(Path(path)), **options)

    def _prepare(self, sources: Mapping[str, Source]) -> None:
        self.plan = plan = Plan(sources, self.model, self._fusion)
        self.sources, self._notices = tuple(plan.sources), Notices(plan)
        self.calibrator = Calibrator(plan)
        self.learner, self.findings = Learner(plan), Findings(self.sources)
        self.weigher = Weigher(plan)
        self.method = method_class(plan.method_name)(plan)
        self.holder, self.forecaster = Holder(), Forecaster()
        self.tracker = Tracker(plan, plan.fit.memory if self.method.graded else None)
        early = self.holder, self.calibrator, self.learner, self.weigher, self.forecaster
        parts = (stage.parts.items() for stage in (*early, self.tracker))
        self.streams = Streams(dict(chain(*parts)))
        self.spaces = LabelSpaces(plan, plan.model_labels if plan.carries else ())

    def _prepare_again(self, names: Iterable[str], changed: str) -> None:
        states = {stream: self.streams.snapshot(stream) for stream in self.streams.slots}
        self._prepare({**dict.fromkeys(names, Source()), **self.plan.sources})
        for stream, state in states.items():
            self.restore(stream, state, {changed})

    def shape_for(self, given: Iterable[NDArray[Any]]) -> ShapeName:
        """The shape as which these sources' boxes are fused, if they come next."""
        names = (name_of(boxes) for boxes in given if len(boxes)) if self._shapeless else ()
        return max(names, key=NUMBERS.__getitem__, default=self.plan.shape_name)

    def _take_shape(self, batch: Batch) -> None:
        if (name := name_of(batch.boxes)) != self.plan.shape_name:
            self._fusion = replace(self._fusion, shape=name)
            self._prepare_again((), "shape")
        self._shapeless = not len(batch)

    def _run(self, seen: Observed, all_names: bool = False) -> Batch:
        groups, weights, space = seen.groups, seen.weights, seen.space
        clusters = self.method.fuse(groups, weights, space)  # associate, merge and score
        vote_on_headings(groups, weights, clusters)
        tracked = self.tracker.update(groups, clusters, space, seen.timeline, self.streams)
        fused = rank(groups, clusters, tracked, self.method, space, seen.said)
        if seen.spellings is not None and not all_names:
            fused = respelt(fused, groups, seen.spellings)
        if tracked.relabelled:
            fused = relabelled(fused, space, seen.timeline[SLOT], self.streams, all_names)
        fused.by_frame = seen.by_frame
        return fused

    def observe(
        self,
        batch: Batch,
        names: Sequence[str],
        ids: Numbers | None = None,
        epochs: Numbers | None = None,
        *,
        all_names: bool = False,
    ) -> Observed:
        """The stages before the method. The arguments are those of `fuse_batch`."""
        if self._shapeless:
            self._take_shape(batch)
        streams = self.streams
        timeline = timeline_of(streams.slots_of(names), ids, epochs)
        batch, words = self.holder.hold(batch, timeline, streams)
        if words:
            timeline, names = timeline_at(timeline, words.origin), [names[i] for i in words.origin]
            timeline[SETTLED] = words.settled
        slots, lists = timeline[SLOT], batch.lists
        if all_names:
            space = self.spaces.whole(lists)
        else:
            batch, space = self.spaces.narrow(batch, self.tracker.labels(slots, streams))

        sent, dropped = self.calibrator.calibrate(batch, space.lookup, slots, streams)
        learned = self.learner.learn(batch, space, sent, timeline, streams)
        # The published methods and rules take the boxes as they were sent.
        judged = learned.groups if self._fusion.weights == "consensus" else sent
        weights = self.weigher.weigh(batch, space.lookup, judged, timeline, streams)
        groups, spellings = learned.groups if self.method.learns else sent, learned.spellings

        self._notices.look_at(batch, dropped, streams["squashed"], slots)
        for name in dict.fromkeys(names[frame] for frame in learned.notable):
            self.findings.tell(Profiles(self.sources, streams, streams.slots_of([name])), name)
        by_frame: Columns = {"weights": weights, "dropped": dropped}
        details, unmoved = batch.by_frame.get("details"), groups.boxes
        if words:
            at = words.frames
            if spellings is not None:
                spellings = spellings[groups_in(groups, at)]
            groups, timeline = frames_of(groups, at), timeline_at(timeline, at)
            by_frame = {"weights": weights[at], "dropped": dropped[at] * words.new}
            weights = weights[at]
            if details is not None:
                details, unmoved = details[at], groups.boxes.copy()
            groups = self.forecaster.move(groups, weights, space, words, timeline, streams)
        said = None if details is None else Said(details, weights, unmoved)
        return Observed(groups, weights, space, timeline, by_frame, spellings, lists, judged, said)

    def fuse(
        self,
        detections: Mapping[str, Detections | None],
        *,
        stream: str = "",
        frame: int | None = None,
        late: Mapping[str, int] | None = None,
        size: tuple[int, int] | None = None,
    ) -> FusedDetections:
        """Fuse the next frame of a stream.

        A source that is left out, or None, is missing, which is no evidence. One with empty
        `Detections` saw nothing, which is evidence against the others' boxes. A source that is
        new to the fuser starts every stream's weights afresh.

        `frame` is the frame's number in its video. Without it the frame is a still, which is not
        tracked. A number that does not rise clears the stream's tracks.

        On video, a source that skips frames has its last detections held until its next. `late`
        names the sources whose detections are of an earlier frame, with that frame's number.

        `size` is the image's width and height. With it, boxes in fractions of the image become
        pixels. It is needed if some sources send fractions and others pixels. Fused masks have
        this size, and without it that of the frame's largest.
        """
        if frame is None and self._fusion.carry:
            raise InputError("`carry` needs video: give each frame's number as `frame`")
        if late and not isinstance(late, Mapping):
            raise InputError(f"late is {late!r}; give each late source's name and its frame number")
        for number in () if frame is None else (frame, *late.values()) if late else (frame,):
            if not (isinstance(number, (int, np.integer)) and abs(number) < 1 << 63):
                raise InputError(
                    f"frame is {number!r}; it must be a whole number of at most 63 bits"
                )
        for name, given in detections.items():
            if given is not None and not isinstance(given, Detections):
                raise InputError(f"source {name!r} is a {type(given).__name__}, not Detections")
        shape = self.plan.shape_name
        if self._shapeless:
            shape = self.shape_for(given.boxes for given in detections.values() if given)
        packed = {
            name: _report(name, given, shape, size)
            for name, given in in_one_unit(detections, size).items()
            if given is not None
        }
        if not detections.keys() <= self.plan.sources.keys():
            self._prepare_again(detections, "sources")
        reports = [*map(packed.get, self.sources)]
        ids = None if frame is None else [frame]
        if late:
            by_name = dict(zip(self.sources, reports, strict=True))
            batch, ids = batch_with_late(by_name, frame, late, NUMBERS[shape])
            reports = frames_of_batch(batch)[-1]
        else:
            batch = batch_of_frames([reports], NUMBERS[shape])
        with briefly(len(batch) <= FEW_BOXES):
            seen = self.observe(batch, [stream] * len(ids or [0]), ids)
            fused = self._run(seen)
        heard = [source for source, given in enumerate(reports) if given is not None]
        members, weights = fused.columns["members"], fused.by_frame["weights"][0].tolist()
        names = self.spaces.label_array(seen.lists, seen.space)
        if len(names) < len(fused.names):  # Some come from earlier frames.
            numeric = names.dtype != object
            names = label_array(fused.names) if numeric else np.array(fused.names, object)
        details = Details.of_rows(fused.columns, ...) if seen.said else None
        return FusedDetections(
            fused.boxes,
            fused.scores,
            names[fused.labels],
            members=members if len(heard) == len(reports) else members.take(heard, axis=1),
            weights={self.sources[source]: weights[source] for source in heard},
            dropped=sum(fused.by_frame["dropped"][0].tolist()),
            quality=fused.columns.get("quality"),
            track_ids=fused.columns["track_ids"],
            velocities=fused.columns["velocities"],
            **({kind: getattr(details, kind) for kind in KINDS} if details else {}),
        )

    def fuse_batch(
        self,
        batch: Batch,
        streams: Sequence[str],
        ids: Numbers | None = None,
        epochs: Numbers | None = None,
        *,
        all_names: bool = False,
    ) -> Batch:
        """Fuse frames of any streams, each stream's in order. Sources go as in `self.sources`.

        Tracks advance by the gaps in `ids`, and are cleared when a stream's epoch changes. Frames
        without ids, or of the epoch STILL, have none. With `all_names` the result lists every
        label of the batch's lists, also those that no box has. An entry that the batch marks as
        `late` has the id of the frame that its reports are on, and no boxes in the result.
        """
        fused = self._run(self.observe(batch, streams, ids, epochs, all_names=all_names), all_names)
        late = batch.by_frame.get("late")
        return fused if late is None else fused.spaced_out(late)

    def restore(self, stream: str, state: StreamState, changed: Set[str]) -> None:
        """Take up a stream from a fuser whose settings differed in `changed`."""
        # What a stream knows of its sources is of no use for another shape.
        stale = changed | {"sources"} if "shape" in changed else changed
        self.streams.restore(stream, state, stale)
        [slot] = self.streams.slots_of([stream])
        self.weigher.reweigh(self.streams, slot)
        self.tracker.take_up(self.streams, slot, "model" in changed)

    def next_track_id(self, stream: str) -> int:
        slot = self.streams.slots.get(stream)
        return 1 if slot is None else self.tracker.next_id(self.streams, slot)

    def renumber(self, stream: str, ids: Mapping[int, int], next_id: int) -> None:
        """Give tracks the `ids` that another fuser published, and give out none below `next_id`.

        A track that gets -1 takes a new id when it is next seen.
        """
        self.tracker.renumber(self.streams, self.streams.slots_of([stream])[0], ids, next_id)

    def weights(self, stream: str = "") -> dict[str, float]:
        """The weights that a stream's next frame will get, none above 1."""
        slot = self.streams.slots.get(stream)
        fresh = self.weigher.parts["weights"].fresh
        current = fresh if slot is None else self.streams["weights"][slot]
        return dict(zip(self.sources, current.tolist(), strict=True))

    def health(self, streams: Iterable[str] | None = None) -> Health:
        """Agreement, alarms and drift: of every stream so far, or of such among `streams`."""
        known = self.streams.slots
        names = list(known) if streams is None else [name for name in streams if name in known]
        return self.weigher.health(self.streams, names)


def converted(source: str, boxes: NDArray[Any], shape: ShapeName) -> NDArray[Any]:
    """A source's boxes in the shape that is fused."""
    given = name_of(boxes)
    # Boxes in an image and boxes in space share no coordinates.
    if given != shape and len(boxes) and {given, shape} != {"box", "oriented"}:
        raise InputError(f"source {source!r} has the shape {given!r}, but {shape!r} is being fused")
    return as_shape(boxes, shape)


def _report(
    source: str, given: Detections, shape: ShapeName, size: tuple[int, int] | None
) -> SourceDetections:
    report = SourceDetections.of(given)
    if given.boxes.shape[1] != NUMBERS[shape]:
        report.boxes = converted(source, given.boxes, shape).astype(np.float32).tobytes()
    if given.masks and size is not None:
        report.width, report.height = map(ceil, checked_size(size))
    return report
