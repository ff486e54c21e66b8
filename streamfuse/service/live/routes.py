"""Serves the page and its data, and attaches a sampler only while requests keep coming."""

import asyncio
import time
from collections.abc import Callable
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from streamfuse.service.live.gate import stranger
from streamfuse.service.live.viewing import LINGER, Viewing
from streamfuse.service.settings.schema import Http
from streamfuse.service.status import Status

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
OFF = "The live page is turned off: http.live is `off`.\n"
FORGED = "To dismiss a stream, send the header `X-Requested-With: streamfuse`.\n"
REFUSED = """\
The live page shows where people are, so it is served only on the service's own machine.
This request was refused because {why}.

Open http://localhost:{port}/ on that machine, or bring the port to yours:

    kubectl port-forward POD {port}
    ssh -L {port}:localhost:{port} HOST

To serve it to all who can reach this port, with no login, set http.live to `open`.
"""


class _Audience:
    def __init__(self, status: Status) -> None:
        self._status = status
        self._viewing: Viewing | None = None
        self._timer: asyncio.TimerHandle | None = None

    def attend(self) -> Viewing:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(LINGER, self.leave)
        if self._viewing is None:
            self._viewing = Viewing(self._status, time.monotonic)
            self._status.sampler = self._viewing.sampler
        return self._viewing

    def leave(self) -> None:
        self._status.sampler = self._viewing = None


def add_live_page(app: web.Application, http: Http, status: Status) -> None:
    audience = _Audience(status)

    def add(path: str, kind: str, body: Callable[[web.Request], bytes]) -> None:
        app.router.add_get(path, _guarded(http, kind, body))

    def add_file(path: str, name: str) -> None:
        content = (page / name).read_bytes()
        add(path, TYPES[name.rpartition(".")[2]], lambda _: content)

    def streams(request: web.Request) -> bytes:
        return msgspec.json.encode(audience.attend().overview(request.query.get("find", "")))

    def frame(request: web.Request) -> bytes:
        return msgspec.json.encode(audience.attend().frame(request.query.get("stream", "")))

    def dismiss(request: web.Request) -> bytes:
        # Another site's page can send a form here, but no header of its own choosing.
        if request.headers.get("X-Requested-With") != "streamfuse":
            raise web.HTTPForbidden(text=FORGED, headers=HEADERS)
        audience.attend().dismiss(request.query.get("stream"))
        return b"{}"

    async def leave(_: web.Application) -> None:
        audience.leave()

    page = files("streamfuse.service.live") / "page"
    add_file("/", "index.html")
    for file in page.iterdir():
        if file.name.endswith((".css", ".js", ".svg")):
            add_file(f"/live/{file.name}", file.name)
    add("/live/streams", "application/json", streams)
    add("/live/frame", "application/json", frame)
    app.router.add_post("/live/dismiss", _guarded(http, "application/json", dismiss))
    app.on_cleanup.append(leave)


def _guarded(http: Http, kind: str, body: Callable[[web.Request], bytes]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        if http.live == "off":
            return web.Response(status=404, text=OFF, headers=HEADERS)
        if http.live == "loopback" and (why := stranger(request.remote, request.headers)):
            port = request.get_extra_info("sockname", ("", http.port))[1]
            text = REFUSED.format(why=why, port=port)
            return web.Response(status=403, text=text, headers=HEADERS)
        return web.Response(body=body(request), content_type=kind, charset="utf-8", headers=HEADERS)

    return handle
