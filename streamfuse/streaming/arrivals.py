"""Learns the sources' rhythms from when their records come, and passes on those that come late.

A source that is not waited for is still read: a frame closes only once that source's partitions
have been read as far as they reached when it opened, which keeps a backlog whole. A delay is
measured only if both its ends were read soon after they came, so a backlog teaches none.

A record whose frame has closed goes to the fuser as a late frame, for which nothing is published. A
slow source with `silence: empty` gets an empty one when its record is overdue.
"""

from collections.abc import Iterator
from itertools import takewhile
from math import inf

from streamfuse.core.pacing import LONGEST_DELAY
from streamfuse.core.records import AlignedFrame, Record
from streamfuse.streaming.stream import SPAN, OpenFrame, Stream, base_of


class Arrivals:
    """`closed` gets each frame as it closes, and each late record as it comes.

    `behind_at` is when the input was last read so late that it hid when its records came.
    """

    def __init__(self) -> None:
        self.closed: list[AlignedFrame] = []
        self.behind_at = -inf

    def note_frame(self, stream: Stream, key: int, frame: OpenFrame, now: float) -> None:
        """Learn from a frame that is about to close."""
        timed = frame.opened > self.behind_at
        for source, state in enumerate(stream.states):
            if frame.records[source]:
                _note_key(stream, source, key)
                # The only source in a frame was on time for nobody.
                if timed and (stream.covered - frame.awaited > 1 or not state.rhythm.slow):
                    state.rhythm.judge(False, now)
        if frame.awaited:
            stream.partial[key] = frame.opened, timed
            if len(stream.partial) > LONGEST_DELAY:
                del stream.partial[next(iter(stream.partial))]
        stream.plain = not frame.awaited and all(s.rhythm.plain for s in stream.states if s.covers)

    def take_late(self, stream: Stream, record: Record, key: int, now: float) -> bool:
        """Take a record whose frame has closed. False if it is of no use."""
        state, rhythm = stream.states[record.source], stream.states[record.source].rhythm
        age = (stream.closed - key) // stream.step
        new = key > max(rhythm.last, stream.whole) and base_of(key) == base_of(stream.closed)
        if not new or age > LONGEST_DELAY or key < stream.moved or state.began > stream.closed:
            state.alone += 1
            return False
        _note_key(stream, record.source, key)
        for each in stream.states:
            if each is state or (each.latest >= key and not each.departed):
                each.matched = max(each.matched, stream.closed)
        opened, timed = stream.partial.get(key, (now, False))
        # While a source runs ahead, the frames that it had closed say nothing of the others.
        if timed and now > self.behind_at and not any(each.early for each in stream.states):
            rhythm.note_delay(now - opened)
            rhythm.judge(now - opened > stream.timing.timeout, now)
        if age >= LONGEST_DELAY or key <= rhythm.given:
            return False
        self.pass_on(stream, record, key)
        return True

    def pass_on(self, stream: Stream, record: Record, key: int) -> None:
        records: list[Record | None] = [None] * len(stream.states)
        records[record.source] = record
        name = stream.name, *divmod(key, SPAN)
        self.closed.append(AlignedFrame(*name, records, "complete", late=True))


def overdue(stream: Stream, source: int, read_until: float) -> Iterator[int]:
    """The closed frames whose records a slow source would have sent by then, oldest first."""
    rhythm = stream.states[source].rhythm
    floor = max(rhythm.last, rhythm.given, stream.whole, base_of(stream.closed) - 1)
    latest = read_until - (rhythm.delay or 0) - stream.timing.timeout
    keys = [*takewhile(lambda key: key > floor, reversed(stream.partial))]
    return takewhile(lambda key: stream.partial[key][0] < latest, reversed(keys))


def _note_key(stream: Stream, source: int, key: int) -> None:
    rhythm = stream.states[source].rhythm
    before, rhythm.last = max(rhythm.last, stream.whole), key
    if base_of(before) == base_of(key):
        rhythm.rises.append(rise := key - before)
        # Frames that no source sent are the camera's gap, unless this one would have skipped them.
        follows = before == stream.closed and stream.stride(source) < 2
        rhythm.note_gap(
            1 if follows or rise <= stream.step else rise,
            stream.step,
            stream.source_timing[source],
        )
