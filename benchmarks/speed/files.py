"""Each file format through `fuse` and `evaluate`, on a simulated input and one ten times larger."""

import contextlib
import gc
import io
import json
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.turns import cpu_seconds
from streamfuse.cli import app
from streamfuse.core.garbage import GC_THRESHOLD
from streamfuse.core.masks import checked_masks

SOURCES, BOXES, SIDE = ("a", "b", "c"), 25, 1200
CLASSES = "Car", "Pedestrian", "Cyclist"
RING = np.exp(2j * np.pi * np.arange(20) / 20).view(float).reshape(-1, 2)
POSE = np.random.default_rng(0).uniform(0.1, 0.9, (17, 2))


def simulated(images, source):
    """By image: each box's class, score and corners. All sources see the same objects."""
    scene, own = np.random.default_rng(0), np.random.default_rng([*source.encode()])
    for _ in range(images):
        corners = scene.uniform(20, SIDE - 100, (BOXES, 2))
        boxes = np.c_[corners, corners + 60] + own.normal(0, 3, (BOXES, 4))
        labels, scores = scene.integers(len(CLASSES), size=BOXES), own.random(BOXES).round(4)
        yield [*zip(labels.tolist(), scores.tolist(), boxes.round(2), strict=True)]


def sized(box):
    return np.r_[box[:2], box[2:] - box[:2]].round(2).tolist()


def centred(box):
    return np.r_[box[:2] + box[2:], 2 * (box[2:] - box[:2])] / 2 / SIDE


def quadrilateral(box):
    return box[[0, 1, 2, 1, 2, 3, 0, 3]] + [2, 0, 0, 2, -2, 0, 0, -2]


def outline(box, score):
    """As a model's, the outlines of a file differ in length."""
    ring = RING[: 16 + int(5 * score)]
    return (box[:2] + (1 + ring) / 2 * (box[2:] - box[:2])).ravel().round(2)


def skeleton(box, side=1):
    return np.c_[(box[:2] + POSE * (box[2:] - box[:2])) / side, POSE[:, 0]].ravel().round(5)


def line(*parts, between=" "):
    fields = (each for part in parts for each in np.atleast_1d(part).tolist())
    return between.join(each if isinstance(each, str) else f"{each:g}" for each in fields) + "\n"


# A format gives the texts of an image, each with the file that it is added to.


def coco(at, rows, true, more=lambda *_: {}):
    for label, score, box in rows:
        row = {"image_id": at, "category_id": label, "bbox": sized(box)}
        yield "all.json", json.dumps(row | ({} if true else {"score": score} | more(box, score)))


def run_lengths(box, score):
    [mask] = checked_masks([[outline(box, score)]], width=SIDE, height=SIDE)
    return {"segmentation": {"size": mask.size, "counts": mask.counts}}


def yolo(at, rows, true, numbers=lambda box, _: centred(box)):
    for label, score, box in rows:
        own = [centred(box)] if true else [numbers(box, score), score]
        yield f"{at:06}.txt", line(label, *own)


def voc(at, rows, true):
    if not true:
        for label, score, box in rows:
            yield f"comp4_det_test_{CLASSES[label]}.txt", line(f"{at:06}", score, box)
        return
    edges = "".join(f"<{edge}>{{}}</{edge}>" for edge in ("xmin", "ymin", "xmax", "ymax"))
    one = f"<object><name>{{}}</name><bndbox>{edges}</bndbox></object>"
    objects = "".join(one.format(CLASSES[label], *box) for label, _, box in rows)
    yield f"{at:06}.xml", f"<annotation>{objects}</annotation>"


def mot(at, rows, true):
    for id, (_, score, box) in enumerate(rows, 1):
        own = (id, sized(box), 1, 1, 1) if true else (-1, sized(box), score, -1, -1, -1)
        yield "video.txt", line(at + 1, *own, between=",")


def kitti(at, rows, true):
    for label, score, box in rows:
        in_space = 1.5, 2, 4, box[0] / 15, 1, box[1] / 15, 0.5
        yield f"{at:06}.txt", line(CLASSES[label], 0, 0, 0, box, in_space, *[score] * (not true))


def dota(at, rows, true):
    for label, score, box in rows:
        if true:
            yield f"P{at}.txt", line(quadrilateral(box), CLASSES[label], 0)
        else:
            yield f"Task1_{CLASSES[label]}.txt", line(f"P{at}", score, quadrilateral(box))


