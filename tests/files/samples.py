"""One small scene, saved in every format without the help of the code under test."""

import json

from streamfuse.files import load

SIZE = 200, 100
LABELS = ["cat", "traffic_light"]
CATEGORY_IDS = {"cat": 3, "traffic_light": 16777217}
IMAGE_IDS = {"a": 30, "b": 10, "c": 20}
# Image, label, corners, score. Image "c" is empty.
BOXES = [
    ("a", "cat", (10, 20, 60, 70), 0.9),
    ("a", "traffic_light", (100, 25, 150, 75), 0.5),
    ("b", "cat", (50, 50, 100, 100), 0.25),
]


def save(folder, files):
    """Write {relative path: text, bytes or JSON value}, and return the first path's top."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / next(iter(files)).split("/")[0]


def result(image_id=1, category_id=1, bbox=(1, 2, 3, 4), score=0.5, **more):
    return {
        "image_id": image_id,
        "category_id": category_id,
        "bbox": [*bbox],
        "score": score,
        **more,
    }


def xml(objects, size=SIZE):
    """`objects` are (name, corners) or (name, corners, more XML)."""
    parts = [
        f"<object><name>{name}</name>{''.join(more)}<bndbox><xmin>{box[0]}</xmin>"
        f"<ymin>{box[1]}</ymin><xmax>{box[2]}</xmax><ymax>{box[3]}</ymax></bndbox></object>"
        for name, box, *more in objects
    ]
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{sides}{''.join(parts)}</annotation>"


def coco_results():
    return [
        result(IMAGE_IDS[image], CATEGORY_IDS[label], [x1, y1, x2 - x1, y2 - y1], score)
        for image, label, (x1, y1, x2, y2), score in BOXES
    ]


def coco_annotations():
    return {
        "images": [
            {"id": id, "file_name": f"images/{name}.JPG", "width": SIZE[0], "height": SIZE[1]}
            for name, id in IMAGE_IDS.items()
        ],
        "categories": [{"id": id, "name": name} for name, id in CATEGORY_IDS.items()],
        "annotations": [{"id": id, **row} for id, row in enumerate(coco_results())],
    }


def _voc_annotations():
    return {
        f"xml/{name}.xml": xml([(label, box) for image, label, box, _ in BOXES if image == name])
        for name in IMAGE_IDS
    }


def _voc_results():
    files = {f"voc/comp4_det_test_{label}.txt": "" for label in LABELS}
    for image, label, box, score in BOXES:
        files[f"voc/comp4_det_test_{label}.txt"] += " ".join(map(str, [image, score, *box])) + "\n"
    return files


def _yolo(folder, scored):
    files = {f"{folder}/classes.txt": "\n".join(LABELS)}
    width, height = SIZE
    for image, label, (x1, y1, x2, y2), score in BOXES:
        box = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height
        row = " ".join(map(str, [LABELS.index(label), *box, *[score] * scored]))
        files[f"{folder}/{image}.txt"] = files.get(f"{folder}/{image}.txt", "") + row + "\n"
    return files


TRUTHS = {
    "coco": {"truth.json": coco_annotations()},
    "voc": _voc_annotations(),
    "yolo": _yolo("true", scored=False),
}
SOURCES = {
    "coco": {"results.json": coco_results()},
    "annotations": {"annotations.json": coco_annotations()},
    "voc": _voc_results(),
    "yolo": _yolo("yolo", scored=True),
}


def rows(dataset, table=None):
    """A table, by default the first source's, as (image, label, corners, score)."""
    table = next(iter(dataset.sources.values())) if table is None else table
    columns = table.frames, table.labels, table.boxes.round(6).tolist(), table.scores.tolist()
    return [
        (dataset.images[at].name or dataset.images[at].id, table.names[label], tuple(box), score)
        for at, label, box, score in zip(*columns, strict=True)
    ]


def load_source(folder, files, **options):
    return load({"a": save(folder, files)}, **options)
