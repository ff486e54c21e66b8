"""A queue for each input partition, its watermark, and the order in which the queues are read.

Each fetch shows where a partition ended at the time that it was asked for; the answer may lie
unread while the process is busy. Once the aligner has everything up to there, that time is the
watermark. A frame stops waiting for a source when each partition that can carry the stream has
shown a later frame, or has a watermark past the frame's opening plus the timeout.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from heapq import heapify, heappop, heapreplace
from itertools import islice
from math import inf
from typing import Protocol

from streamfuse.core.records import Record

# Shares of the limits on open frames. Past the first, no partition is read ahead of one that
# may hold older records; past the second, timestamps are no longer trusted to order the reading.
CAREFUL, CROWDED = 1 / 8, 1 / 2
# A run of records spans no more than this, so that what others sent meanwhile is read first.
RUN_MS = 500


class Partition:
    """One input partition.

    Attributes:
        sources: those whose topic it is of.
        number: within its topic.
        fetched: the offset up to which it has been queued.
        end: its end, as last seen.
        watermark: every record that it held at this time has been given to the aligner.
    """

    __slots__ = (
        "_fetches",
        "_sightings",
        "end",
        "fetched",
        "number",
        "queue",
        "sources",
        "watermark",
    )

    def __init__(self, sources: Sequence[int], number: int, position: int) -> None:
        self.sources, self.number = sources, number
        self.queue: deque[Record] = deque()
        self.fetched = self.end = position
        self.watermark = -inf
        self._fetches: deque[tuple[int, float]] = deque()
        # Dropping an old sighting only holds the watermark back.
        self._sightings: deque[tuple[int, float]] = deque(maxlen=64)

    @property
    def position(self) -> int:
        return self.queue[0].offset if self.queue else self.fetched

    @property
    def queued_at(self) -> float:
        """When the first record in the queue was fetched."""
        return self._fetches[0][1]

    def extend(
        self, records: list[Record], fetched: int, end: int, as_of: float, now: float
    ) -> None:
        """Queue a fetch, which showed that the partition ended at `end` at `as_of` or later."""
        if records:
            self._fetches.append((fetched, now))
            self.queue += records
        self.fetched, self.end = fetched, end
        self._sightings.append((end, as_of))
        self._advance()

    def run(self, size: int) -> int:
        """How many records to take together."""
        count, until = min(size, len(self.queue)), self.queue[0].timestamp + RUN_MS
        if self.queue[count - 1].timestamp <= until:
            return count
        return next(at for at, record in enumerate(self.queue) if record.timestamp > until)

    def take(self, count: int) -> list[Record]:
        if count < len(queue := self.queue):
            chunk = [queue.popleft() for _ in range(count)]
        else:
            chunk = [*queue]
            queue.clear()
        self._advance()
        return chunk

    def _advance(self) -> None:
        position, sightings = self.position, self._sightings
        while sightings and sightings[0][0] <= position:
            self.watermark = max(self.watermark, sightings.popleft()[1])
        while self._fetches and self._fetches[0][0] <= position:
            self._fetches.popleft()


class Demand(Protocol):
    @property
    def load(self) -> float: ...

    def urgency(self, record: Record) -> float: ...


def chunks(partitions: Sequence[Partition], demand: Demand, size: int) -> Iterator[list[Record]]:
    """Yield small runs of records, oldest first, until reading on would outrun a partition."""
    heads = [(p.queue[0].timestamp, number) for number, p in enumerate(partitions) if p.queue]
    heapify(heads)
    # All that an emptied partition has not yet delivered is newer than this.
    known = min((p.watermark for p in partitions if not p.queue), default=inf)
    while heads:
        load, oldest = demand.load, heads[0][1]
        wanted = _most_wanted(partitions, heads, demand.urgency, size) if load > CROWDED else None
        number, count = wanted or (oldest, partitions[oldest].run(size))
        partition = partitions[number]
        if load > CAREFUL and known < partition.queued_at and not (wanted and load < 1 - CAREFUL):
            return
        chunk = partition.take(count)
        if number != oldest:
            heads = [(partitions[n].queue[0].timestamp, n) for _, n in heads if partitions[n].queue]
            heapify(heads)
        elif partition.queue:
            heapreplace(heads, (partition.queue[0].timestamp, number))
        else:
            heappop(heads)
        if not partition.queue:
            known = min(known, partition.watermark)
        yield chunk


def _most_wanted(
    partitions: Sequence[Partition],
    heads: list[tuple[int, int]],
    urgency: Callable[[Record], float],
    size: int,
) -> tuple[int, int] | None:
    """The partition that would help the oldest open frame, and how many records that takes."""
    best, wanted = inf, None
    for _, number in heads:
        first, count = inf, 0
        for at, record in enumerate(islice(partitions[number].queue, size), 1):
            turn = urgency(record)
            if turn < inf:
                first, count = min(first, turn), at
        if first < best:
            best, wanted = first, (number, count)
    return wanted
