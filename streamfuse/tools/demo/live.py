"""The demo behind the live page: cameras without end, and faults that come and go."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from streamfuse.bus.protocol import Outgoing
from streamfuse.core.arrays import Bools
from streamfuse.core.batch import Frames
from streamfuse.model.format import Model
from streamfuse.service.http import serve_http
from streamfuse.service.metrics import registry
from streamfuse.service.settings.schema import Http
from streamfuse.tools.demo.scene import DETECTORS, HEIGHT, WIDTH, halved, simulate
from streamfuse.tools.demo.streaming import FPS, Service
from streamfuse.tools.replay import ticks

CAMERAS, CYCLE_SECONDS = 8, 40
# How many frames' time each detector takes.
DELAYS = {"careful": 3, "eager": 0, "margin": 1}
# Of each partition. The worker has read them all by the end of a tick.
KEPT_RECORDS = 16


@dataclass(frozen=True)
class Fault:
    """It lasts from one second of each cycle to another."""

    source: str
    stream: str
    start: int
    stop: int

    def during(self, frames: Frames) -> Bools:
        second = frames.ids // FPS % CYCLE_SECONDS
        here: Bools = frames.stream == frames.streams.index(self.stream)
        return here & (self.start <= second) & (second < self.stop)


HALVED, SILENT = Fault("careful", "camera-3", 6, 24), Fault("margin", "camera-6", 16, 30)


def _sent() -> Iterator[dict[str, list[Outgoing]]]:
    """Each tick's records, by source."""
    busy = {name: deque[list[Outgoing]]([[]] * delay) for name, delay in DELAYS.items()}
    for first in count(step=FPS):
        frames, sources, _ = simulate(CAMERAS, FPS, seed=2, first=first)
        sources[HALVED.source] = halved(sources[HALVED.source], HALVED.during(frames))
        absent = np.flatnonzero(SILENT.during(frames))
        sources[SILENT.source] = replace(sources[SILENT.source], absent=absent)
        for tick in ticks(frames, sources, sizes=[(WIDTH, HEIGHT)] * len(frames)):
            for name, records in tick.records.items():
                busy[name].append(records)
            yield {name: waiting.popleft() for name, waiting in busy.items()}


class LiveDemo(Service):
    def __init__(self, model: Model) -> None:
        super().__init__(DETECTORS, model)
        self._sent = _sent()

    def advance(self) -> None:
        self.tick(next(self._sent))
        self.log.trim(KEPT_RECORDS)


def serve(model: Model, port: int, announce: Callable[[str], None]) -> None:
    """Play in real time until interrupted. `announce` gets the page's address."""
    with closing(LiveDemo(model)) as demo:
        status, setup = demo.worker.status, demo.worker.setup
        setup.warm_up()
        http = Http(host="127.0.0.1", port=port)
        with serve_http(http, status, registry(status, setup.settings)) as port:
            announce(f"http://{http.host}:{port}/")
            due = time.monotonic()
            while True:
                demo.advance()
                # After a stall, carry on from there and do not race to catch up.
                due = max(due + 1 / FPS, now := time.monotonic())
                time.sleep(due - now)
