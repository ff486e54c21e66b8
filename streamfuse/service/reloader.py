"""Watches the settings and the models, and prepares a changed setup beside the running one."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

from streamfuse.core.errors import InputError, StreamfuseError
from streamfuse.jit.interpreting import compile_ahead
from streamfuse.service.settings.loader import Ending, read_settings
from streamfuse.service.settings.schema import Settings
from streamfuse.service.setup import Setup
from streamfuse.service.worker import Worker

log = logging.getLogger(__name__)

EVERY = 1.0
# So many looks must a file stay the same if its end is missing, since its writer may have stalled.
PATIENCE = 30
# The clients and the HTTP server are made from these.
FIXED = "kafka", "output.topic", "output.format", "http", "log"

Stamp = tuple[int, int, int] | None


def prepare(setup: Setup) -> None:
    said = "compiling kernels; later starts find them in the cache"
    compile_ahead(setup.warm_up, lambda: log.info(said))


class Reloader:
    def __init__(self, path: Path, worker: Worker) -> None:
        self._path, self._worker = path, worker
        self._models = worker.setup.settings.model_paths
        # Unknown, since the files may have changed while the kernels were loading.
        self._tried: list[Stamp] | None = None
        self._seen: list[Stamp] | None = None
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

    def _stamps(self) -> list[Stamp]:
        return [_stamp(path) for path in (self._path, *self._models)]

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
        if settings.model_paths != self._models:
            self._models, self._tried = settings.model_paths, None
            return  # Until those files have settled too.
        setup = Setup.of(settings)
        # Mappings are equal in any order, but of patterns the first that fits wins.
        if setup == running and repr(settings) == repr(running.settings):
            return
        in_use = running.all_models.values()
        for path, model in setup.all_models.items():
            if model not in in_use and model.sources.keys().isdisjoint(settings.sources):
                raise InputError(f"{path} knows none of {', '.join(settings.sources)}")
        prepare(setup)
        self._worker.wanted = setup


def _check_reloadable(before: Settings, after: Settings) -> None:
    changed = [name for name in FIXED if (get := attrgetter(name))(before) != get(after)]
    if before.topics != after.topics:
        changed.append("the sources or their topics")
    if changed:
        raise InputError(f"changing {' and '.join(changed)} needs a restart")


def _stamp(path: Path) -> Stamp:
    try:
        # Through links, since Kubernetes changes a mounted file by moving one.
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns, found.st_size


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
