"""Plays a data set into the sources' topics, with all its streams side by side."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

import numpy as np

from streamfuse.bus.kafka import clients, topics
from streamfuse.bus.kafka.producer import Sender
from streamfuse.bus.protocol import Outgoing
from streamfuse.bus.topology import Wanted
from streamfuse.core.arrays import I64
from streamfuse.core.batch import Frames, Table
from streamfuse.core.details import Details
from streamfuse.core.errors import InputError, RefusedError
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.labels import intern
from streamfuse.core.options import ShapeName
from streamfuse.files.contents import ARRIVAL, CAPTURE
from streamfuse.service.access import access
from streamfuse.service.settings.schema import Settings
from streamfuse.tools.record import with_model_shapes
from streamfuse.wire.messages import SHAPE_FIELDS, write_message
from streamfuse.wire.naming import REPLAYED

# At full speed, this many frames are gathered for each round of sending.
BURST = 500

# When it is due, if that was recorded, and its records: each a source and a frame's position.
Round = tuple[float | None, list[tuple[str, int]]]


@dataclass(frozen=True)
class Tick:
    """The `number`th round of sending, of `total`; records by source.

    Under a recorded timing, it is due `at` so many seconds after the first.
    """

    number: int
    total: int
    records: dict[str, list[Outgoing]]
    at: float | None = None


def ticks(
    frames: Frames,
    sources: Mapping[str, Table],
    copies: int = 1,
    sizes: Sequence[tuple[float, float] | None] = (),
    times: Mapping[str, I64] | None = None,
    as_recorded: bool = False,
) -> Iterator[Tick]:
    """A tick has the next frame of every stream, or `as_recorded`, the records of one moment.

    `sizes` has each frame's image size, where that is known. `times` are those of a `Dataset`.
    """
    times = times or {}
    reports = {name: _reports(table, len(frames)) for name, table in sources.items()}
    rounds = _by_arrival(sources, times) if as_recorded else _by_frame(frames, sources)
    for number, (due, listed) in enumerate(rounds):
        records: dict[str, list[Outgoing]] = {name: [] for name in sources}
        for source, at in listed:
            if report := reports[source](at):
                if sizes and (size := sizes[at]):
                    report.width, report.height = map(round, size)
                if source in times:
                    report.time_ns = int(times[source][at, CAPTURE]) or None
                stream, frame = frames.streams[frames.stream[at]], int(frames.ids[at])
                names = [f"{stream}-{copy}" for copy in range(copies)] if copies > 1 else [stream]
                mark = [(REPLAYED, source.encode())]
                records[source] += [
                    (n.encode(), write_message(n, frame, report), mark) for n in names
                ]
        yield Tick(number, len(rounds), records, due)


def _by_frame(frames: Frames, sources: Collection[str]) -> list[Round]:
    numbers = np.arange(len(frames)) - frames.stream.searchsorted(frames.stream)
    rounds: list[Round] = [(None, []) for _ in range(numbers.max(initial=-1) + 1)]
    for at, number in enumerate(numbers.tolist()):
        rounds[number][1].extend((source, at) for source in sources)
    return rounds


def _by_arrival(sources: Mapping[str, Table], times: Mapping[str, I64]) -> list[Round]:
    moments: defaultdict[int, list[tuple[str, int]]] = defaultdict(list)
    for source, table in sources.items():
        arrivals = times[source][:, ARRIVAL] if source in times else np.zeros(1, np.int64)
        if source not in times or not np.delete(arrivals, table.absent).all():
            raise InputError(
                f"source {source!r} has records without an `arrival_ns`, which `streamfuse record` "
                "writes; pace it with --fps instead"
            )
        for at in np.flatnonzero(arrivals).tolist():
            moments[int(arrivals[at])].append((source, at))
    first = min(moments, default=0)
    return [((moment - first) / 1e9, listed) for moment, listed in sorted(moments.items())]


def _reports(table: Table, frames: int) -> Callable[[int], SourceDetections | None]:
    starts = np.searchsorted(table.frames, np.arange(frames + 1)).tolist()
    with np.errstate(over="ignore"):
        columns = table.boxes.astype("<f4"), table.scores.astype("<f4"), table.labels.astype("<u2")
    names, absent = intern(table.names, True), set(table.absent.tolist())

    def report_at(frame: int) -> SourceDetections | None:
        boxes, scores, labels = (c[starts[frame] : starts[frame + 1]].tobytes() for c in columns)
        details = Details.of_rows(table.columns, slice(starts[frame], starts[frame + 1]))
        report = SourceDetections(boxes, scores, labels, names, details=details)
        return None if frame in absent else report

    return report_at


def shape_to_send(settings: Settings) -> ShapeName | None:
    """The usual streams'; None for upright boxes, which a floor also takes."""
    shape = with_model_shapes(settings).shape
    return shape if shape in SHAPE_FIELDS else None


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
            due = tick.number / fps if fps else tick.at
            last = tick.number + 1 == tick.total
            if due is not None or last or max(map(len, waiting.values())) >= BURST:
                await asyncio.sleep(began + (due or 0) - time.monotonic())
                for source in sources:
                    await sender.send(names[source], waiting.pop(source))
                progress("Sending", tick.number + 1, tick.total)
        await sender.flush()
