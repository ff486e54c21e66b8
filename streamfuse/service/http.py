"""The metrics, the probes and the live page, on a thread that outlives every Kafka connection."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from streamfuse.core.errors import InputError
from streamfuse.service.live.routes import add_live_page
from streamfuse.service.settings.schema import Http
from streamfuse.service.status import Status

# Above the longest that a Kafka outage can keep the loop from a turn: only a stuck loop fails.
STUCK_AFTER = 180.0


def application(http: Http, status: Status, registry: CollectorRegistry) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        if (idle := time.monotonic() - status.beat) > STUCK_AFTER:
            return web.Response(status=503, text=f"the loop has not turned for {idle:.0f} s\n")
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        if status.joined and not status.stopping:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="not in the consumer group\n")

    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    app.router.add_get("/healthz", health)
    app.router.add_get("/readyz", readiness)
    add_live_page(app, http, status)
    return app


@contextmanager
def serve_http(http: Http, status: Status, registry: CollectorRegistry) -> Iterator[int]:
    """Yields the port, which is chosen freely if the settings say 0."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(application(http, status, registry), access_log=None, shutdown_timeout=1)
    loop.run_until_complete(runner.setup())
    try:
        loop.run_until_complete(web.TCPSite(runner, http.host, http.port).start())
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot serve on http.port {http.port} of {http.host}: {cause}") from None
    threading.Thread(target=loop.run_forever, name="http", daemon=True).start()
    try:
        yield runner.addresses[0][1]
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
