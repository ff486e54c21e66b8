"""Plays detections through the service's own worker, and collects what it publishes."""

from collections.abc import Iterable, Mapping

import numpy as np

from streamfuse.bus.memory import MemoryBus, MemoryLog
from streamfuse.bus.protocol import Outgoing
from streamfuse.core.batch import Table, table_of
from streamfuse.service.settings.schema import Settings
from streamfuse.service.setup import Setup
from streamfuse.service.worker import Worker
from streamfuse.wire.fused import FusedFrame, read_fused

FPS = 30


class Service:
    """A worker with no model, on a log in memory. A source's topic has its name."""

    def __init__(self, sources: Iterable[str]) -> None:
        settings = Settings.model_validate(
            {
                "kafka": {"bootstrap_servers": "memory:0", "start": "earliest"},
                "sources": {name: {"topic": name} for name in sources},
                "output": {"topic": "fused"},
            }
        )
        inputs = dict.fromkeys(settings.sources, 2)
        self.log = MemoryLog(settings.topology.planned(inputs), settings.kafka.state_topic)
        self.worker = Worker(Setup(settings, None))
        self._serving = self.worker.serve(MemoryBus(self.log))

    def tick(self, records: Mapping[str, list[Outgoing]]) -> None:
        """Send these records, by source, and let one frame's time pass."""
        for topic, listed in records.items():
            for record in listed:
                self.log.append(topic, record)
        self.log.time += 1 / FPS
        while self._serving.send(None) != "idle":
            pass

    def published(self) -> list[FusedFrame]:
        return [read_fused(entry.value or b"") for entry in self.log.read("fused")]

    def close(self) -> None:
        self._serving.close()


def as_table(fused: list[FusedFrame], names: tuple[str, ...]) -> Table:
    found = [frame.detections for frame in fused]
    return table_of(
        np.repeat(np.arange(len(found)), [len(each) for each in found]),
        np.concatenate([each.boxes for each in found], dtype=np.float64),
        np.concatenate([each.scores for each in found], dtype=np.float64),
        np.array([names.index(label) for each in found for label in each.labels], np.int32),
        names,
        track_ids=np.concatenate([each.track_ids for each in found]),
    )
