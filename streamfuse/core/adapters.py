"""Other libraries' detections, read by their attributes so that neither has to be installed."""

import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.details import (
    TRACK_ID,
    Attributes,
    Mask,
    checked_attributes,
    column_of,
    only_present,
)
from streamfuse.core.errors import InputError, StreamfuseError
from streamfuse.core.labels import as_id
from streamfuse.core.masks import bitmap_of_mask, mask_of_bitmap, warped
from streamfuse.core.options import ShapeName

if TYPE_CHECKING:
    from streamfuse.core.detections import Detections

LabelNames = Sequence[str] | Mapping[int, str]
# Those of `Detections`, by name.
Arguments = dict[str, Any]

# In supervision's `data`.
_CLASS_NAME, _CORNERS, _BOXES, _POINTS = "class_name", "xyxyxyxy", "xyxy", "keypoints_"


def from_supervision(given: Any, names: LabelNames | None, shape: ShapeName) -> Arguments:
    if all(hasattr(given, field) for field in ("xy", "class_id", "data")):
        points = _points_of(given)
        boxes, scores = _around(points, given)
    elif all(hasattr(given, field) for field in ("xyxy", "confidence", "class_id", "data")):
        points, boxes, scores = None, given.xyxy, given.confidence
        if _POINTS + "xy" in given.data:  # as Roboflow's Workflows keep them
            with suppress(AttributeError, ValueError):
                points = _points_of(_supervision().KeyPoints.from_detections(given))
    else:
        raise InputError(f"expected supervision's Detections, and got a {type(given).__name__}")
    if shape != "box":
        corners = given.data.get(_CORNERS)
        boxes = boxes if corners is None else _catalog().oriented_from(corners)
        boxes = _catalog().as_shape(np.asarray(boxes, np.float64), shape)
    masks = getattr(given, "mask", None)
    columns = _plain_columns(given.data, len(boxes))
    return {
        "boxes": boxes,
        "scores": np.ones(len(boxes)) if scores is None else scores,
        "labels": _labels_of(given),
        "names": names,
        "attributes": columns | _track_ids(getattr(given, "tracker_id", None)),
        # A `CompactMask` has no bitmaps.
        "masks": masks.to_coco_rle() if hasattr(masks, "to_coco_rle") and masks else masks,
        "keypoints": points,
    }


def _labels_of(given: Any) -> Any:
    labels = given.data.get(_CLASS_NAME)
    # Names that only spell the ids say nothing, and must not hide the ids from `names`.
    if labels is None or np.array_equal(labels, np.asarray(given.class_id, dtype=str)):
        labels = given.class_id
    if isinstance(labels, np.ndarray) and labels.dtype == object:
        # One None makes objects of all the ids, which would then pass for names.
        labels = labels.tolist()
        if None in labels:
            at = labels.index(None)
            raise InputError(f"detection {at} has None for its class; give it one, or leave it out")
    return labels


def _points_of(given: Any) -> NDArray[np.float64]:
    points = np.ones((*given.xy.shape[:2], 3))
    points[..., :2] = given.xy[..., :2]
    # supervision has renamed the first of these.
    for field in "confidence", "keypoint_confidence", "visible":
        if (factor := vars(given).get(field)) is not None:
            points[..., 2] *= factor
    return only_present(points)


def _around(points: NDArray[np.float64], given: Any) -> tuple[Any, Any]:
    """The boxes and scores of `KeyPoints`. Where it has none, they come from the points."""
    places, present = points[..., :2], points[..., 2:] > 0
    low = places.min(axis=1, where=present, initial=np.inf)
    high = places.max(axis=1, where=present, initial=-np.inf)
    if (scores := getattr(given, "detection_confidence", None)) is None:
        scores = points[..., 2].sum(axis=1) / max(points.shape[1], 1)
    return given.data.get(_BOXES, np.hstack([low, high])), scores


def _plain_columns(data: Mapping[str, Any], count: int) -> Attributes:
    """Those with plain data for each box, that are not read as something else."""
    columns = {}
    for name, values in data.items():
        if name not in (_CLASS_NAME, _CORNERS, _BOXES) and not str(name).startswith(_POINTS):
            with suppress(InputError):
                listed = checked_attributes([{name: values}])[0][name]
                columns[name] = listed if isinstance(listed, list) else [listed] * count
    return {name: values for name, values in columns.items() if len(values) == count}


def _track_ids(ids: Any) -> Attributes:
    """Trackers give -1 to a box that has no track yet."""
    if ids is None:
        return {}
    listed = (int(id) if isinstance(id, float) and id.is_integer() else id for id in ids.tolist())
    return {TRACK_ID: [None if id == -1 else id for id in listed]}


def from_ultralytics(result: Any, shape: ShapeName) -> Arguments:
    if isinstance(result, list | tuple):
        if len(result) != 1:
            raise InputError(f"got the results of {len(result)} images; give one at a time")
        (result,) = result
    if not (hasattr(result, "boxes") and hasattr(result, "names")):
        raise InputError(f"expected Ultralytics' Results, and got a {type(result).__name__}")
    # Compared with None, because a container without boxes is falsy.
    oriented = getattr(result, "obb", None)
    found = result.boxes if oriented is None else oriented
    if found is None:
        raise InputError("this result holds no boxes; use a detect, segment, pose or obb model")
    found = found.cpu()
    # Lists, because numpy refuses a tensor that is bfloat16 or that records gradients.
    boxes = (found.xyxy if shape == "box" or oriented is None else found.xywhr).tolist()
    if boxes and shape != "box":
        boxes = _catalog().as_shape(np.array(boxes), shape)
    masks, points = (
        getattr(result, n, None) if len(boxes) else None for n in ("masks", "keypoints")
    )
    return {
        "boxes": boxes,
        "scores": found.conf.tolist(),
        "labels": found.cls.tolist(),
        "names": result.names,
        "attributes": _track_ids(getattr(found, "id", None)),
        "masks": None if masks is None else _out_of_letterbox(masks),
        "keypoints": None if points is None else points.data.tolist(),
    }


