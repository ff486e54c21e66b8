"""Checks a message's attributes, masks and key points. A bad one costs itself, and not its box."""

from collections.abc import Callable, Collection
from itertools import compress
from math import ceil
from typing import Any

import msgspec
import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.core.details import TRACK_ID, Details, Mask, Skeletons, point_rows
from streamfuse.core.errors import InputError
from streamfuse.core.masks import masks_or_faults
from streamfuse.shapes.planes import Size
from streamfuse.shapes.units import REACH
from streamfuse.wire.formats.interface import Said
from streamfuse.wire.values import INFLATION, packed_objects, size_of_integers

# Where the image's size is unknown, polygons in fractions are drawn on so many pixels a side.
FRACTION_GRID = 1024
# About what Python needs for a box's attributes besides their values, and for a key point.
ATTRIBUTES_BYTES, POINT_BYTES = 200, 150
# What an object with an id takes in msgpack, besides the id.
ID_BYTES = 2 + len(TRACK_ID)
# No image reaches so far.
FAR = 1 << 24


class Description:
    """Of one message with `count` boxes. Neither masks nor key points may pass `most_bytes`.

    Attributes:
        details: None if it has none.
        bulk: about the bytes that they take in memory, once unpacked.
        fault: what was wrong with the first that was left out.
    """

    def __init__(self, said: Said, count: int, kinds: Collection[str], most_bytes: int) -> None:
        self._said, self._count, self._kinds, self._most = said, count, kinds, most_bytes
        self.details: Details | None = None
        self.bulk = 0
        self.fault: str | None = None

    def read(self, image: Size | None, url: Callable[[str], str]) -> None:
        """Polygons are drawn on `image`. Text that holds a URL goes through `url`."""
        details, said, kinds = Details(), self._said, self._kinds
        if "attributes" in kinds:
            self._attributes(details, url)
        if "masks" in said and "masks" in kinds and (given := self._column("masks")):
            details.masks = self._masks(given, image, details)
        if "keypoints" in said and "keypoints" in kinds:
            details.kept_keypoints = self._keypoints()
        if details.kept_attributes or details.track_ids or details.masks or details.kept_keypoints:
            self.details = details

    def _blame(self, cause: object) -> None:
        self.fault = self.fault or str(cause)[:300]

    def _column(self, name: str) -> list[Any] | None:
        if not (given := self._said.get(name)):
            return None
        if name == "track_ids" and isinstance(given, bytes) and len(given) == 8 * self._count:
            given = np.frombuffer(given, "<i8").tolist()
        if not isinstance(given, list) or len(given) != self._count:
            self._blame(f"`{name}` needs one entry for each of its {self._count} boxes")
            return None
        return given if given[0] is not None or given.count(None) < len(given) else None

    def _attributes(self, details: Details, url: Callable[[str], str]) -> None:
        given = self._column("attributes")
        if ids := self._column("track_ids") if "track_ids" in self._said else None:
            ids = [None if id == -1 else id for id in ids] if -1 in ids else ids
            if not (tracked := len(ids) - ids.count(None)):
                ids = None
            elif not given and (size := size_of_integers(ids)):
                details.track_ids = ids
                self._count_attributes(size + ID_BYTES * tracked)
                return
        if not (ids or (given and any(given))):
            return
        if given and (kinds := {*map(type, given)}) != {dict}:
            if not kinds <= {dict, type(None)}:
                self._blame("each entry of `attributes` must be an object")
            given = [each if type(each) is dict else {} for each in given]
        if ids:
            given = [
                each if id is None or TRACK_ID in each else {**each, TRACK_ID: id}
                for each, id in zip(given or [{}] * self._count, ids, strict=True)
            ]
        if given and any(given):
            kept: Any = msgspec.Raw(packed := packed_objects(given, url))
            details.kept_attributes = kept
            self._count_attributes(len(packed))

    def _count_attributes(self, packed_bytes: int) -> None:
        self.bulk += INFLATION * packed_bytes + ATTRIBUTES_BYTES * self._count

    def _each(self, given: list[Any], read: Callable[[Any], Any]) -> list[Any]:
        found = []
        for each in given:
            try:
                found.append(read(each) if each else None)
            except InputError as error:
                self._blame(error)
                found.append(None)
        return found

    def _masks(self, given: list[Any], image: Size | None, details: Details) -> list[Any] | None:
        shapes, image = self._in_pixels(given, image, details)
        read = masks_or_faults(filter(None, shapes), *image or (None, None))
        masks: list[Mask | None] = [None] * self._count
        room = self._most
        for at in compress(range(self._count), shapes):
            if room < 0:
                self._blame("its polygons come to more than limits.message_bytes as masks")
                break
            if isinstance(mask := next(read), Mask):
                masks[at], room = mask, room - len(mask.counts)
            else:
                self._blame(mask)
        self.bulk += self._most - room
        return masks if any(masks) else None

    def _in_pixels(
        self, given: list[Any], image: Size | None, details: Details
    ) -> tuple[list[Any], Size | None]:
        """The masks with their polygons as arrays, and the image that those are drawn on."""
        if list not in map(type, given):
            return given, image
        shapes = self._each(given, _rings)
        corners = _corners(shapes)
        if not (abs(corners) < FAR).all():
            self._blame("a polygon has a corner that is null or far outside any image")
            shapes = [each if (abs(_corners([each])) < FAR).all() else None for each in shapes]
            corners = _corners(shapes)
        fractions = corners.max() < REACH
        if image is None:
            width, height = (FRACTION_GRID,) * 2 if fractions else map(ceil, corners.max(axis=0))
            image = width or 1, height or 1
            if list in map(type, shapes):
                details.extent = (1, 1) if fractions else image
        if fractions:
            scale = np.array(image, np.float64)
            shapes = [[x * scale for x in its] if type(its) is list else its for its in shapes]
        return shapes, image

    def _keypoints(self) -> Skeletons | None:
        packed, count = self._said["keypoints"], self._count
        if isinstance(packed, bytes) and count and not len(packed) % (12 * count):
            if not self._has_room_for(len(packed) // 12):
                return None
            found = Skeletons.of_points([len(packed) // 12 // count] * count, _floats(packed))
        else:
            if not (given := self._column("keypoints")):
                return None
            if not self._has_room_for(sum([len(each) for each in given if type(each) is list])):
                return None
            found = Skeletons.of_arrays(self._each(given, _points))
        if not found.data:
            return None
        self.bulk += POINT_BYTES * sum(found.lengths)
        return found

    def _has_room_for(self, points: int) -> bool:
        if 12 * points > self._most:
            self._blame("its key points come to more than limits.message_bytes")
        return 12 * points <= self._most


@np.errstate(invalid="ignore")
def _floats(packed: bytes) -> F64:
    return np.frombuffer(packed, "<f4").astype(np.float64).reshape(-1, 3)


def _points(given: Any) -> F64 | None:
    """COCO writes them as one flat list."""
    if isinstance(given, list) and not isinstance(given[0], (list, tuple)):
        given = [given[at : at + 3] for at in range(0, len(given), 3)]
    return point_rows(given)


def _corners(shapes: list[Any]) -> F64:
    """Those of all their polygons, and one at 0, 0."""
    rings = [ring for each in shapes if type(each) is list for ring in each]
    return np.concatenate([np.zeros((1, 2)), *rings])


def _rings(given: Any) -> Any:
    """Polygons, each as rows of x and y. One polygon may stand alone. Run lengths stay as such."""
    if not isinstance(given, list):
        return given
    first = given[0]
    alone = not isinstance(first, (list, np.ndarray)) or (len(first) == 2 and np.isscalar(first[0]))
    try:
        return [np.array(ring, np.float64).reshape(-1, 2) for ring in ([given] if alone else given)]
    except (TypeError, ValueError, OverflowError):
        raise InputError("a polygon must be a list of x, y, x, y and so on") from None
