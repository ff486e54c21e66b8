"""What a call does if its kernel is not compiled yet: load it, interpret it or compile it."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from streamfuse.jit.caching import KernelCache
from streamfuse.jit.compiling import Queue, Request
from streamfuse.jit.interpreting import CURRENT, Interpreter

log = logging.getLogger(__name__)

# For one request. A compiler that keeps dying, such as for lack of memory, is given up on.
MOST_STARTS = 2


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """numba's dispatcher. A call that finds its kernel compiled runs none of this code."""

    def __init__(self, function: Callable[..., Any], version: str, **options: Any) -> None:
        super().__init__(function, targetoptions={"nopython": True, **options})
        self._queue = _queue_of(version)
        self._requests: dict[object, Request] = {}
        self._queued: dict[Request, Path] = {}
        self._starts: Counter[Request] = Counter()
        if _cache_folder():
            self._cache = KernelCache(function)

    def _compile_for_args(self, *arguments: Any) -> Any:
        """numba calls this when it has no code for these arguments, and then what it returns."""
        interpreter = CURRENT.get()
        if interpreter and interpreter.in_kernel:
            return self.py_func
        if (request := self._requests.get(kinds := _kind_of(arguments))) is None:
            types = tuple(map(numba.typeof, arguments))
            request = self._requests[kinds] = Request(self.__module__, self.__name__, types)
        waiting = request in self._queued and self._queued[request].exists()
        if not waiting and (loaded := self._from_cache(request)):
            return loaded
        if self._queue and interpreter and interpreter.is_willing() and self._ask(request, waiting):
            return partial(self._interpret, interpreter)
        log.info("compiling the numerical code, which takes a minute or two, but only once")
        with self._queue.turn(request) if self._queue else nullcontext():
            return super()._compile_for_args(*arguments)

    def _from_cache(self, request: Request) -> Any:
        try:
            # The lock keeps other threads from meeting the listener.
            with global_compiler_lock, event.install_listener("numba:compile", _Refusal()):
                return self.compile(request.types)
        except _Uncached:
            return None

    def _ask(self, request: Request, waiting: bool) -> bool:
        """Have another process compile it. False if that has been tried in vain."""
        assert self._queue
        if not waiting and request in self._queued:
            return False
        try:
            if not waiting:
                self._queue.add(request)
                self._queued[request] = self._queue.file_of(request)
            self._starts[request] += self._queue.start_compiler()
        except OSError:
            return False
        return self._starts[request] <= MOST_STARTS

    def _interpret(self, interpreter: Interpreter, *arguments: Any) -> Any:
        interpreter.in_kernel = True
        try:
            # Compiled arithmetic gives inf and NaN without a warning, and kernels count on that.
            with np.errstate(all="ignore"):
                return self.py_func(*arguments)
        finally:
            interpreter.in_kernel = False


def _kind_of(value: object) -> object:
    """All that numba's type of a kernel's argument depends on, found in a tenth of the time."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return (type(value), *map(_kind_of, value)) if isinstance(value, tuple) else type(value)


class _Uncached(BaseException):
    """Not an Exception, which numba would catch."""


class _Refusal(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        raise _Uncached

    def on_end(self, _: object) -> None:
        pass


@cache
def _cache_folder() -> Path | None:
    """Where numba would cache a function of this file."""
    try:
        return Path(numba.njit(cache=True)(lambda: None).stats.cache_path).absolute()
    except RuntimeError:
        log.warning("no folder can keep compiled kernels for the next start; set NUMBA_CACHE_DIR")
        return None


def _queue_of(version: str) -> Queue | None:
    """None where no second Python could be started, or could hand over what it compiled."""
    folder = _cache_folder()
    if not folder or os.name != "posix" or not sys.executable or hasattr(sys, "frozen"):
        return None
    return Queue(folder / f"queue-{version}-{sys.implementation.cache_tag}")
