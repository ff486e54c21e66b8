"""Reads the output topic for a person to look at."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator

import msgspec

from streamfuse.bus.kafka import clients, topics
from streamfuse.bus.kafka.fetcher import Fetcher
from streamfuse.core.details import KINDS
from streamfuse.service.access import access
from streamfuse.service.settings.schema import Settings
from streamfuse.shapes.catalog import envelopes
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.fused import FusedFrame, read_fused, with_nulls
from streamfuse.wire.messages import field_for

log = logging.getLogger(__name__)

_COLUMNS = "boxes", "scores", "quality", "labels", "members", "carried", "track_ids", "velocities"


async def fused_frames(settings: Settings, from_start: bool) -> AsyncGenerator[FusedFrame, None]:
    login, topic = access(settings.kafka), settings.output.topic
    async with clients.admin(login) as admin:
        if topic not in (counts := await topics.partition_counts(admin)):
            log.warning("waiting for the topic %s, which `streamfuse run` creates", topic)
            from_start = True
        while topic not in counts:
            await asyncio.sleep(0.5)
            counts = await topics.partition_counts(admin)
    async with Fetcher.connected(login) as fetcher:
        tps = [(topic, number) for number in range(counts[topic])]
        fetcher.follow(await fetcher.offsets(tps, "earliest" if from_start else "latest"))
        while True:
            for fetched in await fetcher.fetch(1, ()):
                for entry in fetched.entries:
                    try:
                        yield read_fused(entry.value or b"")
                    except BadRecord as error:
                        where = {"partition": fetched.tp[1], "offset": entry.offset}
                        log.warning("not a fused frame: %s", error, extra=where)


def summary(frame: FusedFrame) -> str:
    weights = frame.detections.weights.items()
    sources = [f"{name}={weight:.2f}" for name, weight in weights]
    sources += [f"{name}=missing" for name in frame.missing]
    stream = frame.stream if frame.stream.isprintable() else ascii(frame.stream)
    boxes = f"{len(frame.detections)} boxes"
    if tracks := int((frame.detections.track_ids >= 0).sum()):
        boxes += f", {tracks} tracked"
    for kind in KINDS:
        if count := sum(map(bool, getattr(frame.detections, kind) or ())):
            boxes += f", {count} with {kind}"
    if frame.omitted:
        boxes += f" ({sum(frame.omitted.values())} details omitted)"
    if frame.truncated:
        boxes += f" ({frame.truncated} truncated)"
    name = f"{stream}  epoch {frame.epoch}  frame {frame.frame}"
    return f"{name}  {boxes}  {frame.closed}  {' '.join(sources)}"


def whole(frame: FusedFrame) -> str:
    found = frame.detections
    about = ("stream", "epoch", "frame", "closed", "missing", "model", "time_ns", "width", "height")
    fields = {name: getattr(frame, name) for name in about}
    rare = "truncated", "frame_id", "fields", "omitted"
    fields |= {name: its for name in rare if (its := getattr(frame, name))}
    columns = {n: getattr(found, n).tolist() for n in _COLUMNS}
    columns["boxes"] = envelopes(found.boxes).tolist()
    columns[field_for(found.boxes.shape[1])] = found.boxes.tolist()
    columns |= {kind: its for kind in KINDS if (its := getattr(found, kind))}
    if frame.positions is not None and frame.member_boxes is not None:
        columns["positions"] = frame.positions.tolist()
        columns["member_boxes"] = with_nulls(frame.member_boxes.tolist())
    message = {"v": 1, **fields, "sources": found.sources, "weights": found.weights, **columns}
    # msgspec has a form for bytes and NaN, and `json` escapes all that a terminal might obey.
    return json.dumps(json.loads(msgspec.json.encode(message)))
