"""Learns how far each fetched partition reached, and when."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from math import inf
from typing import Any

from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest, OffsetResetStrategy

from streamfuse.bus.protocol import Offsets, TopicPartition

# With this for a replica's id, ListOffsets gives the log end offset, not the high watermark.
DEBUGGING_CONSUMER = -2
# The least time between two such questions about a partition.
INTERVAL = 0.02
# A broker is in trouble if records wait this long for their copies, or if it is a new leader.
STUCK = 0.5
# How long producers then have to send what they had to hold back, and the most that this may delay.
GRACE, LONGEST_DELAY = 2.0, 20.0

# A partition's fields in a request or an answer. They start with its number.
Row = Sequence[Any]


class Ends:
    """Sends a consumer's fetches, and looks on.

    A fetch shows only the high watermark. That stands still while a fetcher is dead but not yet
    fenced, and falls back under a new leader, though the log holds more. So a question for the log
    end offset goes just ahead of a fetch, which only a leader answers, and the question's time
    counts once the high watermark has reached that offset.

    A broker in trouble holds up its producers too, so its silence says nothing about the sources.

    Attributes:
        known: by partition, an offset and a time at which nothing but open transactions lay beyond.
        answered: the partitions whose leader has answered. Whoever reads it empties it.
        returned: a partition has answered after an error. Whoever reads it clears it.
    """

    def __init__(self, send: Callable[[int, Any], Awaitable[Any]]) -> None:
        self._send = send
        self.forget()

    def forget(self) -> None:
        self.known: dict[TopicPartition, tuple[int, float]] = {}
        self.answered: set[TopicPartition] = set()
        self.returned = False
        self._failing: set[TopicPartition] = set()
        self._leaders: Offsets = {}
        self._troubled_until: dict[int, float] = {}
        self._asked: dict[TopicPartition, float] = {}
        # A log end offset that the high watermark has yet to reach, and when it was asked for.
        self._awaited: dict[TopicPartition, tuple[int, float]] = {}

    def has_more(self, positions: Offsets) -> bool:
        """Whether a partition that answers is known to go on beyond its position."""
        return any(
            tp in self.known and at < self.known[tp][0] and tp not in self._failing
            for tp, at in positions.items()
        )

    async def fetch(self, node: int, request: FetchRequest) -> dict[TopicPartition, Row]:
        now, log_ends, tps = time.monotonic(), {}, _by_partition(request).keys()
        if all(now < self._asked.get(tp, -inf) + INTERVAL for tp in tps):
            fetched = await self._send(node, request)
        else:
            self._asked.update(dict.fromkeys(tps, now))
            latest = OffsetResetStrategy.LATEST
            topics = [(name, [(p[0], latest) for p in listed]) for name, listed in request.topics]
            question = self._send(node, OffsetRequest(DEBUGGING_CONSUMER, 0, topics))
            offsets, fetched = await asyncio.gather(question, self._send(node, request))
            for tp, (_, code, *_, offset) in _by_partition(offsets).items():
                # Where a broker will not say at all, its high watermark has to do.
                if not errors.for_code(code).retriable:
                    log_ends[tp] = -1 if code else offset
        rows = _by_partition(fetched)
        found = {tp: row[2:4] for tp, row in rows.items() if not row[1]}
        if self._failing or len(found) < len(tps):
            self.returned |= not self._failing.isdisjoint(found)
            self._failing = self._failing.union(tps).difference(found)
        self._note(node, now, log_ends, found)
        return rows

    def _note(
        self,
        node: int,
        asked: float,
        log_ends: Offsets,
        found: dict[TopicPartition, Row],
    ) -> None:
        """`found` has each partition's high watermark and last stable offset."""
        reached, trouble = {}, False
        for tp, (high_watermark, _) in found.items():
            trouble |= self._leaders.get(tp, node) != node
            self._leaders[tp] = node
            # The older one is kept, as a busy partition may never reach the newest.
            if (awaited := self._awaited.pop(tp, None)) and awaited[0] <= high_watermark:
                reached[tp], awaited = awaited[1], None
            if log_ends.get(tp, inf) <= high_watermark:
                reached[tp] = asked
            elif awaited:
                self._awaited[tp] = awaited
                trouble |= asked - awaited[1] > STUCK
            elif tp in log_ends:
                self._awaited[tp] = log_ends[tp], asked
        if trouble:
            self._troubled_until[node] = asked + GRACE
        latest = asked - LONGEST_DELAY if asked < self._troubled_until.get(node, -inf) else asked
        for tp, (_, last_stable) in found.items():
            end, as_of = self.known.get(tp, (0, -inf))
            if tp in reached:
                self.known[tp] = last_stable, max(as_of, min(reached[tp], latest))
            else:
                self.known[tp] = max(end, last_stable), as_of
        self.answered.update(found)


def _by_partition(message: Any) -> dict[TopicPartition, Row]:
    return {(topic, row[0]): row for topic, rows in message.topics for row in rows}
