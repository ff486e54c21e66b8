"""Reads the fused topic, and prints each frame's tracks as a line of JSON."""

import argparse
import asyncio
import contextlib
import itertools
import json

import numpy as np
from aiokafka import AIOKafkaConsumer

from streamfuse import read_fused


class Tracker:
    """Gives each box the id of the last frame's box that it overlaps most, or a new one."""

    def __init__(self):
        self.ids, self.tracks = itertools.count(1), []

    def update(self, boxes, labels):
        free, self.tracks = self.tracks, []
        for box, label in zip(boxes, labels, strict=True):
            near = [old for old in free if old["label"] == label and iou(old["box"], box) > 0.3]
            if near:
                free.remove(best := max(near, key=lambda old: iou(old["box"], box)))
            id = best["id"] if near else next(self.ids)
            self.tracks.append({"id": id, "label": label, "box": box})
        return self.tracks


def iou(a, b):
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


async def follow(servers, topic, min_score):
    last, trackers = {}, {}
    consumer = AIOKafkaConsumer(topic, bootstrap_servers=servers, auto_offset_reset="earliest")
    async with consumer:
        async for record in consumer:
            frame = read_fused(record.value)
            name, before = (frame.epoch, frame.frame), last.get(frame.stream, (-1, -1))
            if name <= before:
                continue  # The discard rule: a replica that stalled can repeat a frame.
            last[frame.stream] = name
            if frame.epoch != before[0]:
                trackers[frame.stream] = Tracker()  # The camera restarted, or is new.

            found = frame.detections
            sure = found.scores >= min_score
            boxes, labels = found.boxes[sure].tolist(), found.labels[sure].tolist()
            tracks = trackers[frame.stream].update(boxes, labels)
            about = {"stream": frame.stream, "epoch": frame.epoch, "frame": frame.frame}
            print(json.dumps({**about, "tracks": tracks}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", default="localhost:9092")
    parser.add_argument("--topic", default="detections.fused")
    parser.add_argument("--min-score", type=float, default=0.4)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(follow(**vars(parser.parse_args())))
