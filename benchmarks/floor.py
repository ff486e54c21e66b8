"""Fuses Wildtrack's seven cameras on the floor, through the service on its in-memory log.

The data set has no detections. They are simulated from its boxes, with misses, jitter and false
boxes. Each contender's threshold is chosen on the first half of the frames, and scored on the rest.
"""

import json
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from benchmarks.splits import DATA
from tests.service.in_memory import InMemory
from tests.wire.senders import SIZE, native

CAMERAS = [f"CVLab{n}" for n in (1, 2, 3, 4)] + [f"IDIAP{n}" for n in (1, 2, 3)]
# In centimetres, like all of the floor.
LOW, HIGH, RADIUS = np.array([-300, -900]), np.array([900, 2700]), 50
MISSED, JITTER, FALSE_BOXES = 0.25, 0.04, 2.0
KNOCKED_AT, KNOCK_DEGREES = 100, 5


class Score(NamedTuple):
    f1: float
    precision: float
    recall: float


def homography(folder, camera, turned=0):
    """From the image to the floor, as if the camera had turned by so many degrees."""

    def numbers(kind, path):
        file = next((folder / "calibrations" / kind).glob(f"*{camera}.xml"))
        return np.array(ElementTree.parse(file).find(path).text.split(), float)

    rotation = Rotation.from_rotvec(numbers("extrinsic", "rvec")).as_matrix()
    turn = Rotation.from_euler("y", turned, degrees=True).as_matrix()
    lens = numbers("intrinsic_zero", "camera_matrix/data").reshape(3, 3)
    return np.linalg.inv(lens @ turn @ np.c_[rotation[:, :2], numbers("extrinsic", "tvec")])


def mapped(matrix, points):
    found = np.c_[points, np.ones(len(points))] @ matrix.T
    return found[:, :2] / found[:, 2:]


def feet(boxes):
    return np.c_[(boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 3]]


@cache
def scene(folder):
    """By frame: the true positions; and by camera, simulated boxes and scores."""
    random, truth, boxes = np.random.default_rng(0), [], []
    for file in sorted((folder / "annotations_positions").glob("*.json")):
        people = json.loads(file.read_text())
        truth.append(LOW + 2.5 * np.array([divmod(p["positionID"], 480)[::-1] for p in people]))
        edges = [
            [[v[k] for k in ("xmin", "ymin", "xmax", "ymax")] for v in p["views"]] for p in people
        ]
        boxes.append(
            [view[view[:, 2] > view[:, 0]] for view in np.array(edges, float).swapaxes(0, 1)]
        )
    anywhere = [np.concatenate(views) for views in zip(*boxes, strict=True)]
    return truth, [
        [detect(*pair, random) for pair in zip(views, anywhere, strict=True)] for views in boxes
    ]


def detect(true, anywhere, random):
    """A false box lies where somebody stands at some other time."""
    found, false = true[random.random(len(true)) > MISSED], random.poisson(FALSE_BOXES)
    boxes = np.r_[found, anywhere[random.integers(len(anywhere), size=false)]]
    boxes += np.tile(boxes[:, 2:] - boxes[:, :2], 2) * random.normal(0, JITTER, boxes.shape)
    boxes = boxes.clip(0, SIZE * 2)
    scores = 1 / (
        1 + np.exp(-np.r_[random.normal(1.5, 1.2, len(found)), random.normal(0, 1.2, false)])
    )
    whole = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    return boxes[whole], scores[whole]


