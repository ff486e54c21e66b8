"""Progress bars and warnings. Both go to stderr, so that stdout holds only the result."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A function of (task, done, total) that draws a bar for each task, on a terminal only.

    There it also says, once, that kernels are being compiled.
    """
    if not sys.stderr.isatty():
        yield lambda task, done, total: None
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    tasks: dict[str, progress.TaskID] = {}
    bars = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    with bars, _listening("streamfuse.jit.dispatcher", logging.INFO, cache(console.print)):

        def report(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task, total=total)
            bars.update(tasks[task], completed=done, total=total)

        yield report


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        print(f"warning: {line}", file=sys.stderr)


def library_warnings() -> AbstractContextManager[None]:
    """Print what the library logs as the command's own warnings."""
    return _listening("streamfuse", logging.WARNING, lambda line: warn([line]))


class _Listener(logging.Handler):
    def __init__(self, level: int, say: Callable[[str], object]) -> None:
        super().__init__(level)
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())


@contextmanager
def _listening(name: str, level: int, say: Callable[[str], object]) -> Iterator[None]:
    log, handler = logging.getLogger(name), _Listener(level, say)
    usual = log.level
    log.addHandler(handler)
    log.setLevel(min(level, log.getEffectiveLevel()))
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(usual)
