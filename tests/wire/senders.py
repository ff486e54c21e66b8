"""Writes boxes as each kind of detector would, from its own documentation."""

import json

import msgpack
import numpy as np

SIZE = 1920, 1080
UNTRACKED = (1 << 64) - 1


def _rows(boxes, scores, labels, scale=1):
    boxes = (scale * np.array(boxes, float).reshape(-1, 4)).round(3).tolist()
    return zip(boxes, np.array(scores, float).round(6).tolist(), labels, strict=True)


def native(stream, frame, boxes, scores, labels, pack=json.dumps, **more):
    rows = list(_rows(boxes, scores, labels))
    columns = {
        name: [row[at] for row in rows] for at, name in enumerate(("boxes", "scores", "labels"))
    }
    value = pack({"stream": stream, "frame": frame, **columns, **more})
    return value if isinstance(value, bytes) else value.encode()


def listed_msgpack(*frame):
    return native(*frame, pack=msgpack.packb)


def field(number, body):
    """A protobuf field of bytes, whose length fits two groups of seven bits."""
    return bytes([number << 3 | 2, len(body) & 127 | 128, len(body) >> 7]) + body


def deepstream(stream, frame, boxes, scores, labels, tracked=True):
    objects = [
        "|".join(map(str, [track if tracked else UNTRACKED, *box, label, "#", *[""] * 6, score]))
        for track, (box, score, label) in enumerate(_rows(boxes, scores, labels))
    ]
    about = {"version": "4.0", "id": str(frame), "@timestamp": "2026-03-09T14:02:11.367Z"}
    return json.dumps({**about, "sensorId": stream, "objects": objects}).encode()


def dlstreamer(stream, frame, boxes, scores, labels, late=0.0, fps=30):
    width, height = SIZE
    objects = [
        {
            "x": round(x1),
            "y": round(y1),
            "w": round(x2 - x1),
            "h": round(y2 - y1),
            "roi_type": label,
            "detection": {
                "bounding_box": {
                    "x_min": x1 / width,
                    "y_min": y1 / height,
                    "x_max": x2 / width,
                    "y_max": y2 / height,
                },
                "confidence": score,
                "label": label,
                "label_id": 0,
            },
        }
        for (x1, y1, x2, y2), score, label in _rows(boxes, scores, labels)
    ]
    about = {"resolution": {"width": width, "height": height}, "source": stream}
    timestamp = max(round(1e9 * (frame / fps + late)), 0)
    return json.dumps({**about, "timestamp": timestamp, "objects": objects}).encode()


def ultralytics(stream, frame, boxes, scores, labels):
    found = [
        {"name": label, "class": 0, "confidence": score}
        | {"box": dict(zip(("x1", "y1", "x2", "y2"), box, strict=True))}
        for box, score, label in _rows(boxes, scores, labels)
    ]
    return json.dumps({"stream": stream, "frame": frame, "detections": found}).encode()


def roboflow(stream, frame, boxes, scores, labels, scale=1):
    """The stream is left to the key."""
    found = [
        {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}
        | {"confidence": score, "class": label, "class_id": 0}
        for (x1, y1, x2, y2), score, label in _rows(boxes, scores, labels, scale)
    ]
    image = {"width": round(scale * SIZE[0]), "height": round(scale * SIZE[1])}
    about = {"image": image, "frame_id": frame, "time": 0.021}
    return json.dumps({**about, "predictions": found}).encode()


def custom(stream, frame, boxes, scores, labels):
    found = [
        {"bbox": box, "score": score, "label": label}
        for box, score, label in _rows(boxes, scores, labels)
    ]
    return json.dumps({"camera": {"id": stream}, "seq": frame, "detections": found}).encode()


CUSTOM_PATHS = {"stream": "camera.id", "frame": "seq", "objects": "detections"}
CUSTOM_PATHS |= {"box": "bbox", "score": "score", "label": "label"}

SENDERS = {
    "streamfuse": native,
    "deepstream": deepstream,
    "dlstreamer": dlstreamer,
    "ultralytics": ultralytics,
    "roboflow": roboflow,
}
