"""The columnar value types that users hold: one frame's boxes, from a source or fused."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfuse.core import adapters
from streamfuse.core.arrays import F32, I32, I64, Bools
from streamfuse.core.errors import InputError
from streamfuse.core.labels import DEFAULT_LABEL, declare

_FUSED_COLUMNS = ("support", "quality", "carried", "velocities")


class Detections:
    """The boxes that one source saw in one frame.

    Args:
        boxes: shape (n, 4), as x1, y1, x2, y2 in any unit. Rounded to float32.
        scores: shape (n,), on any scale, higher for surer.
        labels: n names or integer ids. Without them every box is an "object".
        names: every label that the source can report, as a list or a mapping from id to name.
            Integer `labels` are looked up in it. The source's silence about any other label is
            then no evidence against that label.
    """

    __slots__ = ("boxes", "labels", "names", "scores")

    boxes: F32
    scores: F32
    labels: NDArray[Any]
    names: tuple[str, ...]

    def __init__(
        self,
        boxes: ArrayLike = (),
        scores: ArrayLike = (),
        labels: ArrayLike | None = None,
        names: Sequence[str] | Mapping[int, str] | None = None,
    ) -> None:
        self.boxes = _floats("boxes", boxes)
        if self.boxes.shape == (0,):
            self.boxes = self.boxes.reshape(0, 4)
        if self.boxes.ndim != 2 or self.boxes.shape[1] != 4:
            raise InputError(
                f"boxes have shape {self.boxes.shape}; give four numbers a box: x1, y1, x2, y2"
            )
        self.scores = _floats("scores", scores)
        self.names = () if names is None else declare(names).labels
        by_id = names if names is None or isinstance(names, Mapping) else self.names
        self.labels = _labels(labels, by_id, len(self.boxes))
        for what, column in ("scores", self.scores), ("labels", self.labels):
            if column.shape != (len(self.boxes),):
                raise InputError(f"{len(self.boxes)} boxes, but {what} of shape {column.shape}")

    @staticmethod
    def from_supervision(detections: Any, names: adapters.LabelNames | None = None) -> "Detections":
        """Labels are `data["class_name"]`, or else `class_id`. Without confidence, scores are 1."""
        return Detections(*adapters.from_supervision(detections, names))

    @staticmethod
    def from_ultralytics(result: Any) -> "Detections":
        """One image's `Results`. An oriented box becomes the upright box around it."""
        return Detections(*adapters.from_ultralytics(result))

    def to_supervision(self, names: adapters.LabelNames | None = None) -> Any:
        """A copy as supervision's `Detections`, with the labels in `data["class_name"]`.

        A label's `class_id` is the same in every frame: its id in `names`, or without them the
        label itself if it is an id, and otherwise a checksum of it.
        """
        data = {name: getattr(self, name) for name in _FUSED_COLUMNS if hasattr(self, name)}
        return adapters.to_supervision(self, names, data)

    def __len__(self) -> int:
        return len(self.boxes)

    def __repr__(self) -> str:
        columns = f"boxes={self.boxes!r}, scores={self.scores!r}, labels={self.labels!r}"
        return f"{type(self).__name__}({columns})"


class FusedDetections(Detections):
    """One fused frame, best box first.

    Attributes:
        sources: the sources that reported, by name.
        members: shape (n, len(sources)): the index of each source's supporting box, or -1.
        weights: the weight that each of `sources` had.
        dropped: how many input boxes were left out for having no area or no finite value.
        quality: in 0..1: like the score, but also lower for a box that may fit its object badly.
            It ranks best for AP. Only `evidence` tells it from the score.
        track_ids: each box's object, the same in every frame of its stream; -1 for a doubtful box.
        velocities: shape (n, 2): how far each box's centre moves from one frame number to the next.
    """

    __slots__ = ("dropped", "members", "quality", "sources", "track_ids", "velocities", "weights")

    def __init__(
        self,
        boxes: F32,
        scores: F32,
        labels: NDArray[Any],
        *,
        members: I32,
        weights: dict[str, float],
        dropped: int = 0,
        quality: F32 | None = None,
        track_ids: I64 | None = None,
        velocities: F32 | None = None,
    ) -> None:
        self.boxes, self.scores, self.labels, self.names = boxes, scores, labels, ()
        self.sources = tuple(weights)
        self.members, self.weights, self.dropped = members, weights, dropped
        self.quality = scores if quality is None else quality
        self.track_ids = np.full(len(boxes), -1) if track_ids is None else track_ids
        self.velocities = (
            np.zeros((len(boxes), 2), np.float32) if velocities is None else velocities
        )

    @property
    def carried(self) -> Bools:
        """Which boxes no source saw in this frame: they rest on earlier ones."""
        return np.equal(self.support, 0)

    @property
    def support(self) -> I64:
        """How many sources back each box."""
        support: I64 = (self.members >= 0).sum(axis=1)
        return support


def _floats(what: str, values: ArrayLike) -> F32:
    try:
        # A value past float32 becomes infinite, and its box is then dropped and counted.
        with np.errstate(over="ignore"):
            return np.array(values, dtype=np.float32, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} are not a regular array of numbers: {error}") from None


def _labels(
    labels: ArrayLike | None, names: Sequence[str] | Mapping[int, str] | None, count: int
) -> NDArray[Any]:
    if labels is None:
        only = names[0] if isinstance(names, Sequence) and len(names) == 1 else DEFAULT_LABEL
        return np.full(count, only, dtype=object)
    try:
        column = np.array(labels)
    except ValueError as error:
        raise InputError(f"labels are not a regular array: {error}") from None
    if column.dtype.kind in "USO":
        return column.astype(str).astype(object)
    with np.errstate(invalid="ignore"):
        ids = column.astype(np.int64)
    if (ids != column).any():
        raise InputError(f"label {column[ids != column][0]} is neither a name nor a whole number")
    if names is None or ids.ndim != 1:
        return ids
    listed, known = ids.tolist(), names if isinstance(names, Mapping) else range(len(names))
    if unknown := [label for label in listed if label not in known]:
        raise InputError(f"label id {unknown[0]} is not among the {len(names)} names")
    return np.array([str(names[label]) for label in listed], dtype=object)
