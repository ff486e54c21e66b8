"""Watches the settings and the model, and prepares a changed setup beside the running one."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamfuse.core.errors import InputError, StreamfuseError
from streamfuse.jit.compiling import compile_aside, runs_from_cache
from streamfuse.service.settings.loader import Ending, read_settings
from streamfuse.service.settings.schema import Settings
from streamfuse.service.setup import Setup
from streamfuse.service.worker import Worker

log = logging.getLogger(__name__)

EVERY = 1.0
# So many looks must a file stay the same if its end is missing, since its writer may have stalled.
PATIENCE = 30
# The clients and the HTTP server are made from these.
FIXED = "kafka", "output", "http", "log"

Stamp = tuple[int, int, int] | None


def prepare(setup: Setup) -> None:
    if not runs_from_cache(setup.warm_up):
        # The compiler would hold on to some 200 MB here for good.
        log.info("compiling kernels; later starts find them in the cache")
        compile_aside(setup.warm_up).join()
        setup.warm_up()


class Reloader:
    def __init__(self, path: Path, worker: Worker) -> None:
        self._path, self._worker = path, worker
        self._model = worker.setup.settings.model
        # Unknown, since the files may have changed while the kernels were loading.
        self._tried: tuple[Stamp, Stamp] | None = None
        self._seen: tuple[Stamp, Stamp] | None = None
        self._looks = 0
        self._ending = Ending(path)

    def look(self) -> None:
        """Files are read once they have stayed the same for two looks, or longer if cut short."""
        before, self._seen = self._seen, self._stamps()
        self._looks = self._looks + 1 if self._seen == before else 0
        if not self._looks or self._seen == self._tried:
            return
        self._tried, status = self._seen, self._worker.status
        try:
            self._load()
            status.refused_change = False
        except Exception as error:
            status.refused_change = True
            status.counts["reloads", "refused"] += 1
            unforeseen = not isinstance(error, StreamfuseError)
            log.error("refused a change, so nothing changes: %s", error, exc_info=unforeseen)

    def _stamps(self) -> tuple[Stamp, Stamp]:
        return _stamp(self._path), _stamp(self._model)

    def _load(self) -> None:
        settings, running = read_settings(self._path), self._worker.wanted
        ending = Ending(self._path)
        if self._stamps() != self._seen:
            return  # A writer began while they were read.
        _check_reloadable(running.settings, settings)
        if lost := ending.lacks(self._ending):
            if running.settings.model and not (settings.model or ending.clears("model")):
                raise InputError(
                    f"{self._path} has lost its end and its model, so it may be half written. "
                    "To fuse without a model, write `model: null`"
                )
            if self._looks < PATIENCE:
                if self._looks == 1:
                    wait = "%s has lost %s, so it may be half written; waiting %.0f s for the rest"
                    log.warning(wait, self._path, lost, PATIENCE * EVERY)
                self._tried = None
                return
        self._ending = ending
        if settings.model != self._model:
            self._model, self._tried = settings.model, None
            return  # Until that file has settled too.
        setup = Setup.of(settings)
        if setup == running:
            return
        known = [setup.model and name in setup.model.sources for name in settings.sources]
        if setup.model and setup.model != running.model and not any(known):
            raise InputError(f"{settings.model} knows none of {', '.join(settings.sources)}")
        prepare(setup)
        self._worker.wanted = setup


def _check_reloadable(before: Settings, after: Settings) -> None:
    changed = [name for name in FIXED if getattr(before, name) != getattr(after, name)]
    if before.topics != after.topics:
        changed.append("the sources or their topics")
    if changed:
        raise InputError(f"changing {' and '.join(changed)} needs a restart")


def _stamp(path: Path | None) -> Stamp:
    try:
        # Through links, since Kubernetes changes a mounted file by moving one.
        found = path.stat() if path else None
    except OSError:
        return None
    return found and (found.st_ino, found.st_mtime_ns, found.st_size)


@contextmanager
def reloading(path: Path, worker: Worker) -> Iterator[None]:
    reloader, done = Reloader(path, worker), threading.Event()

    def watch() -> None:
        while not done.wait(EVERY):
            reloader.look()

    threading.Thread(target=watch, name="reloading", daemon=True).start()
    try:
        yield
    finally:
        done.set()
