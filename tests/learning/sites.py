"""Simulated sites whose detectors are nothing alike. Each gives, frame by frame, what they send."""

import numpy as np

from streamfuse import Detections, Fuser
from streamfuse.shapes.box import Box


def walkers(frame, count=4):
    """People who cross the near part of a 1920x1080 image, back and forth."""
    lanes = np.arange(count)
    x = 100 + abs((3.0 * frame + 830 * lanes) % 3200 - 1600)
    y = 500 + 400 * lanes / count
    return np.c_[x, y, x + 60, y + 160]


def far_cars(frame):
    x = 700 + (2.0 * frame + np.array([0, 190])) % 400
    return np.c_[x, [100, 140], x + 50, [130, 170]]


def padded(boxes, wide, tall):
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    return np.c_[centres - halves * (wide, tall), centres + halves * (wide, tall)]


def report(rng, *things, jitter=0.015, names=None):
    """Each of `things` is boxes, their score and their label."""
    if not things:
        return Detections(names=names)
    boxes = np.vstack([np.reshape(boxes, (-1, 4)) for boxes, _, _ in things]).astype(float)
    each = [(score, label) for boxes, score, label in things for _ in np.reshape(boxes, (-1, 4))]
    boxes += rng.normal(0, jitter, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    scores = [score + rng.uniform(-0.01, 0.01) for score, _ in each]
    return Detections(boxes, scores, [label for _, label in each], names)


def frames_of(site, count, seed=0):
    rng = np.random.default_rng(seed)
    return [site(frame, rng) for frame in range(count)]


def fused(frames, fuser=None, numbered=True):
    fuser = fuser or Fuser()
    return [fuser.fuse(each, frame=at if numbered else None) for at, each in enumerate(frames)]


def scores_on(result, box, label=None, iou=0.5):
    """The scores of the fused boxes on one spot, best first."""
    there = Box(*result.boxes.T.astype(float)).similarity(Box(*map(float, box))) > iou
    named = [label in (None, str(each)) for each in result.labels]
    return result.scores[there & np.array(named, bool)].tolist()


def score_on(result, box, label=None, iou=0.5):
    return max(scores_on(result, box, label, iou), default=0.0)
