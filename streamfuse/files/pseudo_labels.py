"""Fused boxes as a pseudo-labelled data set, in the forms that trainers read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import yaml

from streamfuse.core.arrays import F64
from streamfuse.core.batch import Table
from streamfuse.core.details import Keypoints, column_of
from streamfuse.core.digits import left_top_size, shortened
from streamfuse.core.labels import as_given
from streamfuse.files.contents import Id, Image
from streamfuse.files.dataset import Dataset
from streamfuse.files.details import padded
from streamfuse.files.formats import coco_details, yolo
from streamfuse.files.shaping import envelopes

NOTICE = "Model-labelled: fused from detectors' outputs by streamfuse, and not checked by a person."
# A key point that is so sure is labelled, with COCO's flag for one that can be seen.
_SURE, _VISIBLE = 0.5, 2


def as_coco(dataset: Dataset, table: Table) -> bytes:
    table = _within_images(dataset, table)
    names = list(dict.fromkeys([*dataset.categories, *table.names]))
    own = [dataset.categories.get(name, as_given(name)) for name in names]
    categories = dict(zip(names, _numbered(own), strict=True))
    images = _numbered([image.id for image in dataset.images])
    columns = table.frames.tolist(), table.labels.tolist(), shortened(table.scores).tolist()
    rows = zip(*columns, *left_top_size(envelopes(table.boxes)), strict=True)
    further = coco_details.fields(dataset, coco_details.with_all_keypoints(table))
    document = {
        "info": {"description": NOTICE},
        "images": [_image(id, image) for id, image in zip(images, dataset.images, strict=True)],
        "categories": [{"id": id, "name": name} for name, id in categories.items()],
        "annotations": [
            {
                "id": id,
                "image_id": images[frame],
                "category_id": categories[table.names[label]],
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": 0,
                "score": score,
                **_further(further, id - 1),
            }
            for id, (frame, label, score, *box) in enumerate(rows, 1)
        ],
    }
    return msgspec.json.encode(document) + b"\n"


def _further(fields: dict[str, list[Any]], at: int) -> dict[str, Any]:
    row = {key: values[at] for key, values in fields.items() if values[at] is not msgspec.UNSET}
    if "keypoints" in row:
        row["num_keypoints"] = sum(map(bool, row["keypoints"][2::3]))
    return row


def as_yolo(dataset: Dataset, table: Table) -> Iterator[tuple[str, bytes]]:
    """A label file for every image, empty or not, and the classes in a data.yaml."""
    ids, listing = yolo.classes_of(dataset, table.names)
    names = b"".join(listing.values()).decode().split("\n")[:-1]
    names = names or [str(id) for id in range(max(ids, default=-1) + 1)]
    table, settings = _within_images(dataset, table), dict[str, Any](names=dict(enumerate(names)))
    if "keypoints" in table.columns and "masks" not in table.columns:
        settings["kpt_shape"] = list(padded(table.columns["keypoints"].tolist()).shape[1:])
    text = yaml.safe_dump(settings, allow_unicode=True)
    yield "data.yaml", f"# {NOTICE}\n{text}".encode()
    yield from yolo.write(dataset, table, scored=False)


def _numbered(ids: Sequence[Id]) -> Sequence[Id]:
    """The inputs' own ids if they will do: trainers want distinct integers."""
    usable = all(isinstance(id, int) for id in ids) and len(set(ids)) == len(ids)
    return ids if usable else range(1, len(ids) + 1)


def _image(id: Id, image: Image) -> dict[str, Any]:
    name = image.name or image.id
    if image.stream is not None and not image.name:
        name = f"{image.stream}/img1/{image.frame:06}"  # As MOTChallenge has them.
    fields: dict[str, Any] = {"id": id, "file_name": image.file or f"{name}.jpg"}
    if image.size:
        fields |= {"width": round(image.size[0]), "height": round(image.size[1])}
    if image.stream is not None:
        fields |= {"video_id": as_given(image.stream), "frame_id": image.frame}
    return fields


def _within_images(dataset: Dataset, table: Table) -> Table:
    """Trainers reject a whole image for one box that reaches outside it."""
    ends = np.nan_to_num(dataset.extents(), nan=np.inf)[table.frames]
    if "keypoints" in table.columns:
        labelled = map(_labelled, table.columns["keypoints"], ends)
        table = table.with_columns(keypoints=column_of([*labelled]))
    boxes = np.clip(envelopes(table.boxes), 0, np.tile(ends, 2))
    inside = np.min(boxes[:, 2:] - boxes[:, :2], axis=1) > 0
    return (replace(table, boxes=boxes) if dataset.shape == "box" else table).select(inside)


def _labelled(points: Keypoints | None, ends: F64) -> Keypoints | None:
    width, height = ends.tolist()
    return points and [
        (x, y, _VISIBLE) if sure >= _SURE and 0 <= x <= width and 0 <= y <= height else (0, 0, 0)
        for x, y, sure in points
    ]
