"""The columnar value types that users hold: one frame's boxes, from a source or fused."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamfuse.core import adapters
from streamfuse.core.arrays import F32, I32, I64, Bools
from streamfuse.core.details import (
    KINDS,
    Attributes,
    Details,
    Keypoints,
    Mask,
    checked_attributes,
    checked_skeletons,
)
from streamfuse.core.errors import InputError
from streamfuse.core.labels import DEFAULT_LABEL, declare
from streamfuse.core.masks import checked_masks
from streamfuse.core.options import NUMBERS, ShapeName

_FUSED_COLUMNS = ("support", "quality", "carried", "velocities")
_SHAPES = {count: name for name, count in NUMBERS.items()}
_MEANINGS: dict[ShapeName, str] = {
    "box": "four numbers a box: x1, y1, x2, y2",
    "oriented": "five numbers a box: the centre's x and y, width, height, angle",
    "box3d": "seven numbers a box: the centre's x, y and z, length, width, height, yaw",
    "floor": "three numbers a position: x, y, radius",
}
Entry = TypeVar("Entry")


class Detections:
    """The boxes that one source saw in one frame.

    Args:
        boxes: shape (n, 4), as x1, y1, x2, y2 in any unit. Rounded to float32.
        scores: shape (n,), on any scale, higher for surer.
        labels: n names or integer ids. Without them every box is an "object".
        names: every label that the source can report, as a list or a mapping from id to name.
            Integer `labels` are looked up in it. The source's silence about any other label is
            then no evidence against that label.
        shape: with "oriented", a box is x and y of its centre, width, height and an angle in
            radians. With "box3d" it is x, y and z of its centre, length, width, height and yaw.
        attributes: a mapping of plain data for each box, or a mapping from a name to n values.
        masks: for each box None, a bitmap of the whole image, or a COCO `segmentation`.
        keypoints: for each box None, or rows of x, y and perhaps a confidence.
        size: the image's width and height, which only masks that are polygons need.
    """

    __slots__ = ("attributes", "boxes", "keypoints", "labels", "masks", "names", "scores")

    boxes: F32
    scores: F32
    labels: NDArray[Any]
    names: tuple[str, ...]
    attributes: list[Attributes] | None
    masks: list[Mask | None] | None
    keypoints: list[Keypoints | None] | None

    def __init__(
        self,
        boxes: ArrayLike = (),
        scores: ArrayLike = (),
        labels: ArrayLike | None = None,
        names: Sequence[str] | Mapping[int, str] | None = None,
        *,
        shape: ShapeName = "box",
        attributes: Sequence[Mapping[str, Any] | None] | Mapping[str, Any] | None = None,
        masks: Any = None,
        keypoints: Any = None,
        size: tuple[int, int] | None = None,
    ) -> None:
        self.boxes, self.scores = _boxes(boxes, shape), _floats("scores", scores)
        self.names = () if names is None else declare(names).labels
        by_id = names if names is None or isinstance(names, Mapping) else self.names
        self.labels = _labels(labels, by_id, len(self.boxes))
        for what, column in ("scores", self.scores), ("labels", self.labels):
            if column.shape != (len(self.boxes),):
                raise InputError(f"{len(self.boxes)} boxes, but {what} of shape {column.shape}")
        count = len(self.boxes)
        self.attributes = None if attributes is None else _attributes(attributes, count)
        self.masks = None if masks is None else _masks(masks, size, count)
        self.keypoints = None if keypoints is None else _keypoints(keypoints, count)

    @property
    def shape(self) -> ShapeName:
        """What the numbers of `boxes` mean."""
        return _SHAPES[self.boxes.shape[1]]

    @property
    def details(self) -> Details | None:
        if not (self.attributes or self.masks or self.keypoints):
            return None
        # Whoever has since cut down the boxes would get the details of others.
        lists = {n: _by_box(n, its, len(self)) for n in KINDS if (its := getattr(self, n))}
        return Details.of(**lists)

    @staticmethod
    def from_supervision(
        detections: Any, names: adapters.LabelNames | None = None, *, shape: ShapeName = "box"
    ) -> "Detections":
        """From supervision's `Detections` or `KeyPoints`. Without confidence, scores are 1.

        Labels are `data["class_name"]`, or else `class_id`. Oriented boxes are `data["xyxyxyxy"]`.
        """
        return Detections(**adapters.from_supervision(detections, names, shape), shape=shape)

    @staticmethod
    def from_ultralytics(result: Any, *, shape: ShapeName = "box") -> "Detections":
        """One image's `Results`. An oriented box stays so only if that is the `shape`."""
        return Detections(**adapters.from_ultralytics(result, shape), shape=shape)

    def to_supervision(self, names: adapters.LabelNames | None = None) -> Any:
        """A copy as supervision's `Detections`, with the labels in `data["class_name"]`.

        A label's `class_id` is the same in every frame: its id in `names`, or without them the
        label itself if it is an id, and otherwise a checksum of it.
        """
        return adapters.to_supervision(self, names, self._further())

    def to_key_points(self, names: adapters.LabelNames | None = None) -> Any:
        """A copy as supervision's `KeyPoints`, row for row. Absent points are at 0, 0."""
        return adapters.to_key_points(self, names, self._further())

    def _further(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in _FUSED_COLUMNS if hasattr(self, name)}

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
        quality: in 0..1: how well a box is expected to fit an object. Under `evidence` the score
            is made from it, and under any other method it is the score.
        track_ids: each box's object, the same in every frame of its stream; -1 for a doubtful box.
        velocities: shape (n, 2): how far each box's centre moves from one frame number to the next.
        attributes, masks, keypoints: each a list by box, or None if no box has any.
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
        shape: ShapeName | None = None,
        attributes: list[Attributes] | None = None,
        masks: list[Mask | None] | None = None,
        keypoints: list[Keypoints | None] | None = None,
    ) -> None:
        boxes = boxes if shape is None else _boxes(boxes, shape)
        self.attributes, self.masks, self.keypoints = attributes, masks, keypoints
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


