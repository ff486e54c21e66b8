"""Writes the sources' topics to files, aligned as the service would align them."""

import asyncio
import logging
import time
from bisect import bisect_left
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import accumulate
from typing import BinaryIO

from streamfuse.bus.kafka import clients, topics
from streamfuse.bus.kafka.fetcher import Fetcher
from streamfuse.bus.protocol import StartOffset
from streamfuse.core.errors import InputError
from streamfuse.core.records import AlignedFrame
from streamfuse.model.format import Model
from streamfuse.service.access import access
from streamfuse.service.avro import load_schemas
from streamfuse.service.dead_letters import DeadLetters
from streamfuse.service.ingest import Ingest
from streamfuse.service.layout import Layout, input_counts
from streamfuse.service.settings.schema import Settings
from streamfuse.service.setup import Setup
from streamfuse.service.status import Status
from streamfuse.streaming.sizes import Sizes
from streamfuse.streaming.timing import StreamTiming
from streamfuse.wire.recordings import write_line

log = logging.getLogger(__name__)

# Nobody waits for a recording, so it can keep frames that only a late source reports.
PATIENCE = 5.0


def _patient(given: StreamTiming) -> StreamTiming:
    return given._replace(timing=replace(given.timing, timeout=max(given.timing.timeout, PATIENCE)))


def with_model_shapes(settings: Settings) -> Settings:
    """A model that is not there yet may be the one that the recording is for."""
    paths = [path for path in settings.model_paths if path.is_file()]
    return settings.with_shapes({path: Model.load(path) for path in paths})


async def closed_frames(
    settings: Settings, since: StartOffset, stop: asyncio.Event
) -> AsyncGenerator[list[AlignedFrame], None]:
    """Until `stop`. From a moment in the past, it also ends where the topics ended at first."""
    login, settings = access(settings.kafka), with_model_shapes(settings)
    async with clients.admin(login) as admin:
        inputs = input_counts(settings, await topics.partition_counts(admin))
    layout = Layout(inputs, 1, (), copartitioned=False)
    tps = layout.tps([0])
    async with Fetcher.connected(login, len(tps)) as fetcher:
        starts = await fetcher.offsets(tps, since)
        ends = {} if since == "latest" else await fetcher.offsets(tps, "latest")
        letters, live = DeadLetters(Status()), since == "latest"
        ingest = Ingest(settings, layout, {0: starts}, letters, time.monotonic(), restamp=live)
        aligner = ingest.aligner
        aligner.timings = aligner.timings.map(_patient)
        fetcher.follow(starts)
        log.info("recording")
        more, finished, sizes = False, False, Sizes()
        units = Setup(settings, None).new_units()
        while not finished:
            fetched = await fetcher.fetch(0 if more else 0.1, ingest.full())
            await load_schemas(settings, ((each.tp[0], each.entries) for each in fetched))
            now = time.monotonic()
            ingest.take(fetched, fetcher.corrupt, now, time.time_ns() // 1_000_000)
            more, reached = ingest.align(now), ingest.positions(0)
            done = all(reached[p] >= end or p in fetcher.corrupt for p, end in ends.items())
            if finished := stop.is_set() or (bool(ends) and done):
                aligner.overflow(now, down_to=0)
            closed = aligner.take_closed()
            for frame in closed:
                # Fractions are recorded as they are, since the size may be given later.
                sizes.unify(frame, units.fractions(frame))
            yield closed
            # A recording forgets no stream, so that none comes back under a name already used.
            if aligner.refused:
                raise InputError(f"there are more than limits.streams ({settings.limits.streams})")


async def record(
    frames: AsyncGenerator[list[AlignedFrame], None], files: Sequence[BinaryIO], most: int | None
) -> int:
    """Write each source's records to its file, a whole line at a time. Counts the frames."""
    count = 0
    async with aclosing(frames):
        async for closed in frames:
            counts = list(accumulate((not frame.late for frame in closed), initial=count))
            wanted = closed if most is None else closed[: bisect_left(counts, most)]
            for source, file in enumerate(files):
                lines = (write_line(f, record) for f in wanted if (record := f.records[source]))
                file.write(b"".join(lines))
                file.flush()
            if (count := counts[len(wanted)]) == most:
                break
    return count
