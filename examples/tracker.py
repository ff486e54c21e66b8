"""Reads the fused topic, and prints each frame's tracks as a line of JSON."""

import argparse
import asyncio
import contextlib
import json

from aiokafka import AIOKafkaConsumer

from streamfuse import read_fused


def tracks_of(found, min_score):
    """The boxes that have an id are the tracker's output, so a threshold is optional."""
    kept = (found.track_ids >= 0) & (found.scores >= min_score)
    columns = found.track_ids, found.labels, found.boxes, found.velocities
    rows = zip(*(column[kept].tolist() for column in columns), strict=True)
    fields = "id", "label", "box", "velocity"
    return [dict(zip(fields, row, strict=True)) for row in rows]


async def follow(servers, topic, min_score):
    last = {}
    consumer = AIOKafkaConsumer(topic, bootstrap_servers=servers, auto_offset_reset="earliest")
    async with consumer:
        async for record in consumer:
            frame = read_fused(record.value)
            name = frame.epoch, frame.frame
            if name <= last.get(frame.stream, (-1, -1)):
                continue  # The discard rule: a replica that stalled can repeat a frame.
            last[frame.stream] = name
            about = {"stream": frame.stream, "epoch": frame.epoch, "frame": frame.frame}
            print(
                json.dumps({**about, "tracks": tracks_of(frame.detections, min_score)}), flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", default="localhost:9092")
    parser.add_argument("--topic", default="detections.fused")
    parser.add_argument("--min-score", type=float, default=0)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(follow(**vars(parser.parse_args())))
