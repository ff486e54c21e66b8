"""Other libraries' detections, read by their attributes so that neither has to be installed."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.errors import InputError, StreamfuseError
from streamfuse.core.labels import as_id

LabelNames = Sequence[str] | Mapping[int, str]

_CLASS_NAME = "class_name"
# The arguments of `Detections`: boxes, scores, labels and names.
Columns = tuple[Any, Any, Any, LabelNames | None]


def from_supervision(given: Any, names: LabelNames | None) -> Columns:
    if not all(hasattr(given, field) for field in ("xyxy", "confidence", "class_id", "data")):
        raise InputError(f"expected supervision's Detections, and got a {type(given).__name__}")
    scores = np.ones(len(given.xyxy)) if given.confidence is None else given.confidence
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
    return given.xyxy, scores, labels, names


def from_ultralytics(result: Any) -> Columns:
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
    return found.xyxy.tolist(), found.conf.tolist(), found.cls.tolist(), result.names


def to_supervision(found: Any, names: LabelNames | None, data: Mapping[str, NDArray[Any]]) -> Any:
    """`found` is `Detections`, and `data` holds further columns, with a value for each box."""
    try:
        import supervision
    except ImportError:
        raise StreamfuseError("to_supervision needs: pip install supervision") from None
    ids, named = _class_ids([str(label) for label in found.labels.tolist()], names)
    return supervision.Detections(
        xyxy=found.boxes.copy(),
        confidence=found.scores.copy(),
        class_id=np.array(ids, dtype=np.int64),
        tracker_id=found.track_ids.copy() if hasattr(found, "track_ids") else None,
        data={_CLASS_NAME: np.array(named, dtype=str), **{k: v.copy() for k, v in data.items()}},
    )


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
