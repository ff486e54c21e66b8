"""Plays detections through the service's own worker, and collects what it publishes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing

import numpy as np

from streamfuse.bus.memory import MemoryBus, MemoryLog
from streamfuse.bus.protocol import Outgoing
from streamfuse.core.batch import Frames, Table, table_of
from streamfuse.model.format import Model
from streamfuse.service.settings.schema import Settings
from streamfuse.service.setup import Setup
from streamfuse.service.worker import Worker
from streamfuse.tools.replay import ticks
from streamfuse.wire.fused import FusedFrame, read_fused

FPS = 30


class Service:
    """A worker on a log in memory. Each source's topic has its name, and the output is `fused`."""

    def __init__(self, sources: Iterable[str], model: Model) -> None:
        settings = Settings.model_validate(
            {
                "kafka": {"bootstrap_servers": "memory:0", "start": "earliest"},
                "sources": {name: {"topic": name} for name in sources},
                "output": {"topic": "fused"},
            }
        )
        inputs = dict.fromkeys(settings.sources, 2)
        self.log = MemoryLog(settings.topology.planned(inputs), settings.kafka.state_topic)
        self.worker = Worker(Setup(settings, model))
        self._serving = self.worker.serve(MemoryBus(self.log))

    def tick(self, records: Mapping[str, list[Outgoing]]) -> None:
        """Send these records, by source, and let one frame's time pass."""
        for topic, listed in records.items():
            for record in listed:
                self.log.append(topic, record)
        self.log.time += 1 / FPS
        while self._serving.send(None) != "idle":
            pass

    def close(self) -> None:
        self._serving.close()


def stream(
    frames: Frames,
    sources: Mapping[str, Table],
    model: Model,
    progress: Callable[[str, int, int], None],
) -> list[FusedFrame]:
    """The fused frames, in the order of `frames`."""
    with closing(Service(sources, model)) as service:
        for tick in ticks(frames, sources):
            service.tick(tick.records)
            progress("Streaming", tick.number + 1, tick.total)
    fused = [read_fused(entry.value or b"") for entry in service.log.read("fused")]
    return sorted(fused, key=lambda each: (frames.streams.index(each.stream), each.frame))


def as_table(fused: list[FusedFrame], names: tuple[str, ...]) -> Table:
    found = [frame.detections for frame in fused]
    return table_of(
        np.repeat(np.arange(len(found)), [len(each) for each in found]),
        np.concatenate([each.boxes for each in found], dtype=np.float64),
        np.concatenate([each.quality for each in found], dtype=np.float64),
        np.array([names.index(label) for each in found for label in each.labels], np.int32),
        names,
    )
