"""The open frames of all streams, and how much of the limits they take up."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable

from streamfuse.core.histogram import SAMPLED, Histogram
from streamfuse.core.labels import Names
from streamfuse.core.records import Record
from streamfuse.streaming.arrivals import Arrivals
from streamfuse.streaming.stream import OpenFrame, Stream
from streamfuse.streaming.timing import OpenLimits

# So many timed frames of a stream are remembered, to time the records that come late.
TIMED = 32
# The bytes of a packed upright box with its score and label.
BOX_BYTES = 22
# A list of names up to this many bytes is part of what any record costs.
FEW_NAMES = 1024


def load_of(record: Record) -> int:
    """Its boxes, and as many more as would take the memory of its details and fields."""
    return (len(record.scores) >> 2) + record.bulk // BOX_BYTES


class OpenFrames:
    """Sources go by number.

    Attributes:
        count: the open frames; `held` is the records that wait outside them.
        turn: counts the frames that have been opened.
        outcomes: how many records met each fate, by source.
        delays: by source, how long after a frame's first record its own came.
        touched: the streams that may have a frame to close. Not a set, whose order would vary.
    """

    def __init__(self, sources: int, limits: OpenLimits) -> None:
        self._limits = limits
        self.count = self.held = self.turn = self._boxes = self._name_bytes = 0
        self._lists: dict[Names, int] = {}
        self.outcomes: Counter[tuple[int, str]] = Counter()
        self.delays = [Histogram() for _ in range(sources)]
        self.touched: dict[Stream, None] = {}
        self.arrivals = Arrivals()

    @property
    def load(self) -> float:
        boxes = self._boxes + self._name_bytes / BOX_BYTES
        limits = self._limits
        return max((self.count + self.held) / limits.open_frames, boxes / limits.open_boxes)

    def admit(self, stream: Stream, source: int, record: Record, key: int, now: float) -> bool:
        # Even a late record shows how far its source has come.
        self.touched[stream] = None
        if not record.frame % SAMPLED:
            self._time(stream, source, key, now)
        frame = stream.frames.get(key)
        if frame is None:
            if key <= stream.closed:
                used = self.arrivals.take_late(stream, record, key, now)
                self.outcomes[source, "delayed" if used else "late"] += 1
                return False
            self.turn += 1
            self.count += 1
            frame = OpenFrame([None] * len(stream.states), stream.covered, now, self.turn)
            stream.frames[key] = frame
            keys = stream.keys
            if keys and key < keys[-1]:
                # It must not hold up the frames behind it for longer than their own timeout.
                at = bisect_left(keys, key)
                behind = stream.frames[keys[at]]
                frame.opened, frame.turn = behind.opened, behind.turn
                keys.insert(at, key)
            else:
                keys.append(key)
                if key > stream.front:
                    stream.front, stream.timestamp = key, record.timestamp
        elif frame.records[source] is not None:
            self.outcomes[source, "duplicate"] += 1
            return False
        elif (
            now > frame.opened
            and key < stream.front
            and stream.lone_for(key) > stream.timing.timeout
        ):
            # A backlog has hidden how far ahead one source is. Its word starts no timeout.
            frame.opened, frame.expired = now, False
        frame.records[source] = record
        frame.awaited -= 1
        frame.boxes += (size := load_of(record))
        self._boxes += size
        if record.names.size > FEW_NAMES:
            self._use(record.names)
        return True

    def withdraw(self, stream: Stream, source: int, above: int) -> list[Record]:
        """Take a source's records out of the frames above a key."""
        taken = []
        for key in stream.keys:
            frame = stream.frames[key]
            if key > above and (record := frame.records[source]):
                taken.append(record)
                frame.records[source] = None
                frame.awaited += 1
                frame.boxes -= load_of(record)
                if frame.awaited == stream.covered:
                    del stream.frames[key]
                    self.count -= 1
        stream.keys[:] = [key for key in stream.keys if key in stream.frames]
        stream.front = stream.keys[-1] if stream.keys else stream.closed
        self._free(taken)
        return taken

    def hold(self, record: Record) -> None:
        self.held += 1
        self._boxes += load_of(record)
        if record.names.size > FEW_NAMES:
            self._use(record.names)

    def let_go(self, records: list[Record]) -> None:
        self.held -= len(records)
        self._free(records)

    def remove(self, frame: OpenFrame) -> None:
        self.count -= 1
        self._boxes -= frame.boxes
        if self._lists:
            self._disuse(filter(None, frame.records))

    def _free(self, records: list[Record]) -> None:
        self._boxes -= sum(map(load_of, records))
        self._disuse(records)

    def _disuse(self, records: Iterable[Record]) -> None:
        for record in records:
            if (names := record.names) in self._lists:
                self._lists[names] -= 1
                if not self._lists[names]:
                    del self._lists[names]
                    self._name_bytes -= names.size

    def _use(self, names: Names) -> None:
        """Records share a list, so it counts once."""
        if not (users := self._lists.get(names, 0)):
            self._name_bytes += names.size
        self._lists[names] = users + 1

    def _time(self, stream: Stream, source: int, key: int, now: float) -> None:
        firsts = stream.firsts
        if key <= stream.closed and key not in firsts:
            # It is at least as late as the oldest frame that is remembered.
            self.delays[source].add(now - min(firsts.values(), default=now))
            return
        first = firsts.setdefault(key, now)
        self.delays[source].add(now - first)
        if key > stream.closed and first > self.arrivals.behind_at:
            stream.states[source].rhythm.note_delay(now - first)
        if len(firsts) > TIMED:
            del firsts[next(iter(firsts))]
