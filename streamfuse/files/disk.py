"""Reading files and listing folders, with failures as one-line errors."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamfuse.core.errors import InputError

TEXT_SUFFIXES = (".txt", ".csv", ".tsv")


@contextmanager
def reporting(path: Path, verb: str = "read") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be {verb}: {error.strerror}") from None


def read_bytes(path: Path, about: int | None = None) -> bytes:
    """All of a file, or the whole lines that cover its first `about` bytes."""
    with reporting(path), path.open("rb") as file:
        return file.read() if about is None else file.read(about) + file.readline()


def read_text(path: Path, about: int | None = None) -> str:
    """The text, with every kind of line ending as a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path, about)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's files and its folders, each by name, without hidden ones."""
    with reporting(folder), os.scandir(folder) as scan:
        found = sorted((entry.name, entry.is_dir()) for entry in scan if entry.name[0] != ".")
    files = [folder / name for name, is_folder in found if not is_folder]
    return files, [folder / name for name, is_folder in found if is_folder]


def child(folder: Path, *names: str) -> Path | None:
    """The first of `names` that is in the folder, whatever its case."""
    try:
        present = {name.lower(): name for name in sorted(os.listdir(folder))}  # noqa: PTH208
    except OSError:
        return None
    return next((folder / present[name] for name in names if name in present), None)
