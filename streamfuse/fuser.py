"""Closed frames to fused frames. Owns each stream's weights."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from streamfuse.arrays import I32, I64
from streamfuse.batches import Batch, FusedBatch, Report
from streamfuse.consensus.window import Weigher
from streamfuse.detections import Detections, FusedDetections
from streamfuse.errors import InputError
from streamfuse.fusion.groups import Groups, group
from streamfuse.fusion.plan import LabelSpace, Plan
from streamfuse.fusion.ranking import rank
from streamfuse.model.format import Model
from streamfuse.notices import Notices
from streamfuse.options import Fusion, Source
from streamfuse.streams import Streams


class Fuser:
    """Fuses frames, and keeps re-weighting the sources of each stream.

    The result does not depend on how frames are batched. Not safe to share between threads.

    Args:
        model: fitted confidence models; see `load`.
        sources: names, or a `Source` for each name. The model's sources are always included, and
            `fuse` adds any other that it meets.
        only_these: leave out the model's other sources.
        **fusion: the fields of `Fusion`, such as `method` and `weights`.
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        sources: Mapping[str, Source] | Iterable[str] = (),
        only_these: bool = False,
        **fusion: Any,
    ) -> None:
        self.model = model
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
        self.weigher = Weigher(self.plan)
        self.streams = Streams({**self.weigher.fresh, "squashed": np.zeros(len(sources), np.int32)})
        self._notices = Notices(self.plan)

    def fuse(
        self, detections: Mapping[str, Detections | None], *, stream: str = ""
    ) -> FusedDetections:
        """Fuse the next frame of a stream.

        A source that is left out, or None, is missing, which is no evidence. One with empty
        `Detections` saw nothing, which is evidence against the others' boxes. A source that is
        new to the fuser starts every stream's weights afresh.
        """
        for name, given in detections.items():
            if not isinstance(given, Detections | None):
                raise InputError(f"source {name!r} is a {type(given).__name__}, not Detections")
        if not detections.keys() <= self.plan.sources.keys():
            self._prepare({**dict.fromkeys(detections, Source()), **self.plan.sources})
        frame = [detections.get(name) for name in self.sources]
        batch = Batch.of_reports([[None if d is None else Report.of(d) for d in frame]])
        fused = self.fuse_batch(batch, [stream])
        heard = [source for source, given in enumerate(frame) if given is not None]
        weights = fused.weights[0].tolist()
        return FusedDetections(
            fused.boxes,
            fused.scores,
            self.plan.space(batch.names).array[fused.labels],
            members=fused.members.take(heard, axis=1),
            weights={self.sources[source]: weights[source] for source in heard},
            dropped=sum(fused.dropped[0].tolist()),
        )

    def fuse_batch(self, batch: Batch, streams: Sequence[str]) -> FusedBatch:
        """Fuse frames of any streams, each stream's in order. Sources go as in `self.sources`."""
        plan, space = self.plan, self.plan.space(batch.names)
        slots = self.streams.slots_of(streams)
        groups, dropped = self.group(batch, space, slots)
        weights = self.weigher.weigh(groups, slots, self.streams)
        clusters = plan.method.cluster(groups, weights, plan, space)
        ranked = rank(groups, clusters, plan.curves, space.calibration)
        self._notices.look_at(batch, dropped, self.streams["squashed"], slots)
        return FusedBatch(*ranked, weights, dropped, space.names)

    def group(self, batch: Batch, space: LabelSpace, slots: I64) -> tuple[Groups, I32]:
        """The batch's valid boxes in groups, and how many were dropped, by frame and source."""
        dropped = np.empty((len(slots), len(self.sources)), np.int32)
        if len(batch.lists) != dropped.size:
            raise InputError(f"{len(batch.lists)} reports do not fill frames of {dropped.shape}")
        rows = batch.boxes, batch.scores, batch.labels, batch.offsets, batch.lists
        squashed = self.streams["squashed"]
        return group(*rows, space.lookup, self.plan.curves, slots, squashed, dropped), dropped

    def weights(self, stream: str = "") -> dict[str, float]:
        """The weights that a stream's next frame will get, none above 1."""
        slot = self.streams.slots.get(stream)
        current = 1.0 if slot is None else self.streams["weights"][slot]
        return dict(zip(self.sources, (self.weigher.prior * current).tolist(), strict=True))
