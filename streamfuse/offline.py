"""Drives a fuser over a whole data set: a table a source in, one fused table out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamfuse.arrays import I64
from streamfuse.batches import Batch
from streamfuse.detections import Frames, Table
from streamfuse.errors import InputError
from streamfuse.fuser import Fuser

# A batch ends at whichever comes first, which bounds the kernels' memory.
BATCH_BOXES = 50_000
BATCH_FRAMES = 5_000


@dataclass(frozen=True)
class FusedTable:
    """The fused boxes of a data set, and how many of each source's were dropped as invalid."""

    table: Table
    dropped: dict[str, int]


def fuse_tables(
    fuser: Fuser,
    frames: Frames,
    tables: Mapping[str, Table],
    progress: Callable[[int, int], object] | None = None,
) -> FusedTable:
    """Fuse every frame in order, also one without rows, under the name of its stream.

    A source of the fuser that has no table is missing. `progress` is called after each batch
    with the frames done and their total.
    """
    parts, dropped = [], np.zeros(len(fuser.sources), np.int64)
    for span, batch in batches(fuser.sources, len(frames), tables):
        fused = fuser.fuse_batch(batch, [frames.streams[s] for s in frames.stream[span].tolist()])
        rows = np.repeat(span, np.diff(fused.offsets))
        boxes, scores = fused.boxes.astype(np.float64), fused.scores.astype(np.float64)
        parts.append(Table(rows, boxes, scores, fused.labels, fused.names))
        dropped += fused.dropped.sum(axis=0)
        if progress:
            progress(int(span[-1]) + 1, len(frames))
    counts = dict(zip(fuser.sources, dropped.tolist(), strict=True))
    return FusedTable(Table.join(parts), {name: counts[name] for name in tables})


def batches(
    sources: Sequence[str], frames: int, tables: Mapping[str, Table]
) -> Iterator[tuple[I64, Batch]]:
    """The positions of a run of frames, with its batch, until all `frames` are covered."""
    if not tables:
        raise InputError("there is no source to fuse")
    if unknown := sorted(tables.keys() - set(sources)):
        raise InputError(f"source {unknown[0]!r} is not one of the fuser's: name it in `sources`")
    columns = [tables.get(name) for name in sources]
    before = sum(np.searchsorted(table.frames, np.arange(frames + 1)) for table in tables.values())
    before, start = np.asarray(before), 0
    while start < frames:
        full = int(np.searchsorted(before, before[start] + BATCH_BOXES))
        stop = min(full, start + BATCH_FRAMES, frames)
        yield np.arange(start, stop), Batch.of_tables(columns, start, stop)
        start = stop
