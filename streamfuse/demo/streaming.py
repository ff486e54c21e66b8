"""Plays detections through the service's own worker, and collects what it publishes."""

from collections.abc import Callable, Mapping

import numpy as np

from streamfuse.demo.log import MemoryBus, MemoryLog
from streamfuse.detections import Frames, Table
from streamfuse.model.format import Model
from streamfuse.service.layout import own_topics
from streamfuse.service.replaying import ticks
from streamfuse.service.settings import Settings
from streamfuse.service.setup import Setup
from streamfuse.service.worker import Worker
from streamfuse.wire.fused import FusedFrame, read_fused

FPS = 30


def stream(
    frames: Frames,
    sources: Mapping[str, Table],
    model: Model,
    progress: Callable[[str, int, int], None],
) -> list[FusedFrame]:
    """The fused frames, in the order of `frames`."""
    settings = Settings.model_validate(
        {
            "kafka": {"bootstrap_servers": "memory:0", "start": "earliest"},
            "sources": {name: {"topic": name} for name in sources},
            "output": {"topic": "fused"},
        }
    )
    inputs = dict.fromkeys(sources, 2)
    own = {topic: wanted.partitions for topic, wanted in own_topics(settings, inputs).items()}
    log = MemoryLog(inputs | own, settings.kafka.state_topic)
    worker = Worker(Setup(settings, model))
    serving = worker.serve(MemoryBus(log))
    for tick in ticks(frames, sources):
        for topic, records in tick.records.items():
            for record in records:
                log.append(topic, record)
        log.time += 1 / FPS
        while serving.send(None) != "idle":
            pass
        progress("Streaming", tick.number + 1, tick.total)
    serving.close()
    fused = [read_fused(entry.value or b"") for entry in log.read("fused")]
    return sorted(fused, key=lambda each: (frames.streams.index(each.stream), each.frame))


def as_table(fused: list[FusedFrame], names: tuple[str, ...]) -> Table:
    found = [frame.detections for frame in fused]
    return Table(
        np.repeat(np.arange(len(found)), [len(each) for each in found]),
        np.concatenate([each.boxes for each in found], dtype=np.float64),
        np.concatenate([each.quality for each in found], dtype=np.float64),
        np.array([names.index(label) for each in found for label in each.labels], np.int32),
        names,
    )
