"""What the formats with one text file for each video have in common."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.files.contents import Image, size_of
from streamfuse.files.dataset import Dataset
from streamfuse.files.disk import child, read_text
from streamfuse.files.naming import composed, file_name, name_of
from streamfuse.files.printer import blocks, groups

# Past this, frame numbers are taken for clock ticks, and the gaps between them are not filled.
LONGEST = 1_000_000
# What a video's rows show if they do not say, as in MOTChallenge.
LABEL = "person"
_SETTING = re.compile(r"\s*(seqLength|imWidth|imHeight)\s*[=:]([^;#]*)", re.IGNORECASE)


def name(path: Path) -> str:
    """The name of a file's sequence."""
    folder = _sequence_folder(path)
    return composed(folder.name) if folder else name_of(path)


def place(
    path: Path, table: Table, frames: I64, first: int, offset: int
) -> tuple[list[Image], Table]:
    """Every frame up to a video's last, with or without rows, and the rows by their position."""
    length, size = _sequence_info(_sequence_folder(path))
    last = max(length, int(frames.max(initial=0)))
    ids = np.unique(frames) if last > LONGEST else np.arange(frames.min(initial=first), last + 1)
    # Sorting here, while the rows are in the processor's cache, spares sorting them all later.
    if (frames[1:] < frames[:-1]).any():
        order = np.argsort(frames, kind="stable")
        table, frames = table.select(order), frames[order]
    counts = np.diff(np.searchsorted(frames, ids, side="right"), prepend=0)
    table = table.with_columns(frame=np.repeat(offset + np.arange(len(ids)), counts))
    # An empty file still names a sequence.
    stream = name(path)
    return [Image.of_video(stream, frame, size) for frame in ids.tolist() or [first]], table


def _sequence_folder(path: Path) -> Path | None:
    folder = path.absolute().parent
    if path.stem.lower() == folder.name.lower() and path.stem.lower() in ("det", "gt"):
        return folder.parent.resolve() if folder.parent.name == ".." else folder.parent
    return None


def _sequence_info(folder: Path | None) -> tuple[int, tuple[float, float] | None]:
    """The length and image size in seqinfo.ini."""
    path = folder and child(folder, "seqinfo.ini")
    if path is None:
        return 0, None
    values = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if found := _SETTING.match(line):
            name, value = found[1], found[2].strip().strip("\"'")
            try:
                values[name.lower()] = int(float(value or 0))
            except (ValueError, OverflowError):
                cause = f"{name} is {value[:40]!r}, not a plain number"
                raise InputError(f"{path}, line {number}: {cause}") from None
    return values.get("seqlength", 0), size_of(values.get("imwidth"), values.get("imheight"))


def check(title: str, dataset: Dataset) -> str | None:
    """Why the results cannot be written in such a format, if so."""
    if not all(dataset.frames.video):
        return f"{title} files hold video, and these frames are stills"
    if dataset.normalised:
        return f"{title} files hold pixels, and no input gives the images' sizes"
    return None


def write(
    text: Callable[[I64, I64, Table], bytes], dataset: Dataset, table: Table
) -> Iterator[tuple[str, bytes]]:
    """A file for each stream. `text` takes some rows' frame numbers and track ids, and the rows."""
    frames = dataset.frames
    by_stream = groups(frames.stream[table.frames], len(frames.streams))
    for stream, rows in zip(frames.streams, by_stream, strict=True):
        pieces = (
            text(
                frames.ids[part.frames], part.columns.get("track_ids", np.full(len(part), -1)), part
            )
            for part in map(table.select, blocks(rows))
        )
        yield file_name(stream), b"".join(pieces)
