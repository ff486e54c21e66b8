"""What the formats with one text file for each video have in common."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import I64, Bools
from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.files.contents import Image
from streamfuse.files.dataset import Dataset
from streamfuse.files.naming import file_name
from streamfuse.files.printer import blocks, groups

# Past this, frame numbers are taken for clock ticks, and the gaps between them are not filled.
LONGEST = 1_000_000


class Video(NamedTuple):
    """One file's rows, by its own frame numbers. Those not `kept` only show that a frame exists."""

    path: Path
    name: str
    table: Table
    kept: Bools
    length: int = 0
    size: tuple[float, float] | None = None


def join(videos: Iterable[Video], first_frame: int) -> tuple[list[Image], Table]:
    """Every frame up to each video's last, with or without rows, and the rows by position."""
    images: list[Image] = []
    seen: dict[str, Path] = {}
    parts = []
    for path, name, table, kept, length, size in videos:
        if seen.setdefault(name, path) != path:
            raise InputError(f"{path}: sequence {name!r} is also in {seen[name]}; remove one")
        frames = table.frames
        first, last = frames.min(initial=first_frame), max(length, int(frames.max(initial=0)))
        ids = np.unique(frames) if last > LONGEST else np.arange(first, last + 1)
        # Sorting here, while the rows are in the processor's cache, spares sorting them all later.
        if not kept.all() or (frames[1:] < frames[:-1]).any():
            rows = np.flatnonzero(kept)
            table = table.select(rows[np.argsort(frames[rows], kind="stable")])
        counts = np.diff(np.searchsorted(table.frames, ids, side="right"), prepend=0)
        parts.append(table.with_columns(frame=np.repeat(len(images) + np.arange(len(ids)), counts)))
        # An empty file still names a sequence.
        images += [Image.of_video(name, frame, size) for frame in ids.tolist() or [first_frame]]
    return images, parts[0] if len(parts) == 1 else Table.join(parts)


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
