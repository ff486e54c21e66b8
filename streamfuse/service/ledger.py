"""Gives numbers to one stream's frame ids that are text, such as UUIDs, as they first appear.

Alignment, tracking and consumers' discard rule all need ids that rise, which text does not.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator

import msgspec

from streamfuse.core.records import Record

# So many closed frames keep their ids, which is more than a late record is of use for.
MEMORY = 200


class SavedLedger(msgspec.Struct, array_like=True):
    """Part of the checkpoint format. `lasts` goes by source."""

    first: int
    ids: list[str]
    lasts: dict[str, int]


class Ledger:
    """`ids` has those of the frames from `first` on. Times are Kafka's, in milliseconds.

    Attributes:
        lasts: by source, the highest frame that it has sent.
    """

    def __init__(self, first: int = 0) -> None:
        self.first, self.ids = first, list[str]()
        self.lasts: dict[int, int] = {}
        # By id: its number, and when its first record was sent, if that was seen here.
        self._frames: dict[str, tuple[int, int | None]] = {}
        self._began, self._newest = first, 0
        # By source, how long after a frame's first record its own last came.
        self._lags: dict[int, int] = {}
        # The last ids that were turned away, each with its source.
        self._spurned: dict[str, int] = {}

    def __contains__(self, id: str | None) -> bool:
        return id in self._frames

    @property
    def next(self) -> int:
        return self.first + len(self.ids)

    def id_of(self, number: int) -> str | None:
        return self.ids[number - self.first] if self.first <= number < self.next else None

    def number(self, record: Record) -> None:
        id, source = record.frame_id or "", record.source
        if id not in self._frames:
            if (spurned := self._spurned.pop(id, None)) is not None:
                # It was not behind after all, but first.
                self.lasts[spurned], self._lags[spurned] = self.next, 0
            self._add(id, record.timestamp)
            self._newest = record.timestamp
        record.frame, opened = self._frames[id]
        self.lasts[source] = max(record.frame, self.lasts.get(source, 0))
        if opened is not None:
            self._lags[source] = record.timestamp - opened

    def spurns(self, record: Record, closed: int, timeout: float, silent_after: float) -> bool:
        """Whether a new id is of a frame that lies before those closed, and so can have no number.

        Its source is then far behind, or is slow and has a frame that all others skipped.
        """
        last, lag = self.lasts.get(record.source, self._began), self._lags.get(record.source, 0)
        since = record.timestamp - self._newest
        away = self.next - last > MEMORY and since < 1000 * silent_after
        slow = closed > last and max(since, 1000 * timeout) < lag
        if record.frame_id in self or not (away or slow):
            return False
        self._spurned[record.frame_id or ""] = record.source
        if len(self._spurned) > MEMORY:
            del self._spurned[next(iter(self._spurned))]
        return True

    def adopt(self, number: int, id: str) -> None:
        """A former owner gave this number out. Call it in their order."""
        if number - self.next > MEMORY:
            self.forget(self.next)
            self.first = self._began = number
        if number >= self.next:
            self.ids += [""] * (number - self.next)
            self._add(id, None)

    def _add(self, id: str, timestamp: int | None) -> None:
        self._frames[id] = self.next, timestamp
        self.ids.append(id)

    def forget(self, below: int) -> None:
        count = min(max(below - self.first, 0), len(self.ids))
        for id in self.ids[:count]:
            self._frames.pop(id, None)
        del self.ids[:count]
        self.first += count


def in_order(ledger: Ledger, lanes: Iterable[deque[Record]]) -> Iterator[deque[Record]]:
    """Each lane is one source's records in one partition. Yields the one whose first comes next.

    The caller numbers that record and removes it, or stops. An id waits while another lane has it
    further back, so a frame that the quickest source skipped still gets its proper place.
    """
    lanes = [lane for lane in lanes if lane]
    waiting = Counter(record.frame_id for lane in lanes for record in lane)
    while lanes:
        lane = next((each for each in lanes if each[0].frame_id in ledger), None)
        if lane is None:
            firsts = Counter(each[0].frame_id for each in lanes)
            free = [each for each in lanes if firsts[id := each[0].frame_id] == waiting[id]]
            lane = min(free or lanes, key=lambda each: each[0].timestamp)
        waiting[lane[0].frame_id] -= 1
        yield lane
        if not lane:
            lanes = [each for each in lanes if each]
