"""Reads the fused topic, and prints each frame's tracks as a line of JSON."""

import argparse
import asyncio
import contextlib
import json

from aiokafka import AIOKafkaConsumer

from streamfuse import read_fused


def tracks_of(found):
    """The boxes that have an id are the tracker's output, and need no threshold."""
    columns = found.track_ids, found.labels, found.boxes, found.velocities
    rows = zip(*(column.tolist() for column in columns), strict=True)
    fields = "id", "label", "box", "velocity"
    return [dict(zip(fields, row, strict=True)) for row in rows if row[0] >= 0]


async def follow(servers, topic):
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
            print(json.dumps({**about, "tracks": tracks_of(frame.detections)}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", default="localhost:9092")
    parser.add_argument("--topic", default="detections.fused")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(follow(**vars(parser.parse_args())))
