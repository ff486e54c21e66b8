"""A queue of kernels to compile, in numba's cache folder, and the process that works it off.

That process, the compiler, outlives whoever started it, so a short script fills the cache too.
There is one at most, and it ends when the queue is empty.
"""

import hashlib
import os
import pickle
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numba

if os.name == "posix":
    import fcntl

# It forks at once, so that its starter has no child to wait for.
_COMPILER = """
import os, sys
if not os.fork():
    from streamfuse.jit.compiling import Path, Queue
    Queue(Path(sys.argv[1])).work_off(int(sys.argv[2]))
"""


class Request(NamedTuple):
    """A kernel, and numba's types of its arguments."""

    module: str
    name: str
    types: tuple[Any, ...]


class Queue:
    """A file for each request. Whoever compiles one holds its lock, so none is compiled twice."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def file_of(self, request: Request) -> Path:
        return self._folder / f"{hashlib.sha256(repr(request).encode()).hexdigest()[:16]}.request"

    def add(self, request: Request) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (partial := self._folder / uuid.uuid4().hex).write_bytes(pickle.dumps(request))
        partial.replace(self.file_of(request))

    def start_compiler(self) -> bool:
        """False if one is running already."""
        with (self._folder / "compiler.lock").open("a") as running:
            if not _claim(running.fileno()):
                return False
            # It inherits the lock, but no pipe, and a Ctrl-C does not reach its group.
            subprocess.run(
                [sys.executable, "-P", "-c", _COMPILER, self._folder, str(running.fileno())],
                env=os.environ | _places(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[running.fileno()],
                process_group=0,
                check=False,
            )
        return True

    def work_off(self, running: int) -> None:
        """The compiler's whole life. `running` is the file that it has locked."""
        while True:
            while self._compile_one(wait=False) or self._compile_one(wait=True):
                pass
            fcntl.flock(running, fcntl.LOCK_UN)
            # Whoever added a request just now found a compiler running.
            if not (self._requests() and _claim(running)):
                return

    @contextmanager
    def turn(self, request: Request) -> Iterator[None]:
        """The sole right to compile it. While another process has that, compile the others."""
        file = self.file_of(request)
        with ExitStack() as held:
            # Without locks, such as on some network disks, the worst is to compile it twice.
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                wait = False
                while not held.enter_context(_locked(file, wait)):
                    held.close()
                    wait = not self._compile_one(wait=False)
            yield

    def _requests(self) -> list[Path]:
        """The oldest first."""
        added = {}
        for file in self._folder.glob("*.request"):
            with suppress(FileNotFoundError):
                added[file] = file.stat().st_mtime_ns
        return sorted(added, key=added.__getitem__)

    def _compile_one(self, wait: bool) -> bool:
        for file in self._requests():
            with _locked(file, wait) as mine:
                if mine:
                    # Whoever needs a kernel that fails will compile it too, and get the error.
                    with suppress(Exception):
                        module, name, types = pickle.loads(file.read_bytes())
                        getattr(import_module(module), name).compile(types)
                    file.unlink(missing_ok=True)
                    return True
        return False


def _places() -> dict[str, str]:
    """Where this process finds its modules and its cache, which it may have changed itself."""
    modules = os.pathsep.join(map(os.path.abspath, sys.path))
    return {"PYTHONPATH": modules, "NUMBA_CACHE_DIR": str(numba.config.CACHE_DIR)}


def _claim(running: int) -> bool:
    try:
        fcntl.flock(running, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _locked(request: Path, wait: bool) -> Iterator[bool]:
    # Unlike `flock`, `lockf` does not pass to a child that another thread forks meanwhile.
    with request.with_suffix(".lock").open("a") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            mine = True
        except (BlockingIOError, PermissionError):
            mine = False
        yield mine
