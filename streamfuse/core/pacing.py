"""A slow source in a data set: which frames it reports on, and when each report arrives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamfuse.core.arrays import I64, Bools
from streamfuse.core.batch import Frames, Table

# A report is used if fewer frames of its stream than this were fused after its own. A source that
# is further behind is taken to count from elsewhere.
LONGEST_DELAY = 150


def paced(frames: Frames, table: Table, stride: int = 1, delay: int = 0) -> Table:
    """Only every `stride`th frame of each stream, from its first, and each `delay` frames late."""
    position = np.arange(len(frames))
    first = frames.stream.searchsorted(frames.stream)
    skipped = (position - first) % stride > 0
    table = table.select(~skipped[table.frames])
    table.absent = np.union1d(table.absent, position[skipped])
    if not delay:
        return table
    due = (table.arrivals if len(table.arrivals) else position) + delay
    end = frames.stream.searchsorted(frames.stream, side="right")
    return replace(table, arrivals=np.where(due < end, due, len(frames)))


def in_order_of_arrival(tables: Sequence[Table | None], start: int, stop: int) -> tuple[I64, Bools]:
    """Frames `start` to `stop`, each after the late reports that arrive by it.

    Returns each entry's frame for every source, or -1 for none, and whether the entry is late.
    """
    own = np.arange(start, stop)
    entries, due = [np.repeat(own[:, None], len(tables), axis=1)], [own]
    for source, table in enumerate(tables):
        if table is None or not len(table.arrivals):
            continue
        entries[0][table.arrivals[start:stop] > own, source] = -1
        earlier = np.arange(max(start - LONGEST_DELAY, 0), stop)
        at = table.arrivals[earlier]
        came = (earlier < at) & (at <= earlier + LONGEST_DELAY) & (start <= at) & (at < stop)
        came &= ~np.isin(earlier, table.absent)
        entries.append(np.where(np.arange(len(tables)) == source, earlier[came, None], -1))
        due.append(at[came])
    frames = np.concatenate(entries)
    late = np.arange(len(frames)) >= len(own)
    order = np.lexsort((~late, np.concatenate(due)))
    return frames[order], late[order]
