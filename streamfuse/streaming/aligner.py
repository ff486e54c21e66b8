"""Gathers records into frames and closes them, in order within each stream."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from math import inf

from streamfuse.core.histogram import SAMPLED, Histogram
from streamfuse.core.labels import NO_NAMES
from streamfuse.core.records import AlignedFrame, Reason, Record
from streamfuse.streaming import leaders, phases
from streamfuse.streaming.arrivals import overdue
from streamfuse.streaming.closing import Closing
from streamfuse.streaming.epochs import FAR, epoch_base
from streamfuse.streaming.frames import OpenFrames
from streamfuse.streaming.pace import EVERY, REMEMBERED
from streamfuse.streaming.patterns import ByStream
from streamfuse.streaming.sequencer import Sequencer
from streamfuse.streaming.stream import (
    NOTHING,
    SKIPPED,
    SPAN,
    OpenFrame,
    SourceState,
    Stream,
    base_of,
)
from streamfuse.streaming.timing import OpenLimits, StreamTiming
from streamfuse.streaming.watermarks import CAREFUL, CROWDED, Partition, chunks

# One call reads about this much at most, so that heartbeats get their turn.
STEP_RECORDS = 4096
# In seconds: records that may have lain unread for longer do not show when they came.
BEHIND = 0.25


class Aligner:
    """Sources go by number. The caller empties `outcomes`, `met` and `refused` as it likes.

    Attributes:
        outcomes: how many records met each fate, by source.
        met: the streams that have appeared.
        refused: records whose stream was one too many.
        waits: how long frames were open.
        epoch_floors: by shard, the epoch of a new stream: above that of any it has forgotten.
    """

    def __init__(
        self,
        timings: ByStream[StreamTiming],
        limits: OpenLimits,
        partitions: Sequence[Partition],
        now: float,
    ) -> None:
        self.timings, self.limits, self.partitions = timings, limits, partitions
        sources = len(timings.usual.sources)
        self.closing = Closing(sources, partitions, now)
        self.streams: dict[str, Stream] = {}
        self.epoch_floors: defaultdict[int, int] = defaultdict(int)
        self.frames = OpenFrames(sources, limits)
        self._arrivals = self.frames.arrivals
        self.sequencer = Sequencer(self.frames, self.closing)
        self.outcomes = self.frames.outcomes
        self.met: list[Stream] = []
        self.refused: list[Record] = []
        self.waits = Histogram()
        # A dictionary for its order: a set's would differ from run to run.
        self._waiting: dict[Stream, None] = {}
        self._names = [NO_NAMES] * sources

    @property
    def load(self) -> float:
        """The share of the limits that open frames take up."""
        return self.frames.load

    @property
    def open_frames(self) -> int:
        return self.frames.count

    def take_closed(self) -> list[AlignedFrame]:
        """The frames that have closed since the last call, with the late records among them."""
        closed, self._arrivals.closed = self._arrivals.closed, []
        return closed

    def urgency(self, record: Record) -> float:
        """The turn of the frame or jump that a record would help to settle; or else infinite."""
        if (stream := self.streams.get(record.stream)) is None:
            return inf
        state = stream.states[record.source]
        if state.jump and state.jump.has_left(record.partition):
            return inf
        frame = record.frame if record.tick is None else phases.frame_at(stream, record.tick)
        at = bisect_left(stream.keys, epoch_base(stream, state, record) + frame + state.shift)
        if at < len(stream.keys):
            return stream.frames[stream.keys[at]].turn
        jumps = () if stream.steady else (each.jump for each in stream.states)
        return min((jump.turn for jump in jumps if jump and not jump.alone), default=inf)

    def read(self, now: float) -> bool:
        """Align what the partitions have queued. True if there is more to do at once."""
        budget = STEP_RECORDS
        if any(p.queue and p.watermark < now - BEHIND for p in self.partitions):
            self._arrivals.behind_at = now
        for chunk in chunks(self.partitions, self, min(64, self.limits.open_frames // 16)):
            self._add(chunk, now)
            # A stream learns its pace as its frames close, so a backlog must not run far ahead.
            if self.frames.load > CAREFUL or self.frames.count > 48 * len(self.streams):
                self._make_room(now)
            budget -= len(chunk)
            if budget <= 0:
                break
        self._close_due(now)
        return budget <= 0 or (budget < STEP_RECORDS and any(p.queue for p in self.partitions))

    def _make_room(self, now: float) -> None:
        self._close_touched(now)
        if self.load > CROWDED:
            self._shed_strays(now)
        if self.load > 1:
            self._close_due(now)
            # With room to spare, or every chunk would have to sort the streams again.
            self.overflow(now, down_to=0.97)

    def _add(self, records: list[Record], now: float) -> None:
        """Take a run of records from one partition."""
        partition, names = records[0].partition, self._names
        accepted = [0] * len(names)
        streams, admit = self.streams, self.frames.admit
        for record in records:
            names[source := record.source] = record.names
            stream = streams.get(record.stream) or self._meet(source, record, now)
            if stream is None:
                continue
            state = stream.states[source]
            if record.tick is not None and state.covers:
                phases.settle(stream, record, record.tick, stream.source_timing[source].regular)
            key = stream.base + record.frame
            state.heard, shown = now, state.shown
            # Neither late, nor from a partition that is still in an older epoch, nor a leap.
            if (
                stream.base <= shown.get(partition, NOTHING) < key > stream.closed
                and key - stream.front <= SKIPPED * stream.step
                and stream.steady
                and not state.shift
            ):
                shown[partition], state.advanced = key, now
                state.time_ns, state.timestamp = record.time_ns, record.timestamp
                state.keyed &= record.keyed
                accepted[source] += admit(stream, source, record, key, now)
            elif state.covers:
                self.sequencer.take(stream, record, now)
            else:
                self.outcomes[source, "uncovered"] += 1
        for source in self.partitions[partition].sources:
            self.outcomes[source, "accepted"] += accepted[source]

    def _meet(self, source: int, record: Record, now: float) -> Stream | None:
        if not self.timings.of(record.stream).sources[source].covers(record.stream):
            self.outcomes[source, "uncovered"] += 1
        elif len(self.streams) >= self.limits.streams:
            self.refused.append(record)
        else:
            stream = self.new_stream(record.stream, record.shard, self.epoch_floors[record.shard])
            stream.since = now
            self.met.append(stream)
            return stream
        return None

    def new_stream(self, name: str, shard: int, epoch: int) -> Stream:
        sources, timing = self.timings.of(name)
        states = [SourceState(source.covers(name)) for source in sources]
        covered, base = sum(state.covers for state in states), epoch * SPAN
        stream = self.streams[name] = Stream(
            name, shard, states, covered, base, base, sources, timing
        )
        return stream

    def _close_touched(self, now: float) -> None:
        """Close what the records since the last call have settled."""
        touched, self.frames.touched = self.frames.touched, {}
        for stream in touched:
            self._close(stream, now)

    def _close_due(self, now: float) -> None:
        """Also close what the watermarks have settled."""
        newest = max([partition.watermark for partition in self.partitions], default=-inf)
        for stream in [s for s, wake in self.sequencer.quorum.pending.items() if wake <= newest]:
            self.sequencer.settle(stream, now)
        due = {stream: None for stream in self._waiting if stream.wake <= newest}
        self.frames.touched.update(due)
        self._close_touched(now)

    def _shed_strays(self, now: float) -> None:
        """Records that no other source bears out must not crowd out those in step."""
        if self.frames.held > self.limits.open_frames // 16:
            for stream in list(self.sequencer.jumping):
                if all(state.jump.alone for state in stream.states if state.jump):
                    self.sequencer.shed(stream, now)

    def overflow(self, now: float, down_to: float) -> None:
        """Close the oldest frames until the load is that low."""
        oldest = [(_oldest_turn(s), s.name) for s in self._waiting | self.sequencer.jumping]
        heapify(oldest)
        while oldest and oldest[0][0] < inf and self.load > down_to:
            stream = self.streams[heappop(oldest)[1]]
            if stream.keys and stream.frames[stream.keys[0]].turn == _oldest_turn(stream):
                self._close(stream, now, force=True)
            else:
                self.sequencer.shed(stream, now)
            heappush(oldest, (_oldest_turn(stream), stream.name))

    def _close(self, stream: Stream, now: float, force: bool = False) -> None:
        keys, lead, closed = stream.keys, None, self._arrivals.closed
        while keys:
            frame = stream.frames[key := keys[0]]
            reason: Reason | None = "complete"
            if frame.awaited or key - stream.closed != 1:
                reason = self.closing.reason(stream, key, frame, now)
            if reason is None:
                if not force:
                    break
                reason = "overflow" if frame.awaited else "complete"
            elif frame.expired and not force:
                if lead := leaders.find_lead(stream, self.closing):
                    break
                leaders.give_lead(stream)
            force = False
            del stream.frames[key], keys[0]
            self.frames.remove(frame)
            stream.count += 1
            if not stream.count % EVERY or len(stream.steps) < REMEMBERED:
                stream.sample(key, [record for record in frame.records if record])
            if frame.awaited or not stream.plain:
                self._arrivals.note_frame(stream, key, frame, now)
            if frame.awaited:
                self._finish_partial(stream, key, frame)
            else:
                stream.whole = key
            stream.closed, number = key, key % SPAN
            if not number % SAMPLED:
                self.waits.add(max(now - frame.opened, 0))
            closed.append(AlignedFrame(stream.name, key >> 64, number, frame.records, reason))
            closed[-1].overdue = frame.overdue
        if lead:
            stream.wake = -inf
            if lead.verdict != "unread":
                self.sequencer.hold_back(stream, lead, now)
        if stream.keys:
            self._waiting[stream] = None
        else:
            self._waiting.pop(stream, None)

    def _finish_partial(self, stream: Stream, key: int, frame: OpenFrame) -> None:
        """Note who was in a partial frame, and who saw nothing in it."""
        present = [source for source, record in enumerate(frame.records) if record]
        if len(present) > 1:
            for source in present:
                stream.states[source].matched = key
        else:
            stream.states[present[0]].alone += 1
        if key - stream.closed > FAR * stream.step and stream.closed >= stream.base:
            # Whoever goes on from before this gap is not late, but left behind.
            stream.moved = key
        for source, (source_timing, state) in enumerate(
            zip(stream.source_timing, stream.states, strict=True)
        ):
            absent = state.covers and frame.records[source] is None and not state.departed
            if absent and source_timing.silence == "empty":
                self._read_silence(stream, source, key, frame)

    def _read_silence(self, stream: Stream, source: int, key: int, frame: OpenFrame) -> None:
        """A source that sends no empty frames saw nothing, once its record would have come."""
        state, stride = stream.states[source], stream.stride(source)
        if stride % 1 or self.closing.down(stream, source, frame):
            return
        nothing, latest = Record(b"", b"", b"", self._names[source], source=source), state.latest

        def looked(at: int) -> bool:
            return stride == 1 or (base_of(latest) == base_of(at) and not (at - latest) % stride)

        if state.rhythm.slow and latest < key:
            for earlier in overdue(stream, source, self.closing.watermark(state, source)):
                if earlier < key and looked(earlier):
                    self._arrivals.pass_on(stream, nothing, earlier)
                    state.rhythm.given = earlier
        elif looked(key):
            frame.records[source], state.rhythm.given = nothing, key

    def forget(self, stream: Stream) -> None:
        del self.streams[stream.name]
        self._waiting.pop(stream, None)
        self.frames.touched.pop(stream, None)
        floor = self.epoch_floors[stream.shard]
        self.epoch_floors[stream.shard] = max(floor, stream.base // SPAN + 1)
        self.sequencer.forget(stream)
        for frame in stream.frames.values():
            self.frames.remove(frame)

    def forgettable(self, now: float) -> list[Stream]:
        """The streams long quiet, or those briefly quiet when there are nearly too many."""
        crowded = len(self.streams) > 0.9 * self.limits.streams
        idle = [stream for stream in self.streams.values() if not stream.keys]
        quiet = [stream for stream in idle if now - stream.heard > stream.timing.silent_after]
        return [s for s in quiet if crowded or now - s.heard > s.timing.forget_after]


def _oldest_turn(stream: Stream) -> float:
    """Of its first open frame, or of a jump that holds records."""
    jumps = [state.jump for state in stream.states if state.jump]
    turns = [jump.turn + 0.5 for jump in jumps if jump.records or jump.queued]
    return min([*turns, stream.frames[stream.keys[0]].turn if stream.keys else inf])
