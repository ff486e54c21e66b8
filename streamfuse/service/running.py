"""The service's process: compile, serve HTTP, and reconnect after any Kafka failure."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from streamfuse.batches import Batch, Report
from streamfuse.compiling import compile_aside, runs_from_cache
from streamfuse.detections import Detections
from streamfuse.errors import BusError, DeniedError, RefusedError
from streamfuse.model.format import Model
from streamfuse.records import Closed
from streamfuse.service import layout
from streamfuse.service.access import access
from streamfuse.service.http import serve_http
from streamfuse.service.kafka_bus import connect
from streamfuse.service.metrics import registry
from streamfuse.service.settings import Settings
from streamfuse.service.worker import Worker
from streamfuse.wire.encoding import Encoder

log = logging.getLogger(__name__)

# How long a stop waits for the last checkpoint. Nothing is lost without it.
GRACE = 8.0
FIRST_RETRY, LAST_RETRY = 0.25, 2.0


def run(settings: Settings) -> None:
    """Return after SIGTERM or SIGINT. Raise only for what the settings get wrong."""
    worker = Worker(settings, Model.load(settings.model) if settings.model else None)
    status, fuser = worker.status, worker.new_fuser()
    access(settings.kafka)
    # Nothing needs saving yet, and compiling can outlast a grace period.
    _on_stop(_exit_now)
    about = {"model": worker.model.id if worker.model else "", "method": fuser.plan.method_name}
    with serve_http(settings.http, status, registry(status, settings, about)) as port:
        log.info("starting", extra={**about, "sources": fuser.sources, "http_port": port})
        warming = partial(warm_up, settings, worker.model)
        if not runs_from_cache(warming):
            # The compiler would hold on to some 200 MB here for good.
            log.info("compiling kernels; later starts find them in the cache")
            compile_aside(warming).join()
            warming()
        # Records hold no cycles, so collecting at the default rate only scans them in vain.
        gc.freeze()
        gc.set_threshold(50_000)
        _on_stop(lambda: setattr(status, "stopping", True))
        _keep_serving(worker)
    log.info("stopped")


def _exit_now() -> None:
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(0)


def _on_stop(action: Callable[[], None]) -> None:
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: action())


def warm_up(settings: Settings, model: Model | None) -> None:
    """Use every kernel before joining the group: compiling would hold up heartbeats."""
    fuser = Worker(settings, model).new_fuser()
    report = Report.of(Detections([[0, 0, 1, 1]], [0.5]))
    fused = fuser.fuse_batch(Batch.of_reports([[report] * len(fuser.sources)]), [""])
    encoder = Encoder(fuser.sources, None, settings.output.format)
    encoder.encode([Closed("", 0, 0, [], "complete")], fused, 1 << 20)


def _keep_serving(worker: Worker) -> None:
    status, pause = worker.status, FIRST_RETRY
    new_loop = import_module("uvloop").new_event_loop if find_spec("uvloop") else None
    while not status.stopping:
        checkpoints, status.beat = status.counts["checkpoints",], time.monotonic()
        try:
            with asyncio.Runner(loop_factory=new_loop) as runner:
                runner.run(_serve_until_stopped(worker))
        except BusError as error:
            denied = isinstance(error, DeniedError)
            said = f"{error}. {layout.rights(worker.settings)}" if denied else str(error)
            # Settings that have worked are not at fault, and the broker may be put right.
            if isinstance(error, RefusedError) and not status.counts["assignments",]:
                raise RefusedError(said) from None
            status.counts["recoveries",] += 1
            log.warning("%s; starting again from the last checkpoint", said)
            progressed = status.counts["checkpoints",] > checkpoints + 1
            pause = FIRST_RETRY if progressed else min(2 * pause, LAST_RETRY)
            time.sleep(0 if status.stopping else pause)
        gc.collect()


async def _serve_until_stopped(worker: Worker) -> None:
    async def serve() -> None:
        async with connect(worker.settings) as bus:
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
