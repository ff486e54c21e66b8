"""Gives a key to a record whose id does not simply follow the one before it.

Order holds only within a partition, so each partition of each source is followed by itself.
"""

from collections.abc import Iterator, Sequence

from streamfuse.alignment.rules import Habits
from streamfuse.alignment.stream import NOTHING, SPAN, Stream, base_of
from streamfuse.records import Record

# This many rising ids confirm a jump.
CONFIRMING = 3
# A jump ahead is far past this many frames, plus one for each millisecond that has passed.
FAR = 300

# A source, its record, and the record's key, or why it has none.
Placed = tuple[int, Record, int | str]


class Epochs:
    def __init__(self, habits: Sequence[Habits], restart_gap: int) -> None:
        self._habits, self._gap = habits, restart_gap

    def place(self, stream: Stream, source: int, record: Record) -> Iterator[Placed]:
        """Yield the records that this one settles. The caller admits each before the next."""
        key = self._key(stream, source, record)
        before = stream.voices[source].shown.get(record.partition, NOTHING)
        held = [r for s, r in stream.suspects if s == source and r.partition == record.partition]
        if key is not None and key <= before and held and held[-1].frame < record.frame:
            key = None  # Still climbing from a jump back, though now within the gap.
        if key is None or key > before:
            yield from self._settle(stream, source, held, record, key)
        if key is None:
            stream.suspects.append((source, record))
            yield from self._confirm(stream, source, record)
        else:
            yield source, record, key
        # A restart, or a front that has moved on, may have explained other suspects.
        for other, suspect in sorted(stream.suspects, key=lambda held: held[1].frame):
            newest = self._base(stream, other, suspect) == stream.base
            if newest and self._goes_back(stream, other, suspect):
                continue
            if (key := self._key(stream, other, suspect)) is not None:
                yield self._release(stream, other, suspect, key)

    def _settle(
        self, stream: Stream, source: int, held: list[Record], record: Record, key: int | None
    ) -> Iterator[Placed]:
        """Judge a partition's suspects by its next record, which has `key` or is one too."""
        for suspect in held:
            back = self._goes_back(stream, source, suspect)
            same_way = back == self._goes_back(stream, source, record)
            rise = record.frame - suspect.frame
            rising = rise != 0 and rise >= -self._habits[source].reorder
            if not (same_way and rising) or (back and key is not None):
                yield self._release(stream, source, suspect, "late" if back else "stray")
            elif key is not None:
                yield self._release(stream, source, suspect, base_of(key) + suspect.frame)

    def _base(self, stream: Stream, source: int, record: Record) -> int:
        """The epoch that the record's partition was last in."""
        shown = stream.voices[source].shown.get(record.partition)
        return stream.oldest_base if shown is None else base_of(shown)

    def _goes_back(self, stream: Stream, source: int, record: Record) -> bool:
        shown = stream.voices[source].shown.get(record.partition)
        return shown is not None and record.frame <= shown % SPAN

    def _key(self, stream: Stream, source: int, record: Record) -> int | None:
        """None if the record has jumped and nothing confirms it yet."""
        voice, base = stream.voices[source], self._base(stream, source, record)
        shown, key = voice.shown.get(record.partition), base + record.frame
        restarts = shown is not None and self._restarts(source, voice.time_ns, shown - key, record)
        if base == stream.base:
            elapsed = max(record.stamp - stream.stamp, 0)
            far = stream.front != NOTHING and key - stream.front > FAR + elapsed
            return None if restarts or far else key
        # Another partition has restarted. Has this one too?
        renewed, near = stream.base + record.frame, self._gap // 2
        ended = stream.oldest_base > base
        if stream.closed - near < renewed <= stream.front + near:
            if restarts:
                return max(base + SPAN, stream.oldest_base) + record.frame
            # No jump back shows if it was away at the time, or has not carried the stream of late.
            returned = base + SPAN == stream.base and key > stream.former_front + near
            skipped = shown is None or key - shown > near
            unseen = key <= stream.closed and (shown is None or not voice.keyed)
            if ended or unseen or (returned and skipped):
                return renewed
        return None if restarts else key

    def _restarts(self, source: int, last_time: int | None, fall: int, record: Record) -> bool:
        if fall <= self._habits[source].reorder:
            return False
        if record.time_ns and last_time:
            # A detector that goes over old frames again gives them their old capture times.
            if record.time_ns > last_time:
                return True
            if record.frame >= self._gap:
                return False
        return fall > self._gap

    def _confirm(self, stream: Stream, source: int, record: Record) -> Iterator[Placed]:
        back = self._goes_back(stream, source, record)
        alike = [(s, r) for s, r in stream.suspects if self._goes_back(stream, s, r) == back]
        own = sorted((r for s, r in alike if s == source), key=lambda r: r.frame)
        seconded = not back and any(s != source and r.frame == record.frame for s, r in alike)
        if len({r.frame for r in own}) < CONFIRMING and not seconded:
            return
        base = self._base(stream, source, record)
        if back:
            base = max(base + SPAN, stream.oldest_base)
            if base > stream.base:
                stream.base, stream.former_front = base, stream.front
        else:
            stream.voices[source].began = base + own[0].frame
        for suspect in own:
            yield self._release(stream, source, suspect, base + suspect.frame)

    def _release(self, stream: Stream, source: int, record: Record, key: int | str) -> Placed:
        stream.suspects[:] = [pair for pair in stream.suspects if pair[1] is not record]
        return source, record, key
