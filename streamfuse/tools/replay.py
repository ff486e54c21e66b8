"""Plays a data set into the sources' topics, with all its streams side by side."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

import numpy as np

from streamfuse.bus.kafka import clients, topics
from streamfuse.bus.kafka.producer import Sender
from streamfuse.bus.protocol import Outgoing
from streamfuse.bus.topology import Wanted
from streamfuse.core.batch import Frames, Table
from streamfuse.core.errors import RefusedError
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.labels import intern
from streamfuse.service.access import access
from streamfuse.service.settings.schema import Settings
from streamfuse.wire.messages import write_message
from streamfuse.wire.naming import REPLAYED

# At full speed, this many frames are gathered for each round of sending.
BURST = 500


@dataclass(frozen=True)
class Tick:
    """The `number`th frame, of `total`, of every stream that is that long; records by source."""

    number: int
    total: int
    records: dict[str, list[Outgoing]]


def ticks(
    frames: Frames,
    sources: Mapping[str, Table],
    copies: int = 1,
    sizes: Sequence[tuple[float, float] | None] = (),
) -> Iterator[Tick]:
    """`sizes` has each frame's image size, where that is known."""
    bounds = np.searchsorted(frames.stream, np.arange(len(frames.streams) + 1)).tolist()
    reports = {name: _reports(table, len(frames)) for name, table in sources.items()}
    total = int(np.diff(bounds).max(initial=0))
    for number in range(total):
        records: dict[str, list[Outgoing]] = {name: [] for name in sources}
        for stream, start, stop in zip(frames.streams, bounds, bounds[1:], strict=False):
            if (at := start + number) < stop:
                names = [f"{stream}-{copy}" for copy in range(copies)] if copies > 1 else [stream]
                for source, report_at in reports.items():
                    frame = int(frames.ids[at])
                    mark = [(REPLAYED, source.encode())]
                    if report := report_at(at):
                        if sizes and (size := sizes[at]):
                            report.width, report.height = map(round, size)
                        values = [(name, write_message(name, frame, report)) for name in names]
                        records[source] += [(name.encode(), value, mark) for name, value in values]
        yield Tick(number, total, records)


def _reports(table: Table, frames: int) -> Callable[[int], SourceDetections | None]:
    starts = np.searchsorted(table.frames, np.arange(frames + 1)).tolist()
    with np.errstate(over="ignore"):
        columns = table.boxes.astype("<f4"), table.scores.astype("<f4"), table.labels.astype("<u2")
    names, absent = intern(table.names, True), set(table.absent.tolist())

    def report_at(frame: int) -> SourceDetections | None:
        boxes, scores, labels = (c[starts[frame] : starts[frame + 1]].tobytes() for c in columns)
        return None if frame in absent else SourceDetections(boxes, scores, labels, names)

    return report_at


async def replay(
    settings: Settings,
    sources: Sequence[str],
    played: Iterator[Tick],
    fps: float,
    progress: Callable[[str, int, int], None],
) -> None:
    """Creates the topics that are absent, as a detector would."""
    login = access(settings.kafka)
    names = {source: settings.sources[source].topic for source in sources}
    async with clients.admin(login) as admin:
        absent = set(names.values()) - (await topics.partition_counts(admin)).keys()
        if refused := await topics.create(admin, dict.fromkeys(absent, Wanted())):
            raise RefusedError(f"Kafka refused to create topics: {refused}")
    async with aclosing(await Sender.start(login)) as sender:
        began = time.monotonic()
        waiting: defaultdict[str, list[Outgoing]] = defaultdict(list)
        for tick in played:
            for source, records in tick.records.items():
                waiting[source] += records
            if fps or max(map(len, waiting.values())) >= BURST or tick.number + 1 == tick.total:
                await asyncio.sleep(began + tick.number / fps - time.monotonic() if fps else 0)
                for source in sources:
                    await sender.send(names[source], waiting.pop(source))
                progress("Sending", tick.number + 1, tick.total)
        await sender.flush()
