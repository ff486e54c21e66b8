"""Fused boxes as a pseudo-labelled data set, in the forms that trainers read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import yaml

from streamfuse.core.batch import Table
from streamfuse.core.digits import left_top_size, shortened
from streamfuse.core.labels import as_given
from streamfuse.files.contents import Id, Image
from streamfuse.files.dataset import Dataset
from streamfuse.files.formats import yolo

NOTICE = "Model-labelled: fused from detectors' outputs by streamfuse, and not checked by a person."


def as_coco(dataset: Dataset, table: Table) -> bytes:
    table = _within_images(dataset, table)
    names = list(dict.fromkeys([*dataset.categories, *table.names]))
    own = [dataset.categories.get(name, as_given(name)) for name in names]
    categories = dict(zip(names, _numbered(own), strict=True))
    images = _numbered([image.id for image in dataset.images])
    columns = table.frames.tolist(), table.labels.tolist(), shortened(table.scores).tolist()
    rows = zip(*columns, *left_top_size(table.boxes), strict=True)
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
            }
            for id, (frame, label, score, *box) in enumerate(rows, 1)
        ],
    }
    return msgspec.json.encode(document) + b"\n"


def as_yolo(dataset: Dataset, table: Table) -> Iterator[tuple[str, bytes]]:
    """A label file for every image, empty or not, and the classes in a data.yaml."""
    ids, listing = yolo.classes_of(dataset, table.names)
    names = b"".join(listing.values()).decode().split("\n")[:-1]
    names = names or [str(id) for id in range(max(ids, default=-1) + 1)]
    text = yaml.safe_dump({"names": dict(enumerate(names))}, allow_unicode=True)
    yield "data.yaml", f"# {NOTICE}\n{text}".encode()
    yield from yolo.write(dataset, _within_images(dataset, table), scored=False)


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
    sizes = [(1, 1) if dataset.normalised else i.size or (np.inf, np.inf) for i in dataset.images]
    ends = np.tile(np.array(sizes, np.float64).reshape(-1, 2), 2)[table.frames]
    boxes = np.clip(table.boxes, 0, ends)
    return replace(table, boxes=boxes).select(np.min(boxes[:, 2:] - boxes[:, :2], axis=1) > 0)
