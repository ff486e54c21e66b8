"""What a COCO row holds beyond an upright box: other shapes, a mask, key points and other keys."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import accumulate, chain, groupby, pairwise
from math import ceil
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.core.batch import Columns, Table
from streamfuse.core.details import Attributes, Keypoints, Mask, Skeletons, column_of
from streamfuse.core.digits import rounded, shortened
from streamfuse.core.errors import InputError
from streamfuse.core.masks import checked_mask, checked_masks, polygons_of_mask
from streamfuse.core.options import NUMBERS, ShapeName
from streamfuse.files import details, shaping
from streamfuse.files.boxes import SIZED, upright
from streamfuse.files.contents import Request
from streamfuse.files.dataset import Dataset
from streamfuse.files.printer import blocks

Row = dict[str, Any]

# What the fifth number of a `bbox` is, as a factor to our angle.
ANGLES = {"detectron2": -np.pi / 180, "xywhr": 1.0}
_KEYS: dict[ShapeName, str] = {"oriented": "rbox", "box3d": "box_3d", "floor": "position"}
# These have a place of their own, or would be wrong for a fused box.
_NO_ATTRIBUTES = {
    *("id", "image_id", "file_name", "category_id", "category_name", "iscrowd", "ignore"),
    *("score", "confidence", "conf", "probability", "carried", "attributes"),
    *("bbox", "bbox_mode", "normalised", "area", "poly", *_KEYS.values()),
    *("segmentation", "keypoints", "num_keypoints"),
}
_NO_POINTS = np.zeros((0, 3))


class Rows:
    """A file's results or annotations, which lie at `path` in it."""

    def __init__(self, request: Request, rows: Sequence[Row], path: str) -> None:
        self._request, self._rows, self._path = request, rows, path

    def boxes(self, edges: F64) -> F64:
        """In the richest shape that serves the request. `edges` are from each `bbox` of four."""
        rows, wanted = self._rows, self._request.shape
        if wanted not in shaping.IN_IMAGE and any(_KEYS[wanted] in row for row in rows):
            numbers = [self._numbers(at, _KEYS[wanted], _count(wanted)) for at in range(len(rows))]
            return np.array(numbers)
        turned = self._turned()
        for at in (at for at, row in enumerate(rows) if len(row.get("bbox") or ()) != len(SIZED)):
            edges[at] = upright(turned[at][None]) if at in turned else self._around_details(at)
        if wanted != "oriented" or not turned:
            return edges
        outlines = shaping.outlines(edges)
        outlines[[*turned]] = [*turned.values()]
        return outlines

    @property
    def shape(self) -> ShapeName:
        """The one that the first row has."""
        first = self._rows[0] if self._rows else {}
        if "poly" in first or len(first.get("bbox") or ()) == NUMBERS["oriented"]:
            return "oriented"
        return next((shape for shape, key in _KEYS.items() if key in first), "box")

    def _turned(self) -> dict[int, F64]:
        """The corners of the rows that have an oriented box."""
        found, fives, angled = {}, {}, {}
        for at, row in enumerate(self._rows):
            bbox, outline = row.get("bbox") or (), row.get("segmentation")
            if len(bbox) == NUMBERS["oriented"]:
                angled[at] = self._numbers(at, "bbox", len(bbox))
            elif len(bbox) == len(SIZED) and self._request.shape != "oriented":
                continue
            elif row.get("poly") is not None:
                found[at] = self._numbers(at, "poly", 8)
            elif row.get("rbox") is not None:
                fives[at] = self._numbers(at, "rbox", NUMBERS["oriented"])
            elif isinstance(outline, list) and [x.size for x in self._polygons(at)] == [8]:
                # As in DOTA's labels once they are converted.
                found[at] = self._polygons(at)[0].ravel()
        # Among rows of four numbers, a fifth is a mistake.
        if angled and len(angled) == len(self._rows):
            unit = self._angle(np.array([*angled.values()])[:, -1])
            fives |= {at: numbers * [1, 1, 1, 1, unit] for at, numbers in angled.items()}
        if fives:
            found |= zip(fives, shaping.outlines(np.array([*fives.values()])), strict=True)
        return found

    def _angle(self, angles: F64) -> float:
        if self._request.format not in ANGLES and 0 < np.fmax.reduce(abs(angles)) <= 2 * np.pi:
            cause = "the fifth number of a `bbox` may be an angle in degrees, or in radians"
            self._request.ask(cause, *ANGLES)
        return ANGLES.get(self._request.format, ANGLES["detectron2"])

    def _around_details(self, at: int) -> F64:
        """For a row without a box. One that shows nothing has a box of no size."""
        if (row := self._rows[at]).get("bbox"):
            raise self._fault(at, "Expected `array` of length 4", ".bbox")
        if isinstance(row.get("segmentation"), dict):
            [mask] = self._masks([at])
            parts = [np.reshape(ring, (-1, 2)) for ring in polygons_of_mask(mask)] if mask else []
        elif row.get("segmentation"):
            parts = self._polygons(at)
        elif row.get("keypoints"):
            parts = [np.array([point[:2]]) for point in self._keypoints([at])[0] or () if point[2]]
        else:
            raise self._fault(at, "Object missing required field `bbox`")
        return upright(np.vstack(parts).reshape(1, -1)) if parts else np.zeros(len(SIZED))

    def columns(self, kinds: Collection[str]) -> Columns:
        """The details of these kinds that any row has."""
        each, found = range(len(self._rows)), {}
        if "masks" in kinds and any("segmentation" in row for row in self._rows):
            found["masks"] = self._masks(each)
            found[details.POLYGONS] = [self._polygons(at) or None for at in each]
        if "keypoints" in kinds and any("keypoints" in row for row in self._rows):
            parts = (self._keypoints(some.tolist()) for some in blocks(np.array(each)))
            found["keypoints"] = [*chain.from_iterable(parts)]
        if "attributes" in kinds:
            found["attributes"] = [*map(_attributes, self._rows)]
        return {kind: column_of(entries) for kind, entries in found.items() if any(entries)}

    def _masks(self, which: Sequence[int]) -> list[Any]:
        given = (self._rows[at].get("segmentation") for at in which)
        try:
            return checked_masks(None if isinstance(x, list) else x or None for x in given)
        except InputError as error:
            # They are checked together, for speed, and then in halves to find the one at fault.
            if len(which) > 1:
                self._masks(which[: len(which) // 2])
                self._masks(which[len(which) // 2 :])
            raise self._fault(which[0], str(error), ".segmentation") from None

    def _polygons(self, at: int) -> list[F64]:
        if not isinstance(given := self._rows[at].get("segmentation"), list) or not given:
            return []
        try:
            rings = given if isinstance(given[0], list) else [given]
            return [np.array(ring, np.float64).reshape(-1, 2) for ring in rings if ring != []]
        except (TypeError, ValueError, OverflowError):
            raise self._fault(
                at, "a polygon is not x, y, x, y and so on", ".segmentation"
            ) from None

    def _keypoints(self, which: Sequence[int]) -> list[Keypoints | None]:
        each = [*map(self._points, which)]
        return details.as_keypoints(np.array([*map(len, each)]), np.concatenate(each))

    def _points(self, at: int) -> F64:
        """Shape (points, 3)."""
        if not (given := self._rows[at].get("keypoints")):
            return _NO_POINTS
        try:
            points = np.array(given, np.float64)
            if points.shape[1:] == (2,):
                return np.column_stack([points, np.ones(len(points))])
            return points.reshape(-1, 3)
        except (TypeError, ValueError, OverflowError):
            raise self._fault(at, "each needs x, y and a visibility", ".keypoints") from None

    def _numbers(self, at: int, key: str, count: int) -> F64:
        try:
            return np.array(self._rows[at].get(key), np.float64).reshape(count)
        except (TypeError, ValueError, OverflowError):
            raise self._fault(at, f"Expected {count} numbers", f".{key}") from None

    def _fault(self, at: int, cause: str, key: str = "") -> InputError:
        place = f"{self._path}[{at}]{key}"
        return InputError(f"{self._request.path}: not as COCO has it: {cause} - at `{place}`")


def _count(shape: ShapeName) -> int:
    """A position on a floor has no radius in a file."""
    return NUMBERS[shape] - (shape == "floor")


def _attributes(row: Row) -> Attributes:
    if row.keys() <= _NO_ATTRIBUTES and "attributes" not in row:
        return {}
    inner = row.get("attributes")
    given = row | inner if isinstance(inner, dict) else row
    found = {key: value for key, value in given.items() if key not in _NO_ATTRIBUTES}
    if inner and not isinstance(inner, dict):
        found["attributes"] = inner
    if found.get("track_id", 0) in (None, -1):
        del found["track_id"]
    return found


def fields(dataset: Dataset, table: Table) -> dict[str, list[Any]]:
    """Each further key's value for each row. It is UNSET for a row that has none."""
    found: dict[str, list[Any]] = {}
    if dataset.shape != "box":
        found[_KEYS[dataset.shape]] = shortened(table.boxes[:, : _count(dataset.shape)]).tolist()
    if dataset.shape == "oriented":
        found["poly"] = rounded(shaping.outlines(shortened(table.boxes)).round(9)).tolist()
    if "masks" in table.columns:
        rows = zip(table.frames.tolist(), table.columns["masks"], strict=True)
        found["segmentation"] = [
            each or msgspec.UNSET
            for frame, its in groupby(rows, itemgetter(0))
            for each in _segmentations([mask for _, mask in its], dataset, frame)
        ]
    if "keypoints" in table.columns:
        own = Skeletons.of_lists(table.columns["keypoints"].tolist())
        numbers = rounded(own.points.ravel()).tolist()
        spans = pairwise(accumulate(own.lengths, initial=0))
        found["keypoints"] = [numbers[3 * a : 3 * b] or msgspec.UNSET for a, b in spans]
    if "attributes" in table.columns:
        found["attributes"] = [each or msgspec.UNSET for each in table.columns["attributes"]]
    return found


def _segmentations(masks: list[Mask | None], dataset: Dataset, frame: int) -> list[Any]:
    """Run lengths state the image's size, so where that was only assumed they are polygons."""
    image = dataset.images[frame]
    if not (dataset.normalised or image.canvas):
        # pycocotools compares only masks of the same size.
        return details.resized(masks, image.size)
    outlines = details.polygons(masks, image.canvas or (1, 1))
    return [[rounded(ring.ravel()).tolist() for ring in rings] for rings in outlines]


def with_all_keypoints(table: Table) -> Table:
    """pycocotools wants them on every row of a label that has any, even if all are absent."""
    if "keypoints" not in table.columns:
        return table
    rows = [*zip(table.labels.tolist(), table.columns["keypoints"], strict=True)]
    absent = {label: [(0.0, 0.0, 0.0)] * len(own) for label, own in rows if own}
    return table.with_columns(keypoints=column_of([own or absent.get(x) for x, own in rows]))


def with_all_masks(table: Table, dataset: Dataset) -> Table:
    """Likewise an empty mask, or pycocotools would take the whole box for one."""
    if "masks" not in table.columns:
        return table
    masks, frames = table.columns["masks"].copy(), table.frames.tolist()
    sizes = {frame: mask.size for frame, mask in zip(frames, masks, strict=True) if mask}
    masked = masks.astype(np.bool_)
    for row in np.flatnonzero(~masked & np.isin(table.labels, table.labels[masked])).tolist():
        image = dataset.images[frames[row]].size
        if size := sizes.get(frames[row]) or (image and (ceil(image[1]), ceil(image[0]))):
            masks[row] = _empty_mask(size)
    return table.with_columns(masks=masks)


@lru_cache
def _empty_mask(size: tuple[int, int]) -> Mask:
    return checked_mask({"size": size, "counts": [size[0] * size[1]]})
