"""The same MOT17 boxes through the service in each format, against our packed message."""

import json
import struct
from contextlib import ExitStack
from functools import cache, partial
from uuid import NAMESPACE_OID, uuid5

import numpy as np

from benchmarks import workload
from benchmarks.speed import backlog
from tests.wire import senders

CAMERAS, FRAMES = 20, 1000
PACKED = "our packed message"


@cache
def columns(source, at):
    message = workload.messages()[source][at]
    scores = np.frombuffer(message["scores"], "f4")
    return np.frombuffer(message["boxes"], "f4"), scores, ["person"] * len(scores)


def written(write, source, camera, frame):
    return write(f"cam-{camera}", frame, *columns(source, workload.place(camera, frame)))


def protobuf(stream, frame, boxes, scores, labels):
    """DeepStream's `nv.Frame`, without a tracker."""
    objects = [
        senders.field(1, str(senders.UNTRACKED).encode())
        + senders.field(2, struct.pack("<" + "Bf" * 4, 13, x1, 21, y1, 29, x2, 37, y2))
        + senders.field(3, label.encode())
        + struct.pack("<Bf", 37, score)
        for (x1, y1, x2, y2), score, label in zip(
            boxes.reshape(-1, 4).tolist(), scores.tolist(), labels, strict=True
        )
    ]
    about = b"\n\x034.0" + senders.field(2, b"%d" % frame) + senders.field(4, stream.encode())
    return about + b"".join(senders.field(5, each) for each in objects)


def roboflow_with_ids(stream, frame, *found):
    """The server gives each response and each box a UUID."""
    sent = json.loads(senders.roboflow(stream, frame, *found))
    for at, each in enumerate(sent["predictions"]):
        each["detection_id"] = str(uuid5(NAMESPACE_OID, f"{stream} {frame} {at} {each['x']}"))
    inference_id = str(uuid5(NAMESPACE_OID, f"{stream} {frame}"))
    return json.dumps({"inference_id": inference_id} | sent).encode()


def dlstreamer_with_ids(*frame):
    sent = json.loads(senders.dlstreamer(*frame))
    for at, each in enumerate(sent["objects"]):
        each["region_id"] = at
    return json.dumps(sent).encode()


DEEPSTREAM = {"format": "deepstream"}
# By title: a source's settings, and the value for a source, camera and frame.
WRITERS = {PACKED: ({}, workload.value)} | {
    title: (settings, partial(written, write))
    for title, (settings, write) in {
        "our message as JSON": ({}, senders.native),
        "Ultralytics": ({"format": "ultralytics"}, senders.ultralytics),
        "Roboflow": ({"format": "roboflow"}, senders.roboflow),
        "Roboflow with detection ids": ({"format": "roboflow"}, roboflow_with_ids),
        "DL Streamer, matched by time": ({"format": "dlstreamer"}, senders.dlstreamer),
        "DL Streamer with region ids": ({"format": "dlstreamer"}, dlstreamer_with_ids),
        "DeepStream": (DEEPSTREAM, partial(senders.deepstream, tracked=False)),
        "DeepStream with track ids": (DEEPSTREAM, senders.deepstream),
        "DeepStream's protobuf": (DEEPSTREAM, protobuf),
        "custom": ({"format": "custom", "paths": senders.CUSTOM_PATHS}, senders.custom),
    }.items()
}


def run(bench):
    def speed(site, given):
        settings = {"sources": dict.fromkeys(workload.SOURCES, given), "alignment": {"fps": 30}}
        return backlog.drain(site, CAMERAS * FRAMES, **settings)["frames a CPU-second"]

    with workload.broker() as broker, ExitStack() as sites:
        contenders = {}
        for title, (given, write) in WRITERS.items():
            site = sites.enter_context(workload.deployment(broker))
            workload.fill(site, CAMERAS, FRAMES, write)
            contenders[title] = partial(speed, site, given)
        found = bench.take_turns("MOT17 in each format, frames a CPU-second", contenders)
    packed = found.pop(PACKED)
    for title, its in found.items():
        bench.check(f"{title}, x {PACKED}", its / packed, 0.5, aim=0.7)
