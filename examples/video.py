"""Fuses a fast detector with a slow one on a video, and draws the result beside each alone."""

import argparse
import contextlib
import itertools
import sys
from pathlib import Path

import cv2
import numpy as np
from detector import hugging_face
from PIL import Image
from video_kafka import through_kafka
from video_pane import Pane

from streamfuse import Detections, Fuser

SUBTRACTORS = {"mog2": cv2.createBackgroundSubtractorMOG2, "knn": cv2.createBackgroundSubtractorKNN}
# A blob is an object if its area lies between these shares of the image.
SMALLEST, LARGEST = 0.0005, 0.25


def motion(subtractor, label):
    """Calls whatever moves a `label`. It is quick, but merges groups and needs a fixed camera."""

    def detect(image):
        moving = np.uint8(subtractor.apply(image) == 255)  # Shadows are 127.
        moving = cv2.morphologyEx(moving, cv2.MORPH_OPEN, np.ones((3, 3)))
        moving = cv2.morphologyEx(moving, cv2.MORPH_CLOSE, np.ones((9, 5)))
        blobs = cv2.connectedComponentsWithStats(moving)[2][1:]
        share = blobs[:, cv2.CC_STAT_AREA] / moving.size
        x, y, width, height, area = blobs[(share > SMALLEST) & (share < LARGEST)].T
        boxes = np.column_stack([x, y, x + width, y + height])
        # The score is the share of the box that moves.
        return Detections(boxes, area / (width * height), names=[label])

    return detect


def load(name, label):
    """A function from one of OpenCV's images to its Detections."""
    if name in SUBTRACTORS:
        return motion(SUBTRACTORS[name](), label)
    detect = hugging_face(name)
    return lambda image: detect(Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)))


def in_process(sources, label):
    """A function from a frame's number and each source's Detections to the fused ones."""
    fuser = Fuser(sources=sources, labels=[label])
    return lambda frame, found: fuser.fuse({name: found.get(name) for name in sources}, frame=frame)


def images_of(video):
    while (image := video.read()[1]) is not None:
        yield image


def count(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add, kinds = parser.add_argument, "mog2, knn, or a detector on the Hugging Face hub"
    add("video", type=Path)
    add("--out", type=Path, default="fused.mp4")
    add("--fast", default="mog2", help=f"runs on every frame: {kinds}")
    add("--slow", default="facebook/detr-resnet-50", help="runs on one frame in each stride")
    add("--stride", type=count, default=5)
    add("--label", default="person", help="what to track")
    add("--zone", type=float, nargs=4, default=(0.35, 0.35, 0.75, 0.7), help="x1 y1 x2 y2, in 0..1")
    add("--frames", type=count, help="stop after so many")
    add("--kafka", metavar="HOST:PORT", help="fuse in `streamfuse run`, through this broker")
    return parser.parse_args()


def main():
    options = parse_options()
    video, label = cv2.VideoCapture(str(options.video)), options.label
    if not video.isOpened():
        sys.exit(f"{options.video}: OpenCV cannot read this as a video")
    if options.out.resolve() == options.video.resolve():
        sys.exit(f"{options.out}: writing there would replace the video")
    fast, slow = load(options.fast, label), load(options.slow, label)
    width, height = (
        int(video.get(cv2.CAP_PROP_FRAME_WIDTH)),
        int(video.get(cv2.CAP_PROP_FRAME_HEIGHT)),
    )
    codec, fps = cv2.VideoWriter.fourcc(*"mp4v"), video.get(cv2.CAP_PROP_FPS)
    out = cv2.VideoWriter(str(options.out), codec, fps, (3 * width, height))
    if not out.isOpened():
        sys.exit(f"{options.out}: OpenCV cannot write a video there")

    with contextlib.ExitStack() as stack:
        stack.callback(out.release)
        if options.kafka:
            strides = {"fast": 1, "slow": options.stride}
            fused = stack.enter_context(through_kafka(options.kafka, strides, label))
        else:
            fused = in_process(["fast", "slow"], label)
        # Each detector alone gets the same tracker, so the panes differ by fusion only.
        fusers = {
            f"{options.fast} alone": in_process(["fast"], label),
            f"{options.slow} alone, 1 frame in {options.stride}": in_process(["slow"], label),
            "fused": fused,
        }
        panes = {fuse: Pane(title, options.zone) for title, fuse in fusers.items()}
        for frame, image in enumerate(itertools.islice(images_of(video), options.frames)):
            found = {"fast": fast(image)}
            if frame % options.stride == 0:
                found["slow"] = slow(image)
            out.write(
                np.hstack([pane.draw(image, fuse(frame, found)) for fuse, pane in panes.items()])
            )
            print(f"frame {frame}", end="\r", file=sys.stderr)
    for pane in panes.values():
        most = max(pane.counts, default=0)
        print(f"{pane.title}: {len(pane.trails)} tracks, and up to {most} in the zone at once")
    print(f"Wrote {options.out}.")


if __name__ == "__main__":
    main()
