"""Writes a file whole or not at all, since another program may be reading it."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A folder of its own, since a temporary file would be readable by its owner alone.
    with TemporaryDirectory(prefix=".streamfuse-", dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        with draft.open("wb") as file:
            file.writelines(pieces)
        draft.replace(path)
