"""The pipeline that a team would write itself: aiokafka, a dict, supervision's fusion, ByteTrack.

`python peers.py KIND SERVERS FRAMES OUTPUT INPUT...` prints its frames a CPU-second.
It has no timeouts, weights, model or checkpoints, all of which would only slow it.
"""

import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

with warnings.catch_warnings(action="ignore"):
    import supervision as sv

Message = dict[str, Any]


def to_supervision(message: Message) -> sv.Detections:
    scores = np.frombuffer(message["scores"], np.float32)
    return sv.Detections(
        np.frombuffer(message["boxes"], np.float32).reshape(-1, 4),
        # One detector's scores are margins.
        confidence=scores.clip(0.01, 1),
        class_id=np.frombuffer(message["labels"], np.int16),
    )


def to_message(about: Message, found: sv.Detections, **more: Any) -> Message:
    columns = {"boxes": found.xyxy, "scores": found.confidence, "labels": found.class_id, **more}
    return about | {name: column.tobytes() for name, column in columns.items()}


def fused(parts: list[Message]) -> sv.Detections:
    return sv.Detections.fuse(*map(to_supervision, parts), threshold=0.55)


def fuse(parts: list[Message]) -> Message:
    return to_message(parts[0], fused(parts))


def tracking() -> Callable[[list[Message]], Message]:
    """With a tracker for each stream. supervision's ByteTrack has moved to `trackers`."""
    from trackers import ByteTrackTracker

    trackers: defaultdict[str, Any] = defaultdict(ByteTrackTracker)

    def track(parts: list[Message]) -> Message:
        tracked = trackers[parts[0]["stream"]].update(fused(parts))
        return to_message(parts[0], tracked, track_ids=tracked.tracker_id)

    return track


def join(parts: list[Message]) -> Message:
    """No fusion: the most that any pipeline on this client could do."""
    columns = ("boxes", "scores", "labels")
    return parts[0] | {name: b"".join([part[name] for part in parts]) for name in columns}


async def pipeline(
    combine: Callable[[list[Message]], Message],
    servers: str,
    frames: int,
    output: str,
    *inputs: str,
) -> float:
    consumer = AIOKafkaConsumer(*inputs, bootstrap_servers=servers, auto_offset_reset="earliest")
    # Lingering is quicker on a backlog; without an end to reach, it runs for the least latency.
    linger, frames = (5, frames) if frames else (0, sys.maxsize)
    producer = AIOKafkaProducer(bootstrap_servers=servers, linger_ms=linger, max_batch_size=1 << 19)
    waiting: dict[tuple[str, int], list[Message]] = {}
    async with consumer, producer:
        await producer.partitions_for(output)
        began, done = time.process_time(), 0
        while done < frames:
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record in records:
                    message = msgpack.unpackb(record.value)
                    name = message["stream"], message["frame"]
                    parts = waiting.setdefault(name, [])
                    parts.append(message)
                    if len(parts) == len(inputs):
                        value = msgpack.packb(combine(waiting.pop(name)))
                        await producer.send(output, value, record.key)
                        done += 1
        await producer.flush()
        return done / (time.process_time() - began)


if __name__ == "__main__":
    kind, servers, frames, *topics = sys.argv[1:]
    combine = tracking() if kind == "track" else {"fuse": fuse, "join": join}[kind]
    print(uvloop.run(pipeline(combine, servers, int(frames), *topics)))
