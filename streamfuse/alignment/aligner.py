"""Gathers records into frames and closes them, in order within each stream."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from math import inf

from streamfuse.alignment import phases
from streamfuse.alignment.closing import Closing
from streamfuse.alignment.epochs import FAR, Epochs
from streamfuse.alignment.reading import CAREFUL, Partition, chunks
from streamfuse.alignment.rules import Habits, OpenLimits, Timing
from streamfuse.alignment.stream import NOTHING, SPAN, OpenFrame, Stream, Voice, base_of
from streamfuse.histogram import SAMPLED, Histogram
from streamfuse.labels import NO_NAMES
from streamfuse.records import Closed, Reason, Record

# One call reads about this much at most, so that heartbeats get their turn.
STEP_RECORDS = 4096
# So many timed frames of a stream are remembered, to time the records that come late.
TIMED = 32


class Aligner:
    """Sources go by number. The caller empties `closed`, `outcomes` and `refused` as it likes.

    Attributes:
        outcomes: how many records met each fate, by source.
        refused: records whose stream was one too many.
        delays: by source, how long after a frame's first record its own came.
        waits: how long frames were open.
        epoch_floors: by shard, the epoch of a new stream: above that of any it has forgotten.
    """

    def __init__(
        self,
        habits: Sequence[Habits],
        timing: Timing,
        limits: OpenLimits,
        partitions: Sequence[Partition],
        now: float,
    ) -> None:
        self.habits, self.timing, self.limits = habits, timing, limits
        self.partitions = partitions
        self.closing = Closing(habits, timing, partitions, now)
        self.streams: dict[str, Stream] = {}
        self.epoch_floors: defaultdict[int, int] = defaultdict(int)
        self.closed: list[Closed] = []
        self.outcomes: Counter[tuple[int, str]] = Counter()
        self.refused: list[Record] = []
        self.delays, self.waits = [Histogram() for _ in habits], Histogram()
        self.open_frames = self._open_score_bytes = self._turn = 0
        self._epochs = Epochs(habits, timing.restart_gap)
        # Dictionaries for their order: a set's would differ from run to run.
        self._touched: dict[Stream, None] = {}
        self._waiting: dict[Stream, None] = {}
        self._names = [NO_NAMES] * len(habits)

    @property
    def load(self) -> float:
        """The share of the limits that open frames take up."""
        boxes = self._open_score_bytes / 4 / self.limits.open_boxes
        return max(self.open_frames / self.limits.open_frames, boxes)

    def urgency(self, record: Record) -> float:
        """The turn of the frame that a record would help to close; infinite if it is ahead."""
        stream = self.streams.get(record.stream)
        if stream is None or not stream.keys:
            return inf
        shown = stream.voices[record.source].shown.get(record.partition)
        frame = record.frame if record.tick is None else phases.frame_at(stream, record.tick)
        key = (stream.oldest_base if shown is None else base_of(shown)) + frame
        at = bisect_left(stream.keys, key)
        return stream.frames[stream.keys[at]].turn if at < len(stream.keys) else inf

    def read(self, now: float) -> bool:
        """Align what the partitions have queued. True if there is more to do at once."""
        budget = STEP_RECORDS
        for chunk in chunks(self.partitions, self, min(64, self.limits.open_frames // 16)):
            self._add(chunk, now)
            if self.load > CAREFUL:
                self._close_touched(now)
            if self.load > 1:
                self._close_due(now)
                # With room to spare, or every chunk would have to sort the streams again.
                self.overflow(now, down_to=0.97)
            budget -= len(chunk)
            if budget <= 0:
                break
        self._close_due(now)
        return budget <= 0 or (budget < STEP_RECORDS and any(p.queue for p in self.partitions))

    def _add(self, records: list[Record], now: float) -> None:
        """Take a run of records from one partition."""
        partition, names, accepted = records[0].partition, self._names, [0] * len(self.habits)
        streams, admit = self.streams, self.admit
        for record in records:
            names[source := record.source] = record.names
            stream = streams.get(record.stream) or self._meet(source, record)
            if stream is None:
                continue
            if record.tick is not None and stream.voices[source].covers:
                phases.settle(stream, record, record.tick, self.habits[source].regular)
            voice, key = stream.voices[source], stream.base + record.frame
            voice.heard = now
            if 0 < key - voice.shown.get(partition, key) <= FAR and not stream.suspects:
                voice.shown[partition], voice.time_ns = key, record.time_ns
                voice.keyed &= record.keyed
                accepted[source] += admit(stream, source, record, key, now)
            elif voice.covers:
                self._add_unusual(stream, source, record, now)
            else:
                self.outcomes[source, "uncovered"] += 1
        for source in self.partitions[partition].sources:
            self.outcomes[source, "accepted"] += accepted[source]

    def _add_unusual(self, stream: Stream, source: int, record: Record, now: float) -> None:
        for owner, placed, key in self._epochs.place(stream, source, record):
            if isinstance(key, str):
                self.outcomes[owner, key] += 1
                continue
            voice = stream.voices[owner]
            if key > voice.shown.get(placed.partition, NOTHING):
                voice.shown[placed.partition], voice.time_ns = key, placed.time_ns
            voice.keyed &= placed.keyed
            if voice.began == NOTHING:
                voice.began = key
            self.outcomes[owner, "accepted"] += self.admit(stream, owner, placed, key, now)

    def _meet(self, source: int, record: Record) -> Stream | None:
        if not self.habits[source].covers(record.stream):
            self.outcomes[source, "uncovered"] += 1
        elif len(self.streams) >= self.limits.streams:
            self.refused.append(record)
        else:
            return self.new_stream(record.stream, record.shard, self.epoch_floors[record.shard])
        return None

    def new_stream(self, name: str, shard: int, epoch: int) -> Stream:
        voices = [Voice(habits.covers(name)) for habits in self.habits]
        stream = self.streams[name] = Stream(name, shard, epoch, voices)
        return stream

    def admit(self, stream: Stream, source: int, record: Record, key: int, now: float) -> bool:
        # Even a late record shows how far its source has come.
        self._touched[stream] = None
        if not record.frame % SAMPLED:
            self._time(stream, source, key, now)
        frame = stream.frames.get(key)
        if frame is None:
            if key <= stream.closed:
                self.outcomes[source, "late"] += 1
                stream.voices[source].alone += 1
                return False
            self._turn += 1
            self.open_frames += 1
            frame = OpenFrame([None] * len(stream.voices), stream.covered, now, self._turn)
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
                    stream.front, stream.stamp = key, record.stamp
        elif frame.records[source] is not None:
            self.outcomes[source, "duplicate"] += 1
            return False
        frame.records[source] = record
        frame.awaited -= 1
        self._open_score_bytes += len(record.scores)
        return True

    def _time(self, stream: Stream, source: int, key: int, now: float) -> None:
        firsts = stream.firsts
        if key <= stream.closed and key not in firsts:
            # It is at least as late as the oldest frame that is remembered.
            self.delays[source].add(now - min(firsts.values(), default=now))
            return
        self.delays[source].add(now - firsts.setdefault(key, now))
        if len(firsts) > TIMED:
            del firsts[next(iter(firsts))]

    def _close_touched(self, now: float) -> None:
        """Close what the records since the last call have settled."""
        touched, self._touched = self._touched, {}
        for stream in touched:
            self._close(stream, now)

    def _close_due(self, now: float) -> None:
        """Also close what the marks have settled."""
        newest = max([partition.mark for partition in self.partitions], default=-inf)
        self._touched.update({stream: None for stream in self._waiting if stream.wake <= newest})
        self._close_touched(now)

    def overflow(self, now: float, down_to: float) -> None:
        """Close the oldest frames until the load is that low."""
        oldest = [(s.frames[s.keys[0]].turn, s.name) for s in self._waiting]
        heapify(oldest)
        while oldest and self.load > down_to:
            stream = self.streams[heappop(oldest)[1]]
            self._close(stream, now, force=True)
            if stream.keys:
                heappush(oldest, (stream.frames[stream.keys[0]].turn, stream.name))

    def _close(self, stream: Stream, now: float, force: bool = False) -> None:
        done = 0
        for key in stream.keys:
            frame = stream.frames[key]
            reason: Reason | None = "complete"
            if frame.awaited or key - stream.closed != 1:
                reason = self.closing.reason(stream, key, frame, now)
            if reason is None:
                if not force:
                    break
                reason = "overflow" if frame.awaited else "complete"
            force = False
            done += 1
            del stream.frames[key]
            for record in frame.records:
                if record:
                    self._open_score_bytes -= len(record.scores)
            if not frame.awaited:
                stream.whole = key
            elif not self._finish_partial(stream, key, frame):
                continue
            stream.closed, number = key, key % SPAN
            if not number % SAMPLED:
                self.waits.add(now - frame.opened)
            self.closed.append(Closed(stream.name, key >> 64, number, frame.records, reason))
        self.open_frames -= done
        del stream.keys[:done]
        if stream.keys:
            self._waiting[stream] = None
        else:
            self._waiting.pop(stream, None)

    def _finish_partial(self, stream: Stream, key: int, frame: OpenFrame) -> bool:
        """Note who was in a partial frame. False if it must be dropped."""
        present = [source for source, record in enumerate(frame.records) if record]
        if len(present) > 1:
            for source in present:
                stream.voices[source].matched = key
        else:
            stream.voices[present[0]].alone += 1
            if self._would_strand_others(stream, stream.voices[present[0]], key, frame):
                self.outcomes[present[0], "unmatched"] += 1
                return False
        for source, habits in enumerate(self.habits):
            absent = stream.voices[source].covers and frame.records[source] is None
            if absent and habits.silence == "empty" and self._looked(stream, source, key, frame):
                frame.records[source] = Record(b"", b"", b"", self._names[source], source=source)
        return True

    def _looked(self, stream: Stream, source: int, key: int, frame: OpenFrame) -> bool:
        if not self.habits[source].regular:
            return False
        stride, latest = int(self.habits[source].stride), stream.voices[source].latest
        due = stride == 1 or (base_of(latest) == base_of(key) and (key - latest) % stride == 0)
        return due and not self.closing.down(source, frame)

    def _would_strand_others(
        self, stream: Stream, voice: Voice, key: int, frame: OpenFrame
    ) -> bool:
        """A source that counts far ahead of the rest would make all their records late."""
        if stream.has_matched(voice) or not FAR < key - stream.closed <= key % SPAN:
            return False
        lately = frame.opened - self.timing.timeout
        return any(o.heard >= lately and o.shown and key - o.latest > FAR for o in stream.voices)

    def forget(self, stream: Stream) -> None:
        del self.streams[stream.name]
        self._waiting.pop(stream, None)
        self._touched.pop(stream, None)
        floor = self.epoch_floors[stream.shard]
        self.epoch_floors[stream.shard] = max(floor, stream.base // SPAN + 1)
        self.outcomes.update((source, "stray") for source, _ in stream.suspects)
        self.open_frames -= len(stream.keys)
        for frame in stream.frames.values():
            self._open_score_bytes -= sum(len(r.scores) for r in frame.records if r)

    def forgettable(self, now: float) -> list[Stream]:
        """The streams long quiet, or those briefly quiet when there are nearly too many."""
        crowded = len(self.streams) > 0.9 * self.limits.streams
        idle = [stream for stream in self.streams.values() if not stream.keys]
        quiet = [stream for stream in idle if now - stream.heard > self.timing.silent_after]
        return [s for s in quiet if crowded or now - s.heard > self.timing.forget_after]
