"""The demo behind the live page: cameras without end, and faults that come and go."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count

from streamfuse.core.arrays import Bools
from streamfuse.core.batch import Frames, Table
from streamfuse.service.http import serve_http
from streamfuse.service.metrics import registry
from streamfuse.service.settings.schema import Http
from streamfuse.tools.demo.scene import halved
from streamfuse.tools.demo.streaming import FPS, Service
from streamfuse.tools.demo.street import BROKEN, CAST, READER, as_sent, film, without

CAMERAS, CYCLE_SECONDS = 8, 40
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


HALVED, SILENT = Fault(BROKEN, "camera-3", 8, 22), Fault(READER, "camera-6", 16, 30)


def _reels() -> Iterator[tuple[Frames, dict[str, Table]]]:
    for first in count(step=FPS):
        frames, sources, _ = film(CAMERAS, FPS, first)
        sources[HALVED.source] = halved(sources[HALVED.source], HALVED.during(frames))
        sources[SILENT.source] = without(sources[SILENT.source], SILENT.during(frames))
        yield frames, sources


class LiveDemo(Service):
    def __init__(self) -> None:
        super().__init__(CAST)
        self._sent = as_sent(_reels())

    def advance(self) -> None:
        self.tick(next(self._sent))
        self.log.trim(KEPT_RECORDS)


def serve(port: int, announce: Callable[[str], None]) -> None:
    """Play in real time until interrupted. `announce` gets the page's address."""
    with closing(LiveDemo()) as demo:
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
