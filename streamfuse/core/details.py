"""What a detector says of a box beyond its place, score and label."""

import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, pairwise, starmap
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64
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
_POINT = struct.Struct("3d")


class Mask(msgspec.Struct, frozen=True, gc=False):
    """COCO's compressed run lengths. It covers the whole image, at any resolution.

    Attributes:
        size: its height and width.
    """

    size: tuple[int, int]
    counts: str


class Skeletons(msgspec.Struct, frozen=True, gc=False):
    """The key points of some boxes, without an object for each point.

    Attributes:
        lengths: how many each box has.
        data: all their numbers, as float64.
    """

    lengths: list[int]
    data: bytes

    @classmethod
    def of_points(cls, lengths: list[int], points: F64) -> "Skeletons":
        """From shape (points, 3), as they were sent."""
        return cls(lengths, only_present(points).tobytes())

    @classmethod
    def of_arrays(cls, arrays: Sequence[F64 | None]) -> "Skeletons":
        """From what `point_rows` gives for each box."""
        points = np.concatenate([np.zeros((0, 3)), *(each for each in arrays if each is not None)])
        return cls.of_points([0 if each is None else len(each) for each in arrays], points)

    @classmethod
    def of_lists(cls, entries: Sequence[Keypoints | None]) -> "Skeletons":
        lengths = [len(each) if each else 0 for each in entries]
        points = chain.from_iterable(filter(None, entries))
        return cls(lengths, b"".join(starmap(_POINT.pack, points)))

    @property
    def points(self) -> F64:
        """Shape (points, 3)."""
        return np.frombuffer(self.data).reshape(-1, 3)

    def lists(self) -> list[Keypoints | None]:
        points = [*_POINT.iter_unpack(self.data)]
        return [points[a:b] or None for a, b in pairwise(accumulate(self.lengths, initial=0))]


class Details(msgspec.Struct, omit_defaults=True, gc=False):
    """Of one report. Each of KINDS is a list by box, which is never changed once it is made.

    While a record waits, thousands of small objects would leave the processor's cache and be
    walked by the collector. Unpacking them when they are fused costs far less.

    Attributes:
        kept_attributes: may also be the list as msgpack, in a `Raw`. A checkpoint has the list.
        image: the size of its frame's image, if any source stated it.
        extent: what the masks cover, in the boxes' unit, if that may be other than the image.
        track_ids: in place of the attributes, if there is no other. None is a box without one.
    """

    kept_attributes: list[Attributes] | None = msgspec.field(default=None, name="attributes")
    masks: list[Mask | None] | None = None
    kept_keypoints: list[Keypoints | None] | Skeletons | None = msgspec.field(
        default=None, name="keypoints"
    )
    image: tuple[int, int] | None = None
    extent: Extent | None = None
    track_ids: list[int | None] | None = None

    @classmethod
    def of(cls, **lists: Any) -> "Details":
        """From the lists of any of KINDS."""
        return cls(*map(lists.get, KINDS))

    @classmethod
    def of_rows(cls, columns: Mapping[str, NDArray[Any]], rows: Any) -> "Details | None":
        """Those of some rows of a table or a fused batch, if they have any."""
        lists = {kind: columns[kind][rows].tolist() for kind in KINDS if kind in columns}
        said = {kind: entries for kind, entries in lists.items() if any(entries)}
        return cls.of(**said) if said else None

    @property
    def attributes(self) -> list[Attributes] | None:
        if self.track_ids:
            return [{} if id is None else {TRACK_ID: id} for id in self.track_ids]
        kept: Any = self.kept_attributes
        return _unpack(kept) if type(kept) is msgspec.Raw else self.kept_attributes

    @property
    def keypoints(self) -> list[Keypoints | None] | None:
        kept = self.kept_keypoints
        return kept.lists() if isinstance(kept, Skeletons) else kept

    @property
    def skeletons(self) -> Skeletons | None:
        kept = self.kept_keypoints
        return Skeletons.of_lists(kept) if isinstance(kept, list) else kept

    def __eq__(self, other: object) -> bool:
        names = *KINDS, "image", "extent"
        return type(other) is Details and all(getattr(self, n) == getattr(other, n) for n in names)

    def __ne__(self, other: object) -> bool:
        return not self == other


_unpack = msgspec.msgpack.Decoder(list[Attributes]).decode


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


def checked_skeletons(given: Sequence[Any]) -> list[Keypoints | None]:
    """From each box's rows of x, y and perhaps a confidence. A point at 0, 0 or NaN is absent."""
    return Skeletons.of_arrays([*map(point_rows, given)]).lists()


def point_rows(given: Any) -> F64 | None:
    """One box's key points in shape (points, 3), if it has any."""
    try:
        points = np.asarray(() if given is None else given, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"key points are not a regular array of numbers: {error}") from None
    if not points.size:
        return None
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise InputError(f"key points have shape {points.shape}; give x, y and a confidence each")
    if points.shape[1] == 3:
        return points
    rows = np.ones((len(points), 3))
    rows[:, :2] = points
    return rows


def only_present(points: F64) -> F64:
    """The same points, with all three numbers 0 in those that are absent.

    A confidence above 1, such as COCO's visibility of 2, becomes 1.
    """
    x, y, confidence = points[..., 0], points[..., 1], points[..., 2]
    reach, rows = np.maximum(abs(x), abs(y)), points.copy()
    present = (reach > 0) & (confidence > 0) & (np.maximum(reach, confidence) <= _LARGEST)
    np.minimum(confidence, 1, out=rows[..., 2])
    rows[(~present).nonzero()] = 0
    return rows
