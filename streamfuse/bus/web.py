"""Asks an HTTP service beside Kafka for JSON, with errors that hold no secret."""

import json
import ssl
import threading
import urllib.error
import urllib.request
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import Future
from http.client import HTTPException
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from streamfuse.core.errors import BusError, InputError, RefusedError

T = TypeVar("T")

THREAD = "streamfuse-web"
TIMEOUT = 5.0
LONGEST_ANSWER = 8 << 20


def in_thread(call: Callable[[], T]) -> Future[T]:
    """Not an executor's, for which a closing event loop and an ending program would both wait."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name=THREAD, daemon=True).start()
    return future


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the login along, to whatever host it names."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Service:
    """`name` is for errors, such as "the token endpoint"."""

    def __init__(self, name: str, url: str, ca_file: Path | None) -> None:
        self.name = f"{name} at {urlsplit(url).netloc}"
        try:
            tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_file))
        except OSError as error:
            cause = "wrong content" if isinstance(error, ssl.SSLError) else error.strerror
            raise InputError(f"cannot use the ca_file {ca_file} for {name}: {cause}") from None
        self._open = urllib.request.build_opener(tls, _NoRedirects).open

    def ask(
        self, url: str, login: tuple[str, str] | None, form: bytes | None = None
    ) -> tuple[int, dict[str, Any]]:
        """The status, and the answer if that is a JSON object. It blocks."""
        headers = {"Accept": "application/json"}
        if login:
            headers["Authorization"] = "Basic " + b64encode(":".join(login).encode()).decode()
        try:
            try:
                response = self._open(urllib.request.Request(url, form, headers), timeout=TIMEOUT)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                status, body = response.status, response.read(LONGEST_ANSWER)
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            if isinstance(cause, ssl.SSLCertVerificationError):
                why = f"has a certificate that is not trusted: {cause.verify_message}"
                raise RefusedError(f"{self.name} {why}") from None
            why = getattr(cause, "strerror", None) or "no answer"
            raise BusError(f"cannot reach {self.name}: {why}") from None
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        return status, answer if isinstance(answer, dict) else {}
