"""Checks a message's attributes, masks and key points. A bad one costs itself, and not its box."""

from collections.abc import Callable, Collection
from math import ceil
from typing import Any

import numpy as np

from streamfuse.core.details import (
    TRACK_ID,
    Attributes,
    Details,
    Keypoints,
    Mask,
    checked_keypoints,
)
from streamfuse.core.errors import InputError
from streamfuse.core.masks import checked_mask, checked_masks, mask_of_polygons
from streamfuse.shapes.planes import Size
from streamfuse.shapes.units import REACH
from streamfuse.wire.formats.interface import Said
from streamfuse.wire.values import INFLATION, plain_objects

# Where the image's size is unknown, polygons in fractions are drawn on so many pixels a side.
FRACTION_GRID = 1024
# About what Python needs for a box's attributes besides their values, and for a key point.
ATTRIBUTES_BYTES, POINT_BYTES = 200, 150


class Description:
    """Of one message with `count` boxes. Neither masks nor key points may pass `most_bytes`.

    Attributes:
        details: None if it has none.
        bulk: about the bytes that they take in memory.
        fault: what was wrong with the first that was left out.
    """

    def __init__(self, said: Said, count: int, kinds: Collection[str], most_bytes: int) -> None:
        self._said, self._count, self._kinds, self._most = said, count, kinds, most_bytes
        self.details: Details | None = None
        self.bulk = 0
        self.fault: str | None = None

    def read(self, image: Size | None, url: Callable[[str], str]) -> None:
        """Polygons are drawn on `image`. Text that holds a URL goes through `url`."""
        details = Details()
        if "attributes" in self._kinds:
            details.attributes = self._attributes(url)
        if "masks" in self._kinds and (given := self._column("masks")):
            details.masks = self._masks(given, image, details)
        if "keypoints" in self._kinds and (given := self._column("keypoints")):
            details.keypoints = self._keypoints(given)
        if details.attributes or details.masks or details.keypoints:
            self.details = details

    def _blame(self, cause: object) -> None:
        self.fault = self.fault or str(cause)[:300]

    def _column(self, name: str) -> list[Any] | None:
        if not (given := self._said.get(name)):
            return None
        if isinstance(given, bytes) and self._count:
            if name == "track_ids" and len(given) == 8 * self._count:
                given = np.frombuffer(given, "<i8").tolist()
            elif name == "keypoints" and not len(given) % (12 * self._count):
                given = _floats(given).reshape(self._count, -1, 3).tolist()
        if not isinstance(given, list) or len(given) != self._count:
            self._blame(f"`{name}` needs one entry for each of its {self._count} boxes")
            return None
        return given if given[0] is not None or given.count(None) < len(given) else None

    def _attributes(self, url: Callable[[str], str]) -> list[Attributes] | None:
        given, ids = self._column("attributes"), self._column("track_ids")
        if not (ids or (given and any(given))):
            return None
        given = given or [None] * self._count
        if (kinds := {*map(type, given)}) != {dict}:
            if not kinds <= {dict, type(None)}:
                self._blame("each entry of `attributes` must be an object")
            given = [each if type(each) is dict else {} for each in given]
        if ids:
            given = [
                each if id in (None, -1) or TRACK_ID in each else each | {TRACK_ID: id}
                for each, id in zip(given, ids, strict=True)
            ]
        if not any(given):
            return None
        found, size = plain_objects(given, url)
        self.bulk += INFLATION * size + ATTRIBUTES_BYTES * len(found)
        return found

    def _each(self, given: list[Any], read: Callable[[Any], Any]) -> list[Any] | None:
        found = []
        for each in given:
            try:
                found.append(read(each) if each else None)
            except InputError as error:
                self._blame(error)
                found.append(None)
        return found if any(found) else None

    def _masks(self, given: list[Any], image: Size | None, details: Details) -> list[Any] | None:
        if all(each is None or type(each) is dict for each in given):
            try:
                masks = checked_masks(given)
            except InputError:
                pass  # Each is then read alone.
            else:
                self.bulk += sum(len(mask.counts) for mask in masks if mask)
                return masks
        shapes = self._each(given, _rings) or []
        rings = [ring for each in shapes if isinstance(each, list) for ring in each]
        reach = np.concatenate([np.zeros((1, 2)), *rings]).max(axis=0)
        fractions, room = reach.max() < REACH, self._most
        if image is None:
            image = (
                (FRACTION_GRID,) * 2 if fractions else (ceil(reach[0]) or 1, ceil(reach[1]) or 1)
            )
            details.extent = None if not rings else (1, 1) if fractions else image

        def drawn(shape: Any) -> Mask:
            nonlocal room
            if room < 0:
                raise InputError("its polygons come to more than limits.message_bytes as masks")
            if isinstance(shape, list):
                in_pixels = [ring * image for ring in shape] if fractions else shape
                mask = mask_of_polygons(in_pixels, width=image[0], height=image[1])
            else:
                mask = checked_mask(shape, width=image[0], height=image[1])
            room -= len(mask.counts)
            return mask

        found = self._each(shapes, drawn)
        self.bulk += self._most - room
        return found

    def _keypoints(self, given: list[Any]) -> list[Keypoints | None] | None:
        total = sum(len(each) for each in given if isinstance(each, list))
        if 12 * total > self._most:
            self._blame("its key points come to more than limits.message_bytes")
            return None
        found = self._each(given, _points)
        self.bulk += POINT_BYTES * sum(map(len, filter(None, found or ())))
        return found


@np.errstate(invalid="ignore")
def _floats(packed: bytes) -> Any:
    return np.frombuffer(packed, "<f4").astype(np.float64)


def _points(given: Any) -> Keypoints | None:
    """COCO writes them as one flat list."""
    if isinstance(given, list) and not isinstance(given[0], list | tuple):
        given = [given[at : at + 3] for at in range(0, len(given), 3)]
    return checked_keypoints(given)


def _rings(given: Any) -> Any:
    """Polygons, each as rows of x and y. One polygon may stand alone. Run lengths stay as such."""
    if not isinstance(given, list):
        return given
    first = given[0]
    alone = not isinstance(first, list | np.ndarray) or (len(first) == 2 and np.isscalar(first[0]))
    rings = []
    for ring in [given] if alone else given:
        try:
            points = np.array(ring, np.float64).reshape(-1, 2)
        except (TypeError, ValueError, OverflowError):
            raise InputError("a polygon must be a list of x, y, x, y and so on") from None
        if not (abs(points) < 1 << 24).all():
            raise InputError("a polygon has a corner that is null or far outside any image")
        rings.append(points)
    return rings
