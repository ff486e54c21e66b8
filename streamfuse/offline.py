"""Drives a fuser over a whole data set: a table a source in, one fused table out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Batch, Frames, Table, table_of
from streamfuse.core.details import KINDS
from streamfuse.core.errors import InputError
from streamfuse.core.inputs import batch_as_arrived, batch_of_tables
from streamfuse.core.timeline import STILL
from streamfuse.fuser import Fuser, converted

# A batch ends at whichever comes first, which bounds the kernels' memory.
BATCH_BOXES = 25_000
BATCH_FRAMES = 5_000
_PASSED_ON = "track_ids", "velocities", *KINDS


@dataclass(frozen=True)
class FusedTable:
    """The fused boxes of a data set, and how many of each source's were dropped as invalid."""

    table: Table
    dropped: dict[str, int]

    @property
    def probability(self) -> F64:
        """By row: the score, under another name."""
        return self.table.scores

    @property
    def support(self) -> I64:
        """By row: how many sources back it."""
        return self.table.columns["support"]

    @property
    def carried(self) -> Bools:
        """By row: whether it rests on earlier frames alone."""
        return np.equal(self.support, 0)

    def select(self, rows: Bools) -> "FusedTable":
        return FusedTable(self.table.select(rows), self.dropped)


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
    parts, dropped, epochs = [], np.zeros(len(fuser.sources), np.int64), epochs_of(frames)
    shape = fuser.shape_for(table.boxes for table in tables.values())
    tables = {name: replace(t, boxes=converted(name, t.boxes, shape)) for name, t in tables.items()}
    for run in _runs(fuser.sources, len(frames), tables):
        span, batch = batch_as_arrived(*run)
        streams = [frames.streams[stream] for stream in frames.stream[span].tolist()]
        fused = fuser.fuse_batch(batch, streams, frames.ids[span], epochs[span], all_names=True)
        support = (fused.columns["members"].T >= 0).astype(np.int64, order="C").sum(axis=0)
        further = {name: fused.columns[name] for name in _PASSED_ON if name in fused.columns}
        further["support"] = support
        parts.append(tabulate(span, fused).with_columns(**further))
        dropped += fused.by_frame["dropped"].sum(axis=0)
        if progress:
            progress(int(span[-1]) + 1, len(frames))
    nothing = Table.join([]).with_columns(support=np.zeros(0, np.int64))
    counts = dict(zip(fuser.sources, dropped.tolist(), strict=True))
    return FusedTable(Table.join(parts or [nothing]), {name: counts[name] for name in tables})


def epochs_of(frames: Frames) -> I64:
    return np.where(np.array(frames.video, np.bool_)[frames.stream], 0, STILL)


def tabulate(span: I64, fused: Batch) -> Table:
    """The boxes of the frames at the positions `span`."""
    columns = fused.boxes.astype(np.float64), fused.scores.astype(np.float64), fused.labels
    return table_of(np.repeat(span, np.diff(fused.offsets)), *columns, fused.names)


def batches(
    sources: Sequence[str], frames: int, tables: Mapping[str, Table]
) -> Iterator[tuple[I64, Batch]]:
    """The positions of a run of frames, with its batch, until all `frames` are covered.

    Each report is in its own frame, however late it arrived.
    """
    for columns, start, stop in _runs(sources, frames, tables):
        yield np.arange(start, stop), batch_of_tables(columns, start, stop)


def _runs(
    sources: Sequence[str], frames: int, tables: Mapping[str, Table]
) -> Iterator[tuple[list[Table | None], int, int]]:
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
        yield columns, start, stop
        start = stop