def _out_of_letterbox(masks: Any) -> list[Mask]:
    """Ultralytics leaves masks at the size of the model's input, with the image in its middle."""
    bitmaps = np.asarray(masks.cpu().data > 0.5)
    image, letterbox = np.array(masks.orig_shape[:2]), np.array(bitmaps.shape[1:])
    inner = np.maximum(np.round(image * (letterbox / image).min()), 1)
    (down, across), (top, left) = image / inner, (letterbox - inner) // 2
    matrix = np.array([[across, 0, -left * across], [0, down, -top * down], [0, 0, 1]])
    return [warped(mask_of_bitmap(bitmap), matrix, tuple(image.tolist())) for bitmap in bitmaps]


def to_supervision(
    found: "Detections", names: LabelNames | None, further: Mapping[str, NDArray[Any]]
) -> Any:
    """`further` holds columns for `data`, with a value for each box."""
    supervision, boxes = _supervision(), found.boxes
    ids, data = _classes_and_data(found, names, further)
    if found.shape != "box":
        boxes, data[_CORNERS] = _catalog().envelopes(boxes), _catalog().corners(boxes)
    tracks = found.track_ids.copy() if hasattr(found, "track_ids") else None
    if TRACK_ID in data:
        own = _column([-1 if id is None else id for id in data[TRACK_ID].tolist()])
        if own.dtype.kind == "i" and own.ndim == 1:
            tracks = own
            del data[TRACK_ID]
    return supervision.Detections(
        xyxy=boxes.copy(),
        mask=_bitmaps(found.masks) if found.masks else None,
        confidence=found.scores.copy(),
        class_id=ids,
        tracker_id=tracks,
        data=data,
    )


def to_key_points(
    found: "Detections", names: LabelNames | None, further: Mapping[str, NDArray[Any]]
) -> Any:
    skeletons = [each or [] for each in found.keypoints or [None] * len(found)]
    points = np.zeros((len(found), max(map(len, skeletons), default=0), 3), np.float32)
    for row, skeleton in zip(points, skeletons, strict=True):
        row[: len(skeleton)] = np.reshape(skeleton, (-1, 3))
    ids, data = _classes_and_data(found, names, further)
    data[_BOXES] = (
        found.boxes if found.shape == "box" else _catalog().envelopes(found.boxes)
    ).copy()
    made = _supervision().KeyPoints(points[..., :2].copy(), ids, points[..., 2].copy(), data=data)
    made.detection_confidence = found.scores.copy()
    return made


def _classes_and_data(
    found: "Detections", names: LabelNames | None, further: Mapping[str, NDArray[Any]]
) -> tuple[NDArray[np.int64], dict[str, NDArray[Any]]]:
    ids, named = _class_ids([str(label) for label in found.labels.tolist()], names)
    attributes = found.attributes or []
    sent = dict.fromkeys(name for each in attributes for name in each)
    data = {name: _column([each.get(name) for each in attributes]) for name in sent}
    data |= {_CLASS_NAME: np.array(named, dtype=str), **{k: v.copy() for k, v in further.items()}}
    return np.array(ids, dtype=np.int64), data


def _column(values: list[Any]) -> NDArray[Any]:
    """Of text, or of numbers that are alike in shape, if all are. Otherwise of objects."""
    with suppress(ValueError):
        if (array := np.array(values)).dtype.kind in "biuf" or {*map(type, values)} == {str}:
            return array
    return column_of(values)


def _bitmaps(masks: Sequence[Mask | None]) -> NDArray[np.bool_]:
    """At the size of the largest. A box without a mask gets a blank one."""
    size = max((mask.size for mask in masks if mask), default=(0, 0))
    bitmaps = np.zeros((len(masks), *size), np.bool_)
    for bitmap, mask in zip(bitmaps, masks, strict=True):
        if mask:
            stretch = np.diag([size[1] / mask.size[1], size[0] / mask.size[0], 1])
            bitmap[:] = bitmap_of_mask(mask if mask.size == size else warped(mask, stretch, size))
    return bitmaps


def _supervision() -> Any:
    try:
        import supervision
    except ImportError:
        raise StreamfuseError("to_supervision needs: pip install supervision") from None
    return supervision


def _catalog() -> Any:
    """Loaded by name when it is needed, since a detector with upright boxes loads no numba."""
    return import_module("streamfuse.shapes.catalog")


def _class_ids(labels: list[str], names: LabelNames | None) -> tuple[list[int], list[str]]:
    """Each label's id and name. An id never depends on what else is in the frame."""
    if names is None:
        return [_own_id(label) for label in labels], labels
    by_id = names if isinstance(names, Mapping) else dict(enumerate(names))
    known = {str(number): number for number in by_id} | {str(v): k for k, v in by_id.items()}
    try:
        ids = [known[label] for label in labels]
    except KeyError as error:
        raise InputError(f"label {error} is not among the {len(names)} names") from None
    return ids, [str(by_id[number]) for number in ids]


def _own_id(label: str) -> int:
    number = as_id(label)
    # Unlike `hash`, a checksum is the same in every process. 31 bits fit any integer column.
    return zlib.crc32(label.encode(errors="replace")) >> 1 if number is None else number
