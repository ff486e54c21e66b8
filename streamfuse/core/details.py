"""What a detector says of a box beyond its place, score and label."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.core.errors import InputError

Attributes = dict[str, Any]
# Each point's x, y and confidence. One that is absent has the confidence 0.
Keypoints = list[tuple[float, float, float]]
# A width and a height.
Extent = tuple[float, float]

# The fields of `Details` that go by box, which are also the names of a table's columns.
KINDS = "attributes", "masks", "keypoints"
# The attribute with a source's own id of an object. A fused box has them all, by source.
TRACK_ID, SOURCE_TRACK_IDS = "track_id", "source_track_ids"
_LARGEST = float(np.finfo(np.float32).max)


class Mask(msgspec.Struct, frozen=True, gc=False):
    """COCO's compressed run lengths. It covers the whole image, at any resolution.

    Attributes:
        size: its height and width.
    """

    size: tuple[int, int]
    counts: str


class Details(msgspec.Struct, omit_defaults=True, gc=False):
    """Of one report. Each list has an entry for every box, and is never changed once it is made.

    Attributes:
        image: the size of its frame's image, if any source stated it.
        extent: what the masks cover, in the boxes' unit, if that may be other than the image.
    """

    attributes: list[Attributes] | None = None
    masks: list[Mask | None] | None = None
    keypoints: list[Keypoints | None] | None = None
    image: tuple[int, int] | None = None
    extent: Extent | None = None

    @classmethod
    def of_rows(cls, columns: Mapping[str, NDArray[Any]], rows: Any) -> "Details | None":
        """Those of some rows of a table or a fused batch, if they have any."""
        lists = {kind: columns[kind][rows].tolist() for kind in KINDS if kind in columns}
        said = {kind: entries for kind, entries in lists.items() if any(entries)}
        return cls(**said) if said else None


def column_of(entries: Sequence[Any]) -> NDArray[np.object_]:
    """An entry a row, where `np.array` would make further axes of lists."""
    return np.fromiter(entries, object, len(entries))


def blank_column(kind: str, rows: int) -> NDArray[np.object_]:
    return column_of([{} if kind == "attributes" else None for _ in range(rows)])


def checked_attributes(given: Any) -> list[Attributes]:
    """A copy of each box's attributes in plain values, as a checkpoint would give them back."""
    try:
        stored = msgspec.msgpack.encode(given, enc_hook=_plain)
        return [each or {} for each in _read_attributes(stored)]
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"attributes must be plain data under names: {error}") from None


_read_attributes = msgspec.msgpack.Decoder(list[Attributes | None]).decode


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist") or isinstance(listed := value.tolist(), type(value)):
        raise TypeError(f"a {type(value).__name__} is not")
    return listed


def checked_keypoints(given: Any) -> Keypoints | None:
    """From rows of x, y and perhaps a confidence. A point at 0, 0 or at NaN is absent."""
    points = _points(given, 2)
    return as_tuples(points) if points.size else None


def checked_skeletons(given: Sequence[Any]) -> list[Keypoints | None]:
    """As `checked_keypoints` for each box, and quicker if all have equally many points."""
    try:
        points = _points(given, 3)
    except InputError:
        return [*map(checked_keypoints, given)]
    if not points.size:
        return [None] * len(given)
    flat, each = as_tuples(points.reshape(-1, 3)), points.shape[1]
    return [flat[at : at + each] for at in range(0, len(flat), each)]


def _points(given: Any, axes: int) -> NDArray[np.float64]:
    try:
        points = np.array(() if given is None else given, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"key points are not a regular array of numbers: {error}") from None
    if not points.size:
        return points
    if points.ndim != axes or points.shape[-1] not in (2, 3):
        raise InputError(f"key points have shape {points.shape}; give x, y and a confidence each")
    if points.shape[-1] == 2:
        points = np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)
    return only_present(points)


def as_tuples(points: NDArray[np.float64]) -> Keypoints:
    """From shape (n, 3)."""
    return [*zip(*points.T.tolist(), strict=True)]


def only_present(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same points, with all three numbers 0 in those that are absent.

    A confidence above 1, such as COCO's visibility of 2, becomes 1.
    """
    x, y, confidence = points[..., 0], points[..., 1], points[..., 2]
    reach = np.maximum(abs(x), abs(y))
    present = (reach > 0) & (confidence > 0) & (np.maximum(reach, confidence) <= _LARGEST)
    return np.where(present[..., None], np.minimum(points, (np.inf, np.inf, 1)), 0.0)
