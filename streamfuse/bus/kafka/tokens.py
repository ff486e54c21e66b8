"""Keeps an OAUTHBEARER token for all of a process's connections, and replaces it in good time."""

import asyncio
import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future
from math import inf

from aiokafka.abc import AbstractTokenProvider

from streamfuse.bus.token_sources import TokenSource
from streamfuse.bus.web import in_thread
from streamfuse.core.errors import BusError, InputError
from streamfuse.core.throttle import Throttle

log = logging.getLogger(__name__)

# Shares of a token's lifetime. It is stale before any connection that used it logs in again.
STALE, SPENT = 0.5, 0.9
# In seconds: how long a login waits for a new token if the old one would do, and how long a
# failure stands before the source is asked again.
PATIENCE, REST = 1.0, 0.5


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, source: TokenSource, extensions: Mapping[str, str]) -> None:
        self._source, self._extensions = source, extensions
        self._token, self._stale_at, self._spent_at = "", -inf, -inf
        self._renewal: Future[BusError | None] | None = None
        self._rested_at, self._throttle = -inf, Throttle(time.monotonic)

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    async def token(self) -> str:
        if (now := time.monotonic()) < self._stale_at:
            return self._token
        if not self._renewal or (self._renewal.done() and now >= self._rested_at):
            self._renewal = in_thread(self._renew)
        renewal = asyncio.wrap_future(self._renewal)
        await asyncio.wait([renewal], timeout=min(max(self._spent_at - now, 0) / 2, PATIENCE))
        if time.monotonic() >= self._spent_at and (failure := await renewal):
            raise type(failure)(str(failure))
        return self._token

    def _renew(self) -> BusError | None:
        began = time.monotonic()
        try:
            token, lifetime = self._source()
        except (BusError, InputError) as error:
            self._rested_at = time.monotonic() + REST
            # A first failure reaches the caller, who reports it.
            if self._token and self._throttle.allows():
                log.warning("cannot renew the login's token: %s", error)
            return error if isinstance(error, BusError) else BusError(str(error))
        self._token = token
        self._stale_at, self._spent_at = began + STALE * lifetime, began + SPENT * lifetime
        return None
