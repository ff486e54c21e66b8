"""The service's process: compile, serve HTTP, and reconnect after any Kafka failure."""

import asyncio
import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from streamfuse.core.errors import BusError, DeniedError, RefusedError
from streamfuse.core.garbage import collecting_seldom
from streamfuse.service.access import access
from streamfuse.service.connection import connect
from streamfuse.service.http import serve_http
from streamfuse.service.metrics import registry
from streamfuse.service.reloader import prepare, reloading
from streamfuse.service.settings.schema import Settings
from streamfuse.service.setup import Setup
from streamfuse.service.status import Failure
from streamfuse.service.worker import Worker

log = logging.getLogger(__name__)

# How long a stop waits for the last checkpoint. Nothing is lost without it.
GRACE = 8.0
FIRST_RETRY, LAST_RETRY = 0.25, 2.0


def run(settings: Settings, path: Path) -> None:
    """Return after SIGTERM or SIGINT. Raise only for what the settings at `path` get wrong."""
    worker = Worker(Setup.of(settings))
    status, sources = worker.status, worker.setup.new_lanes().usual.fuser.sources
    access(settings.kafka)
    # Nothing needs saving yet, and compiling can outlast a grace period.
    _on_stop(lambda: os._exit(0))
    with serve_http(settings.http, status, registry(status, settings)) as port:
        log.info("starting", extra={**status.in_use, "sources": sources, "http_port": port})
        # Where SciPy is installed, numba would load 15 MB of linear algebra that no kernel uses.
        with _hidden("scipy.linalg"):
            prepare(worker.setup)
        _on_stop(lambda: setattr(status, "stopping", True))
        with collecting_seldom(), reloading(path, worker):
            _keep_serving(worker)
    log.info("stopped")


@contextmanager
def _hidden(module: str) -> Iterator[None]:
    """Importing it fails meanwhile, unless it is loaded already."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(module, None)
    try:
        yield
    finally:
        if modules[module] is None:
            del modules[module]


def _on_stop(action: Callable[[], None]) -> None:
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: action())


def _keep_serving(worker: Worker) -> None:
    status, pause = worker.status, FIRST_RETRY
    status.answered = time.time()
    new_loop = import_module("uvloop").new_event_loop if find_spec("uvloop") else None
    while not status.stopping:
        checkpoints, status.beat = status.counts["checkpoints",], time.monotonic()
        try:
            with asyncio.Runner(loop_factory=new_loop) as runner:
                runner.run(_serve_until_stopped(worker))
        except BusError as error:
            denied = isinstance(error, DeniedError)
            said = f"{error}. {worker.setup.settings.topology.rights}" if denied else str(error)
            # Settings that have worked are not at fault, and the broker may be put right.
            if isinstance(error, RefusedError) and not status.counts["rebalances",]:
                raise RefusedError(said) from None
            status.counts["recoveries",] += 1
            status.failure = Failure(str(error), isinstance(error, RefusedError))
            log.warning("%s; starting again from the last checkpoint", said)
            progressed = status.counts["checkpoints",] > checkpoints + 1
            pause = FIRST_RETRY if progressed else min(2 * pause, LAST_RETRY)
            time.sleep(0 if status.stopping else pause)
        gc.collect()


async def _serve_until_stopped(worker: Worker) -> None:
    async def serve() -> None:
        async with connect(worker.setup.settings, worker.status) as bus:
            await worker.serve(bus)

    serving = asyncio.ensure_future(serve())
    while not (worker.status.stopping or serving.done()):
        await asyncio.wait([serving], timeout=0.1)
    deadline = time.monotonic() + GRACE
    while worker.session and time.monotonic() < deadline:
        await asyncio.wait([serving], timeout=0.02)
    if worker.session:
        log.warning("stopping without a last checkpoint; the next owner starts from the one before")
    # Give it time to leave the group, unless it is only waiting to join.
    await asyncio.wait([serving], timeout=0.5)
    serving.cancel()
    await asyncio.wait([serving])
    if not serving.cancelled():
        serving.result()
