"""Aligned frames to fused frames. Owns each stream's weights and memory."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, Self

import numpy as np

from streamfuse.consensus.health import Health
from streamfuse.consensus.weigher import Weigher
from streamfuse.core.arrays import F64, I32, I64
from streamfuse.core.batch import Batch, Columns
from streamfuse.core.detections import Detections, FusedDetections
from streamfuse.core.errors import InputError
from streamfuse.core.inputs import SourceDetections, batch_of_frames
from streamfuse.core.options import Fusion, Source
from streamfuse.core.state import Part, Streams, StreamState
from streamfuse.fusion.calibration import Calibrator
from streamfuse.fusion.clusters import Clusters
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.notices import Notices
from streamfuse.fusion.plan import LabelSpace, Plan
from streamfuse.fusion.ranking import NOTHING_CARRIED, Carried, rank
from streamfuse.model.format import Model
from streamfuse.tracking.motion import COLUMNS, LABEL
from streamfuse.tracking.tracker import SEEN_FEATURES, STILL, Timeline, remember

Numbers = Sequence[int] | I64
TRACK_BYTES = 4 * COLUMNS


class Fuser:
    """Fuses frames, and keeps re-weighting the sources of each stream.

    The result does not depend on how frames are batched. Not safe to share between threads.

    Args:
        model: fitted confidence models; see `load`.
        sources: names, or a `Source` for each name. The model's sources are always included, and
            `fuse` adds any other that it meets.
        only_these: leave out the model's other sources.
        on_floor: the boxes are squares around positions on a floor.
        **fusion: the fields of `Fusion`, such as `method` and `weights`.
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        sources: Mapping[str, Source] | Iterable[str] = (),
        only_these: bool = False,
        on_floor: bool = False,
        **fusion: Any,
    ) -> None:
        self.model, self._on_floor = model, on_floor
        self._fusion = Fusion(**fusion)
        given = sources if isinstance(sources, Mapping) else dict.fromkeys(sources, Source())
        self._prepare(
            {**dict.fromkeys(model.sources if model and not only_these else (), Source()), **given}
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """A fuser for a model file that `streamfuse fit` wrote."""
        return cls(Model.load(Path(path)), **options)

    def _prepare(self, sources: Mapping[str, Source]) -> None:
        self.plan = Plan(sources, self.model, self._fusion)
        self.sources = tuple(self.plan.sources)
        self.calibrator = Calibrator(self.plan)
        self.weigher = Weigher(self.plan, self._on_floor)
        parts = (
            self.weigher.parts
            | self.calibrator.parts
            | {
                "last": Part(np.array([STILL, 0], np.int64), ("sources", "model")),
            }
        )
        self.streams = Streams(parts, Part(np.zeros(COLUMNS, np.float32), ("sources", "model")))
        self._notices = Notices(self.plan)

    def fuse(
        self,
        detections: Mapping[str, Detections | None],
        *,
        stream: str = "",
        frame: int | None = None,
    ) -> FusedDetections:
        """Fuse the next frame of a stream.

        A source that is left out, or None, is missing, which is no evidence. One with empty
        `Detections` saw nothing, which is evidence against the others' boxes. A source that is
        new to the fuser starts every stream's weights and memory afresh.

        `frame` is the frame's number in its video. Without it the frame is a still, fused without
        temporal memory. A number that does not rise clears the stream's memory.
        """
        if frame is None and self._fusion.carry:
            raise InputError("`carry` needs video: give each frame's number as `frame`")
        if frame is not None and not (isinstance(frame, int | np.integer) and abs(frame) < 1 << 63):
            raise InputError(f"frame is {frame!r}; it must be a whole number of at most 63 bits")
        for name, given in detections.items():
            if not isinstance(given, Detections | None):
                raise InputError(f"source {name!r} is a {type(given).__name__}, not Detections")
        if not detections.keys() <= self.plan.sources.keys():
            self._prepare({**dict.fromkeys(detections, Source()), **self.plan.sources})
        reports = [detections.get(name) for name in self.sources]
        batch = batch_of_frames([[None if d is None else SourceDetections.of(d) for d in reports]])
        fused, space = self._fuse(batch, [stream], None if frame is None else [frame], None)
        heard = [source for source, given in enumerate(reports) if given is not None]
        weights = fused.by_frame["weights"][0].tolist()
        return FusedDetections(
            fused.boxes,
            fused.scores,
            self.plan.label_array(batch.lists, space)[fused.labels],
            members=fused.columns["members"].take(heard, axis=1),
            weights={self.sources[source]: weights[source] for source in heard},
            dropped=sum(fused.by_frame["dropped"][0].tolist()),
            quality=fused.columns.get("quality"),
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

        Memory advances by the gaps in `ids`, and is cleared when a stream's epoch changes. Frames
        without ids, or of the epoch STILL, have none. With `all_names` the result lists every
        label of the batch's lists, also those that no box has.
        """
        return self._fuse(batch, streams, ids, epochs, all_names)[0]

    def _fuse(
        self,
        batch: Batch,
        streams: Sequence[str],
        ids: Numbers | None,
        epochs: Numbers | None,
        all_names: bool = False,
    ) -> tuple[Batch, LabelSpace]:
        slots = self.streams.slots_of(streams)
        if all_names:
            space = self.plan.space(batch.lists)
        else:
            batch, space = self.plan.narrow(batch, self._tracked_labels(slots))
        groups, dropped = self.group(batch, space, slots)
        weights = self.weigher.weigh(batch, space.lookup, groups, slots, self.streams)
        self._notices.look_at(batch, dropped, self.streams["squashed"], slots)
        return self.fuse_groups(groups, weights, dropped, space, slots, ids, epochs), space

    def _tracked_labels(self, slots: I64) -> Iterator[int]:
        for slot in set(slots.tolist()):
            yield from map(int, set(self.streams.tracks_of(slot)[:, LABEL].tolist()))

    def fuse_groups(
        self,
        groups: Groups,
        weights: F64,
        dropped: I32,
        space: LabelSpace,
        slots: I64,
        ids: Numbers | None,
        epochs: Numbers | None,
    ) -> Batch:
        plan, carried = self.plan, NOTHING_CARRIED
        clusters, quality = plan.method.cluster(groups, weights, plan, space)
        if space.recall and quality is not None:
            scratch = np.empty((1, len(SEEN_FEATURES)))
            carried = self.recall(groups, clusters, quality, space, slots, ids, epochs, scratch)
        ranking = clusters.value if quality is None else quality
        boxes, scores, labels, members, offsets, graded = rank(
            groups, clusters, ranking, carried, plan.curves, space.calibration
        )
        columns: Columns = {"members": members}
        if quality is not None:
            columns["quality"] = graded
        if plan.fusion.carry:
            columns["carried"] = members.max(axis=1, initial=-1) < 0
        by_frame: Columns = {"weights": weights, "dropped": dropped}
        return Batch(boxes, scores, labels, space.names, columns, offsets, by_frame)

    def recall(
        self,
        groups: Groups,
        clusters: Clusters,
        quality: F64,
        space: LabelSpace,
        slots: I64,
        ids: Numbers | None,
        epochs: Numbers | None,
        features: F64,
    ) -> Carried:
        """Pass the frames through their streams' memory, as `remember` says."""
        assert space.recall
        if ids is None:
            ids = epochs = [STILL] * len(slots)
        times = np.array([[0] * len(slots) if epochs is None else epochs, ids], np.int64)
        timeline = Timeline(slots.argsort(kind="stable"), slots, times[0], times[1])
        kept, present = self.streams.tracks, sorted(set(slots.tolist()))
        packed = [kept.get(slot, b"") for slot in present]
        counts = np.array([len(each) // TRACK_BYTES for each in packed], np.int64)
        before = np.frombuffer(bytearray().join(packed), np.float32).reshape(-1, COLUMNS)
        state = self.streams["last"], before, counts
        tracks, carried = remember(
            groups, clusters, quality, space.recall, timeline, *state, features
        )
        after, start = tracks.tobytes(), 0
        for slot, count in zip(present, counts.tolist(), strict=True):
            kept[slot] = after[start : (start := start + count * TRACK_BYTES)]
        return carried

    def group(self, batch: Batch, space: LabelSpace, slots: I64) -> tuple[Groups, I32]:
        """The batch's valid boxes in groups, and how many were dropped, by frame and source."""
        return self.calibrator.calibrate(batch, space.lookup, slots, self.streams)

    def restore(self, stream: str, state: StreamState, changed: Set[str]) -> None:
        """Take up a stream from a fuser whose settings differed in `changed`."""
        self.streams.restore(stream, state, changed)
        self.weigher.reweigh(self.streams, self.streams.slots_of([stream])[0])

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
