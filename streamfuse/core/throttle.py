"""Keeps a warning that could come with every record from flooding the log."""

from collections.abc import Callable
from math import inf

EVERY = 10.0


class Throttle:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._last: dict[tuple[str, ...], float] = {}

    def allows(self, *subject: str) -> bool:
        now = self._clock()
        if due := now - self._last.get(subject, -inf) >= EVERY:
            self._last[subject] = now
        return due
