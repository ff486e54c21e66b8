"""When a kernel that is not compiled yet may run as Python, while another process compiles it.

Only inside an `Interpreter`. Anywhere else its caller waits until it is compiled.
"""

import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from math import inf
from typing import Self

# A frame of so many boxes takes the interpreter about a second.
FEW_BOXES = 1000


class Budget:
    """Lets the interpreter take SHARE of the time, and SPARE seconds more.

    A loop that waits for a camera or a detector stays within that, and is never held up. One that
    does nothing but fuse, as a benchmark does, has spent it for good after a second.
    """

    SHARE, SPARE = 0.75, 0.25

    def __init__(self) -> None:
        self._paid_at = -inf  # when the time that was taken will have been earned

    def charge(self, began: float, ended: float) -> None:
        self._paid_at = max(self._paid_at, began) + (ended - began) / self.SHARE

    def lasts(self, now: float) -> bool:
        if (self._paid_at - now) * self.SHARE > self.SPARE:
            self._paid_at = inf
        return self._paid_at < inf


class Interpreter:
    """`wanted` is asked once, at the first kernel that is missing. The outermost context rules."""

    began: float | None = None  # when it took on that kernel
    in_kernel = False

    def __init__(self, wanted: Callable[[], bool]) -> None:
        self._wanted: Callable[[], bool] | None = wanted

    def __enter__(self) -> Self:
        self._token = CURRENT.set(CURRENT.get() or self)
        return self

    def __exit__(self, *_: object) -> None:
        CURRENT.reset(self._token)
        if self.began is not None:
            _BUDGET.charge(self.began, time.monotonic())

    def is_willing(self) -> bool:
        if self._wanted and self._wanted():
            self.began = time.monotonic()
        self._wanted = None
        return self.began is not None


CURRENT: ContextVar[Interpreter | None] = ContextVar("interpreter", default=None)
_BUDGET = Budget()


def briefly(small: bool) -> Interpreter:
    """Interpret a small input, as long as the `Budget` lasts."""
    return Interpreter(lambda: small and _is_allowed() and _BUDGET.lasts(time.monotonic()))


def meanwhile(small: bool = True) -> Interpreter:
    """Interpret a small input, however long the compiler takes."""
    return Interpreter(lambda: small and _is_allowed())


def compile_ahead(work: Callable[[], object], announce: Callable[[], object]) -> None:
    """Repeat `work`, which must be small, until it runs compiled. `announce` comes before a wait.

    This process is spared the 200 MB that compiling would leave behind in it.
    """

    def is_interpreted() -> bool:
        with Interpreter(lambda: True) as interpreter:
            work()
        return interpreter.began is not None

    if is_interpreted():
        announce()
        while is_interpreted():
            time.sleep(1)


def _is_allowed() -> bool:
    return os.environ.get("STREAMFUSE_INTERPRET") != "0"