def fuse(folder, knocked=None):
    area = [[LOW[0], LOW[1]], [HIGH[0], LOW[1]], [HIGH[0], HIGH[1]], [LOW[0], HIGH[1]]]
    sources = {
        name: {
            "stream": "square",
            "geometry": {
                "size": list(SIZE),
                "homography": homography(folder, name).tolist(),
                "area": (np.array(area) + RADIUS * np.sign(area)).tolist(),
            },
        }
        for name in CAMERAS
    }
    with tempfile.TemporaryDirectory() as scratch:
        partitions = dict.fromkeys(CAMERAS, 1)
        site = InMemory(Path(scratch), None, partitions, sources=sources, floor={"radius": RADIUS})
        for frame, views in enumerate(scene(folder)[1]):
            for at, (name, (boxes, scores)) in enumerate(zip(CAMERAS, views, strict=True)):
                if at == knocked and frame >= KNOCKED_AT:
                    turned = np.linalg.inv(homography(folder, name, KNOCK_DEGREES))
                    moved = mapped(turned @ homography(folder, name), feet(boxes)) - feet(boxes)
                    boxes = boxes + np.tile(moved, 2)
                value = native(name, frame, boxes, scores, ["person"] * len(scores))
                site.send_value(name, name, value)
        site.start()
        return site.wait_for(len(scene(folder)[0]))


def weights(folder, knocked=None):
    return [list(frame.detections.weights.values()) for frame in fuse(folder, knocked)]


def suppressed(points, scores, radius):
    kept, apart = [], cdist(points, points) > radius
    for at in np.argsort(-scores):
        if apart[at, kept].all():
            kept.append(at)
    return points[kept], scores[kept]


def score_at(truth, found, threshold):
    hits = claimed = 0
    for true, (points, scores) in zip(truth, found, strict=True):
        near = cdist(true, points[scores >= threshold]) <= RADIUS
        hits += near[linear_sum_assignment(near, maximize=True)].sum()
        claimed += near.shape[1]
    people = sum(map(len, truth))
    return Score(2 * hits / (claimed + people), hits / max(claimed, 1), hits / people)


def held_out(truth, *variants):
    half = len(truth) // 2
    tried = [(found, threshold) for found in variants for threshold in np.arange(0, 1, 0.05)]
    found, threshold = max(tried, key=lambda t: score_at(truth[:half], t[0][:half], t[1]))
    return score_at(truth[half:], found[half:], threshold)


def compare(folder):
    truth, detections = scene(folder)
    single = {}
    for at, name in enumerate(CAMERAS):
        matrix, single[name] = homography(folder, name), []
        for boxes, scores in (views[at] for views in detections):
            # The same rules as in fusion: within the area, and with the feet in the image.
            points = mapped(matrix, feet(boxes))
            inside = ((points >= LOW - RADIUS) & (points <= HIGH + RADIUS)).all(axis=1)
            inside &= boxes[:, 3] < 0.99 * SIZE[1]
            single[name].append((points[inside], scores[inside]))
    union = [
        [*map(np.concatenate, zip(*views, strict=True))]
        for views in zip(*single.values(), strict=True)
    ]
    unions = [[suppressed(*frame, radius) for frame in union] for radius in (50, 75, 100, 150)]
    return {
        "the best single camera": max(held_out(truth, found) for found in single.values()),
        "the union, duplicates suppressed": held_out(truth, *unions),
        "streamfuse": held_out(truth, [(f.positions, f.detections.scores) for f in fuse(folder)]),
    }


def main():
    folder = DATA / "wildtrack"
    print(f"{'simulated detectors, at 0.5 m':34}     F1  precision  recall")
    for name, score in compare(folder).items():
        print(f"{name:34}{score.f1:7.3f}{score.precision:11.3f}{score.recall:8.3f}")
    print(f"healthy: {np.mean(np.array(weights(folder)) < 1):.1%} of all weights are below 1")
    for at, name in enumerate(CAMERAS):
        found = np.array(weights(folder, at))[KNOCKED_AT:]
        lost = min(np.flatnonzero(found[:, at] < 0.01), default=np.inf)
        stays, others = np.mean(found[:, at] < 0.01), np.mean(np.delete(found, at, axis=1) < 1)
        print(
            f"{name} turned by {KNOCK_DEGREES} degrees: weight lost after {lost} frames, and for "
            f"{stays:.0%} of all; {others:.1%} of the others' are below 1"
        )


if __name__ == "__main__":
    main()
