"""Simulated data unlike the public sets: a moving car at 10 fps, with cameras and a LiDAR.

The LiDAR's scores are logits, its boxes are too large, and it does not know the rare class.
"""

import numpy as np

from streamfuse.core.batch import Frames, table_of

LABELS = ("car", "pedestrian", "cyclist")
SHARES, SIZES = (0.72, 0.25, 0.03), np.array([(2.2, 1.5), (0.7, 1.75), (1.0, 1.7)])
FOCAL, WIDTH, HORIZON, MOUNTED = 720, 1242, 180, 1.65
# By source: its edge error and its bias as shares of a box, its range in metres, and its labels.
SOURCES = {
    "camera": (0.035, 0.0, 45, 3),
    "wide": (0.06, -0.02, 35, 3),
    "lidar": (0.04, 0.06, 55, 2),
}


def _truth(rng, count):
    objects = count // 4 + 15
    label = rng.choice(len(LABELS), objects, p=SHARES).astype(np.int32)
    time = np.arange(count)[:, None]
    driven = np.cumsum(1 + 0.6 * np.sin(time / 25 + rng.uniform(0, 6)), axis=0)
    ahead = rng.uniform(0, count + 60, objects) - driven
    aside = rng.choice([-1, 1], objects) * rng.uniform(2, 12, objects)
    yaw, pitch = 90 * np.sin(time / 12) + rng.normal(0, 2, time.shape), rng.normal(0, 3, time.shape)
    scale = FOCAL / ahead.clip(1)
    x, bottom = WIDTH / 2 + aside * scale + yaw, HORIZON + MOUNTED * scale + pitch
    width, height = SIZES[label].T[:, None] * scale
    seen = (ahead > 5) & (ahead < 60) & (x > 0) & (x < WIDTH)
    boxes = np.stack([x - width / 2, bottom - height, x + width / 2, bottom], axis=2)[seen]
    frame, which = np.nonzero(seen)
    ones = np.ones(len(frame))
    return table_of(frame, boxes, ones, label[which], LABELS, ignored=ones == 0), ahead[seen]


def _detect(rng, truth, distance, name):
    error, bias, reach, known = SOURCES[name]
    logit = 5 * (1 - distance / reach) + rng.normal(1, 1.5, len(truth))
    found = np.flatnonzero((logit > -1) & (truth.labels < known))
    ghosts = rng.choice(found, len(found) // 3)
    rows, real = np.r_[found, ghosts], np.arange(len(found) + len(ghosts)) < len(found)
    sides = np.tile(truth.boxes[rows, 2:] - truth.boxes[rows, :2], 2)
    noise = rng.normal(0, error, sides.shape) * (0.5 + distance[rows, None] / reach)
    boxes = truth.boxes[rows] + sides * (noise + bias * np.array([-1, -1, 1, 1]))
    boxes[~real] += rng.normal(0, 150, (len(ghosts), 1)) * [1, 0, 1, 0]
    logit = np.where(real, logit[rows], rng.normal(-0.5, 1.2, len(rows)))
    scores = logit if name == "lidar" else 1 / (1 + np.exp(-logit))
    table = table_of(truth.frames[rows], boxes, scores, truth.labels[rows], LABELS[:known])
    return table.select(np.argsort(table.frames, kind="stable"))


def drive(seed, count):
    """The frames, each source's table, and the truth."""
    rng = np.random.default_rng(seed)
    truth, distance = _truth(rng, count)
    frames = Frames(("car",), (True,), np.zeros(count, np.int64), np.arange(count))
    return frames, {name: _detect(rng, truth, distance, name) for name in SOURCES}, truth