def _boxes(given: ArrayLike, shape: ShapeName) -> F32:
    if shape not in NUMBERS:
        raise InputError(f"shape is {shape!r}; choose from {', '.join(NUMBERS)}")
    boxes = _floats("boxes", given)
    if boxes.shape == (0,):
        return boxes.reshape(0, NUMBERS[shape])
    if boxes.ndim != 2 or boxes.shape[1] != NUMBERS[shape]:
        other = _SHAPES.get(boxes.shape[1]) if boxes.ndim == 2 else None
        hint = f', or say shape="{other}" if they are that' if other and other != "floor" else ""
        raise InputError(f"boxes have shape {boxes.shape}; give {_MEANINGS[shape]}{hint}")
    return boxes


def _attributes(given: Any, count: int) -> list[Attributes] | None:
    if isinstance(given, Mapping):
        columns = [
            _by_box(
                f"values of {name!r}",
                each.tolist() if isinstance(each, np.ndarray) and each.ndim else each,
                count,
            )
            for name, each in given.items()
        ]
        rows = (zip(given, values, strict=True) for values in zip(*columns, strict=True))
        given = [{name: value for name, value in row if value is not None} for row in rows]
        if not given:
            return None
    return _unless_blank(checked_attributes(_by_box("attributes", given, count)))


def _masks(given: Any, size: tuple[int, int] | None, count: int) -> list[Mask | None] | None:
    if size is not None and np.shape(size) != (2,):
        raise InputError(f"size is {size!r}; give the image's width and height in pixels")
    width, height = (None, None) if size is None else size
    masks = map(_as_bitmap, _by_box("masks", given, count))
    return _unless_blank(checked_masks(masks, width=width, height=height))


def _as_bitmap(given: Any) -> Any:
    """If it is any library's array. Mask R-CNN's have a channel axis of 1."""
    if not hasattr(given, "__array__"):
        return given
    bitmap = np.asarray(given)
    return bitmap[0] if bitmap.ndim == 3 and len(bitmap) == 1 else bitmap


def _keypoints(given: Any, count: int) -> list[Keypoints | None] | None:
    return _unless_blank(checked_skeletons(_by_box("sets of key points", given, count)))


def _by_box(what: str, given: Any, count: int) -> list[Any]:
    if isinstance(given, str | bytes | Mapping) or not np.iterable(given):
        raise InputError(f"{what} are a {type(given).__name__}; give a list with one for each box")
    if len(entries := list(given)) != count:
        raise InputError(f"{count} boxes, but {len(entries)} {what}")
    return entries


def _unless_blank(entries: list[Entry]) -> list[Entry] | None:
    return entries if any(entries) else None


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
