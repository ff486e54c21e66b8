"""A simulated video of three classes, to be saved in any order of columns."""

import numpy as np

from streamfuse.files import load
from tests.files.samples import result, save

WIDTH, HEIGHT, FRAMES = 640, 480, 12
NAMES = ["head", "helmet", "person"]


def objects():
    """Each object of each frame, under every name that a column can have."""
    random, found = np.random.default_rng(0), []
    for id in range(6):
        x, y = 20 + 85 * id, int(random.integers(20, 300))
        w, h = (int(side) for side in random.integers((30, 50), (60, 120)))
        for frame in range(1, FRAMES + 1):
            left, top, label = x + 4 * frame, y + 3 * frame, id % 3
            pixels = {"left": left, "top": top, "right": left + w, "bottom": top + h}
            pixels |= {"width": w, "height": h, "cx": left + w / 2, "cy": top + h / 2}
            shares = zip(pixels.items(), [WIDTH, HEIGHT] * 4, strict=True)
            found.append(
                pixels
                | {f"n{name}": round(value / side, 7) for (name, value), side in shares}
                | {"frame": frame, "frame0": frame - 1, "id": id + 1, "image": f"cam_{frame}"}
                | {"label": label, "label1": label + 1, "name": NAMES[label]}
                | {"score": round(random.uniform(0.3, 0.95), 3)}
            )
    return sorted(found, key=lambda each: each["frame"])


OBJECTS = objects()


def one_file(row, name="cam.txt", header="", objects=OBJECTS):
    return {name: header + "".join(row.format(**each) + "\n" for each in objects)}


def by(key, row, name="d/{}.txt", objects=OBJECTS):
    """A file for each value of `key`."""
    files = {}
    for each in objects:
        path = name.format(each[key])
        files[path] = files.get(path, "") + row.format(**each) + "\n"
    return files


def results(label="label1", box=("left", "top", "width", "height"), image="frame", **more):
    fields = ({key: value.format(**each) for key, value in more.items()} for each in OBJECTS)
    return [
        result(each[image], each[label], [each[name] for name in box], each["score"], **extra)
        for each, extra in zip(OBJECTS, fields, strict=True)
    ]


def coco(first_id=1, video=False, file="cam_{}.jpg", **options):
    images = [
        {"id": at, "file_name": file.format(at), "width": WIDTH, "height": HEIGHT}
        | ({"video_id": "cam", "frame_id": at} if video else {})
        for at in range(1, FRAMES + 1)
    ]
    return {
        "images": images,
        "categories": [{"id": id, "name": name} for id, name in enumerate(NAMES, first_id)],
        "annotations": results("label1" if first_id else "label", **options),
    }


def read(folder, source, format=None, truth=None, **options):
    truth = save(folder / "true", truth or {"t.json": coco()})
    formats = {"a": format} if format else {}
    return load({"a": save(folder, source)}, truth=truth, formats=formats, **options)


def is_the_scene(dataset, labelled=True, scored=True):
    """Whether source "a" holds exactly the objects, on their frames."""
    table = dataset.sources["a"]
    found = sorted(
        (frame, *box, table.names[label] * labelled, score * scored)
        for frame, box, label, score in zip(
            table.frames, table.boxes.round(2).tolist(), table.labels, table.scores, strict=True
        )
    )
    box = "left", "top", "right", "bottom"
    return found == sorted(
        (x["frame"] - 1, *map(x.get, box), x["name"] * labelled, x["score"] * scored)
        for x in OBJECTS
    )