def kaggle(at, rows, true):
    if true:
        yield from coco(at, rows, true)
        return
    header = "image_id,PredictionString\n" * (not at)
    yield "all.csv", f"{header}{at}," + line(*(part for row in rows for part in row))


def messages(at, rows, true):
    labels, scores, boxes = zip(*rows, strict=True)
    columns = {"boxes": np.array(boxes).tolist(), "scores": scores, "labels": labels}
    yield "all.jsonl", json.dumps({"stream": "cam", "frame": at, **columns}) + "\n"


# By title: the format, the images of the smaller input, and the ending of the output's path.
CASES = {
    "COCO": (coco, 400, ".json"),
    "YOLO": (yolo, 400, ""),
    "VOC": (voc, 400, ""),
    "MOT": (mot, 400, ""),
    "KITTI": (kitti, 400, ""),
    "DOTA": (dota, 400, ""),
    "Kaggle": (kaggle, 400, ".json"),
    "messages": (messages, 400, ".json"),
    "COCO attributes": (partial(coco, more=lambda *_: {"colour": "red"}), 100, ".json"),
    "COCO run lengths": (partial(coco, more=run_lengths), 50, ".json"),
    "COCO polygons": (
        partial(coco, more=lambda *row: {"segmentation": [outline(*row).tolist()]}),
        50,
        ".json",
    ),
    "COCO key points": (
        partial(coco, more=lambda box, _: {"keypoints": skeleton(box).tolist()}),
        50,
        ".json",
    ),
    "YOLO polygons": (partial(yolo, numbers=lambda *row: outline(*row) / SIDE), 50, ""),
    "YOLO key points": (
        partial(yolo, numbers=lambda box, _: np.r_[centred(box), skeleton(box, SIDE)]),
        50,
        "",
    ),
}


def write_inputs(folder, format, images):
    for source in (*SOURCES, "truth"):
        texts, true = {}, source == "truth"
        for at, rows in enumerate(simulated(images, source)):
            for name, text in format(at, rows, true):
                texts.setdefault(name, []).append(text)
        (folder / source).mkdir(parents=True)
        for name, parts in texts.items():
            text = f"[{','.join(parts)}]" if name == "all.json" else "".join(parts)
            if name == "all.json" and true:
                listed = [{"id": at, "width": SIDE, "height": SIDE} for at in range(images)]
                text = f'{{"images": {json.dumps(listed)}, "annotations": {text}}}'
            (folder / source / name).write_text(text)


def commands(folder, title):
    """The arguments of each."""

    def path(source):
        return next((folder / source).glob("all.*"), folder / source)

    given = [f"--source={source}={path(source)}" for source in SOURCES]
    given += ["--shape=oriented"] * (title == "DOTA")
    frames = [f"--frames={path('truth')}"] * title.startswith("COCO")
    return {
        "fuse": ["fuse", *given, *frames, f"--out={folder}/fused{CASES[title][2]}"],
        "evaluate": ["evaluate", *given, f"--truth={path('truth')}"],
    }


def quietly(arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        app(arguments, standalone_mode=False)


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def costs(title):
    """Without starting up, which would hide how they grow."""
    (format, small, _), found = CASES[title], {}
    for size, images in {"": small, ", ten times": 10 * small}.items():
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(Path(scratch), format, images)
            for name, arguments in commands(Path(scratch), title).items():
                work, boxes = partial(quietly, arguments), images * BOXES * len(SOURCES)
                seconds = min(cpu_seconds(work) for _ in range(1 if size else 3))
                found[f"{name}, us a box{size}"] = 1e6 * seconds / boxes
                found[f"{name}, bytes a box{size}"] = peak_bytes(work) / boxes
    return found


def run(bench):
    before = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)  # As `streamfuse.cli.main` does.
    found = bench.take_turns("Files of three sources", {t: partial(costs, t) for t in CASES})
    gc.set_threshold(*before)
    for what in "us a box", "bytes a box":
        own = [name for name in found if name.endswith(what)]
        growth, name = max((found[f"{name}, ten times"] / found[name], name) for name in own)
        bench.check(f"the worst growth on ten times the input: {name}", growth, most=2, aim=1)
