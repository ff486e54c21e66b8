"""Compiles kernels in another process, which leaves them in the cache on disk."""

import logging
import multiprocessing
from collections.abc import Callable
from multiprocessing.process import BaseProcess

from numba.core import event


class _Uncached(BaseException):
    """Not an Exception, which numba would catch."""


class _Refusal(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        raise _Uncached

    def on_end(self, _: object) -> None:
        pass


def runs_from_cache(work: Callable[[], object]) -> bool:
    """Run `work`, but give up at the first kernel that would have to be compiled."""
    try:
        with event.install_listener("numba:compile", _Refusal()):
            work()
    except _Uncached:
        return False
    return True


def compile_aside(work: Callable[[], object]) -> BaseProcess:
    """Start `work`, which must pickle. The process ends with this one at the latest."""
    process = multiprocessing.get_context("spawn").Process(target=_quietly, args=(work,))
    process.daemon = True
    process.start()
    return process


def _quietly(work: Callable[[], object]) -> None:
    # Whoever started it does the same work next, and says whatever there is to say.
    logging.disable()
    work()
