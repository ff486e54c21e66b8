"""What DeepStream says of an object besides its box: track, classifiers, embedding, pose, 3D."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from math import nan
from typing import Any

from streamfuse.wire.decoding import BadRecord, converted
from streamfuse.wire.formats.deepstream_texts import Texts
from streamfuse.wire.formats.interface import Said, Struct

# The ids of an object that no tracker has: the largest unsigned number, and that as a signed one.
UNTRACKED = {"", "-1", str((1 << 64) - 1)}
# The minimal schema gives a built-in type's attributes by position.
_NAMES = {
    "Vehicle": ("type", "make", "model", "color", "license", "region"),
    "Person": ("gender", "age", "hair", "cap", "apparel"),
    "Face": ("gender", "age", "hair", "cap", "glasses", "facialhair", "name", "", "eyecolor"),
    "Product": ("brand", "type", "shape"),
}
# What protobuf's JSON has for a field that was not set. A 0 or a false may be meant.
_UNSET: tuple[Any, ...] = None, "", [], {}
_OF_SV3DT = "visibility", "image_feet", "world_feet", "convex_hull"
# A joint of these starts with x and y in the image, and ends with its confidence.
_IN_IMAGE = "pose2D", "pose25D"


class _Joint(Struct):
    name: str = ""
    coordinates: list[float] = []  # noqa: RUF012


class _Pose(Struct):
    type: str = ""
    keypoints: list[_Joint] = []  # noqa: RUF012


class _Box3d(Struct):
    """The centre, the sides along x, y and z, and the turns about them; then any velocity."""

    coordinates: list[float] = []  # noqa: RUF012
    embeddings: list[Any] = []  # noqa: RUF012


def said_by_ids(ids: Sequence[str]) -> Said:
    """Of objects that have no detail but their track's id."""
    if not ids or (ids[0] in UNTRACKED and ids.count(ids[0]) == len(ids)):
        return {}
    return {"track_ids": _track_ids(ids)}


def said_in_texts(texts: Texts, masks: Any) -> Said:
    if texts.bare:
        said = said_by_ids(texts.ids)
    else:
        said = {"attributes": _tracks(texts.ids)}
        said["keypoints"] = [
            # Most have nothing but bars before the confidence.
            _read_sections(its, label, found) if "|" in its.lstrip("#|") else None
            for its, label, found in zip(
                texts.sections, texts.labels, said["attributes"], strict=True
            )
        ]
    return said | {"masks": _masks(texts.ids, masks)} if masks else said


def said_in_objects(objects: list[dict[str, Any]]) -> Said:
    """Of protobuf's objects as JSON, less their boxes, types and confidences."""
    attributes, keypoints, boxes = [], [], []
    tracks = _tracks([str(each.pop("id", "")) for each in objects])
    for each, track in zip(objects, tracks, strict=True):
        found = {}
        box = converted(each.pop("bbox3d"), _Box3d, "`bbox3d`") if each.get("bbox3d") else None
        pose = converted(each.pop("pose"), _Pose, "`pose`") if each.get("pose") else None
        if isinstance(info := each.pop("info", None), dict):
            found = {name: its for name, its in info.items() if its != ""}
        if vector := _vector(each.pop("embedding", None)) or (box and _vector(box.embeddings)):
            found["embedding"] = vector
        found |= {name: its for name, its in each.items() if its not in _UNSET}
        found |= track
        attributes.append(found)
        keypoints.append(pose and _take_pose(pose, found))
        numbers = box.coordinates if box else []
        boxes.append((*numbers[:6], numbers[8]) if len(numbers) > 8 else None)
    said: Said = {"attributes": attributes, "keypoints": keypoints}
    return said | {"boxes_3d": [box or (nan,) * 7 for box in boxes]} if any(boxes) else said


def _tracks(ids: Sequence[str]) -> list[dict[str, Any]]:
    """Each object's attributes so far."""
    return [{} if id is None else {"track_id": id} for id in _track_ids(ids)]


def _track_ids(ids: Sequence[str]) -> list[int | str | None]:
    """Each as a number, if it is one."""
    found: list[int | str | None] = []
    for id in ids:
        try:
            found.append(None if id in UNTRACKED else int(id))
        except ValueError:
            found.append(id)
    return found


def _vector(embedding: Any) -> Any:
    """It is bare, or in an object, or that is the first of a list."""
    if isinstance(embedding, list) and embedding and isinstance(embedding[0], dict):
        embedding = embedding[0]
    return embedding.get("vector") if isinstance(embedding, dict) else embedding


def _take_pose(pose: _Pose, found: dict[str, Any]) -> list[Any] | None:
    """Its key points. A pose in space has none, and goes into the attributes."""
    if pose.type in _IN_IMAGE:
        joints = (each.coordinates for each in pose.keypoints)
        return [(*its[:2], its[-1]) if len(its) > 2 else (0, 0, 0) for its in joints]
    if pose.keypoints:
        found[pose.type or "pose"] = {each.name: each.coordinates for each in pose.keypoints}
    return None


def _read_sections(text: str, label: str, found: dict[str, Any]) -> list[Any] | None:
    """Adds the attributes to `found`, and returns the key points."""
    points, scored = None, False
    for section in reversed(text.split("#|")):
        kind, *values = parts = section.removesuffix("|").split("|")
        if kind == "embedding":
            found[kind] = _numbers(values[0].split(",")) if values else []
        elif kind == "SV3DT":
            lists = [_numbers(each.split(",")) for each in values]
            named = zip(_OF_SV3DT, lists, strict=False)
            found |= {name: its[0] if len(its) == 1 else its for name, its in named if its}
        elif kind in (*_IN_IMAGE, "pose3D"):
            scored = scored or _drop_confidence(values)
            listed = (each.split(",") for each in values if each)
            joints = [_Joint(name, _numbers(numbers)) for name, *numbers in listed]
            points = _take_pose(_Pose(kind, joints), found)
        elif section:
            scored = scored or _drop_confidence(parts)
            found |= _classified(parts, _NAMES.get(label, ()))
    return points


def _drop_confidence(values: list[str]) -> bool:
    with contextlib.suppress(ValueError, IndexError):
        float(values[-1])
        del values[-1]
        return True
    return False


def _classified(values: list[str], names: tuple[str, ...]) -> dict[str, Any]:
    if len(values) == len(names):
        return {name: value for name, value in zip(names, values, strict=True) if value}
    return {"classifiers": values} if any(values) else {}


def _numbers(texts: list[str]) -> list[float]:
    try:
        return [*map(float, filter(None, texts))]
    except ValueError:
        raise BadRecord("invalid", "an object has text in place of numbers") from None


def _masks(ids: Sequence[str], masks: Any) -> list[Any]:
    """Each is a track's id, a count of polygons, and those. An id that repeats names no object."""
    outlines = {}
    for text in converted(masks, list[str], "`masks`"):
        id, _, rest = text.partition("|")
        outlines[id] = [_numbers(each.split("|")) for each in rest.partition("|")[2].split("#")]
    counts = Counter(ids)
    return [outlines.get(id) if counts[id] == 1 else None for id in ids]
