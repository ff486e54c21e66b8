"""Fuses a data set as the service would: each stream under the settings that its name selects."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Batch, Table
from streamfuse.fuser import Fuser
from streamfuse.offline import FusedTable

if TYPE_CHECKING:
    from streamfuse.service.settings.schema import Settings
    from streamfuse.streaming.scenes import Scenes


class PlacingFuser(Fuser):
    """Also knows where each source can see on each stream."""

    _scenes: "Scenes | None" = None

    def place(self, settings: "Settings", stream_of: Callable[[str], str]) -> None:
        from streamfuse.service.setup import scenes_of

        self._scenes = scenes_of(settings, self.sources, stream_of)

    def fuse_batch(self, batch: Batch, streams: Sequence[str], *rest: Any, **named: Any) -> Batch:
        placed = self._scenes.place(batch, streams) if self._scenes else batch
        return super().fuse_batch(placed, streams, *rest, **named)


def joined(parts: Sequence[tuple[I64, FusedTable]]) -> FusedTable:
    """Each part comes with the positions of its frames in the whole data set."""
    if len(parts) == 1:
        return parts[0][1]
    names = tuple(dict.fromkeys(name for _, part in parts for name in part.table.names))
    number, tables = {name: at for at, name in enumerate(names)}, []
    dropped: Counter[str] = Counter()
    for frames, part in parts:
        labels = np.array([number[name] for name in part.table.names], np.int32)[part.table.labels]
        table = replace(part.table, labels=labels, names=names)
        tables.append(table.with_columns(frame=frames[table.frames]))
        dropped.update(part.dropped)
    whole = Table.join(tables)
    return FusedTable(whole.select(np.argsort(whole.frames, kind="stable")), dict(dropped))
