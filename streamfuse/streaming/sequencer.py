"""Places each record whose id does not simply follow its source's last.

A jump is held apart from the open frames. It ends when the stream follows it, when its ids fit the
stream's again, or when the shift between the two has been found.

How a source's ids are read:

  - They fall back by more than `restart_gap`, for three records: a restart, which opens an epoch if
    the stream follows.
  - They fall back by less: late records, unless `time_ns` has moved on, which makes it a restart.
  - They fall back to `restart_gap` or above, with an older `time_ns`, or stop rising: late records.
  - They rise by over 300 plus one for each millisecond that has passed, or by over three beyond the
    source's pace: a jump, once three have risen or another source has the same id. Otherwise the
    record is a stray.
  - They outrun their own pace, and lead the others by a timeout: a jump.
  - They skip nothing, but come over a timeout before the majority's: the source is early, and the
    timeout starts with the next source's record.

Without capture times, the shift is that which gives the source its former delay, unless moving
boxes show a better one. The search is repeated at least every 30 s, and is also made for a source
that is always early or slow.
"""

from collections import Counter
from math import inf
from typing import Literal, NamedTuple

from streamfuse.core.records import Record
from streamfuse.streaming import epochs, leaders
from streamfuse.streaming.closing import Closing
from streamfuse.streaming.epochs import FAR
from streamfuse.streaming.frames import OpenFrames
from streamfuse.streaming.jumps import CONFIRMING, Jump, Kind
from streamfuse.streaming.offsets import Searches
from streamfuse.streaming.pace import Pace
from streamfuse.streaming.quorum import Quorum
from streamfuse.streaming.stream import NOTHING, SKIPPED, SPAN, SourceState, Stream
from streamfuse.wire.messages import MAX_FRAME

# Once others have gone on for so long a jump is alone, and later it keeps only its last records.
ALONE_MS, KEPT_MS, KEPT = 500, 3000, 16
# A source that is late, and has missed so many of its frames, may count from elsewhere.
MISSED = 8
# A shift that boxes showed is checked so many times.
CHECKS = 2
# A larger shift is not applied, so that shifts and their differences stay within 63 bits.
LARGEST_SHIFT = 1 << 60

Cause = Literal["restart", "ahead", "behind", "renumbered", "realigned", "early"]


class Event(NamedTuple):
    """The stream followed `sources` for that cause, or one of them was shifted or held back."""

    cause: Cause
    stream: str
    sources: list[int]
    shift: int = 0


class Sequencer:
    """`jumping` has the streams with a jump. The caller empties `events` as it likes."""

    def __init__(self, frames: OpenFrames, closing: Closing) -> None:
        self._frames, self._closing = frames, closing
        self.quorum, self._searches = Quorum(closing), Searches()
        self.jumping: dict[Stream, None] = {}
        self.events: list[Event] = []

    def take(self, stream: Stream, record: Record, now: float) -> None:
        self._place(stream, record, now)
        self.settle(stream, now)

    def _place(self, stream: Stream, record: Record, now: float) -> None:
        state, source_timing = stream.states[record.source], stream.source_timing[record.source]
        restart_gap = stream.timing.restart_gap
        key, jump = epochs.key_of(stream, state, record, source_timing, restart_gap), state.jump
        if jump and jump.kind != "behind":
            fate = self._fate(stream, state, jump, record, key)
            if fate == "held":
                return self._hold(stream, jump, record, now)
            if fate == "queued":
                jump.queuing.add(record.partition)
                jump.queued.append(record)
                return self._frames.hold(record)
            if fate == "ends":
                self._end(stream, record.source, now)
                return self._place(stream, record, now)
        if key is None:
            self._end(stream, record.source, now)
            kind, base = epochs.jump_of(stream, state, record, source_timing, restart_gap)
            return self._hold(stream, self._begin(stream, record, kind, base, now), record, now)
        advances = key > state.shown.get(record.partition, NOTHING)
        self._admit(stream, record, key, now)
        if advances:
            self._go_on(stream, record, key, now)
        elif key <= stream.closed:
            state.fell = stream.closed
        return None

    def _fate(
        self, stream: Stream, state: SourceState, jump: Jump, record: Record, key: int | None
    ) -> Literal["held", "queued", "ends", "apart"]:
        """What a record is to its source's jump: part of it, after it, its end, or nothing."""
        source_timing, last = stream.source_timing[record.source], jump.lasts.get(record.partition)
        restart_gap = stream.timing.restart_gap
        follows = key is not None and key > state.shown.get(record.partition, NOTHING)
        alike = key is None and (jump.kind, jump.base) == epochs.jump_of(
            stream, state, record, source_timing, restart_gap
        )
        further: Literal["queued", "ends"] = "queued" if jump.confirmed else "ends"
        gap = restart_gap * stream.step
        if record.partition in jump.queuing:
            return "queued"
        if last is None:
            near = jump.low - gap <= record.frame <= jump.high + gap
            useless = key is None or not follows or key <= stream.closed
            after = record.timestamp > jump.first_timestamp
            if alike or (near and after and (jump.alone or (useless and jump.confirmed))):
                return "held"
            return "apart" if key is not None else "ends" if jump.alone else further
        rise = record.frame - last
        if jump.confirmed:
            fell = epochs.is_restart(-rise, record, jump.time_ns, source_timing, restart_gap)
            if jump.peers and follows and abs(rise) > gap and self._fits(stream, record):
                return "ends"
            if fell or (
                jump.kind == "restart" and epochs.is_far(stream, rise, record, jump.timestamp)
            ):
                return "ends" if jump.alone else "queued"
            return "held"
        rising = rise != 0 and rise >= -source_timing.reorder
        if rising and (alike or (jump.kind == "restart" and key is not None and not follows)):
            return "held"
        if rising and follows and jump.kind == "ahead":
            return "apart"
        return "ends" if follows or key is None else "apart"

    def _begin(self, stream: Stream, record: Record, kind: Kind, base: int, now: float) -> Jump:
        state, turn = stream.states[record.source], self._frames.turn
        origin = stream.closed if kind == "behind" else state.latest
        state.jump = Jump(
            kind, origin, base, now, turn, record.frame, record.frame, record.timestamp
        )
        self.jumping[stream], stream.steady = None, False
        self._searches.end(stream, record.source)
        return state.jump

    def _hold(self, stream: Stream, jump: Jump, record: Record, now: float) -> None:
        jump.add(record)
        self._frames.hold(record)
        self._frames.touched[stream] = None
        if jump.kind == "behind" or not (jump.confirmed and jump.peers):
            return
        if not self._closing.has_left(stream.states[record.source], record.source, jump):
            return
        fits = self._fits(stream, record) and stream.base + record.frame > jump.origin
        jump.fitting = jump.fitting + 1 if fits else 0
        if jump.fitting >= stream.timing.restart_gap:
            self._drop(record.source, jump, keep=jump.fitting)
            self._rejoin(stream, record.source, 0, now)
        else:
            self._search(stream, record, None, now)

    def _fits(self, stream: Stream, record: Record) -> bool:
        return stream.closed < stream.base + record.frame <= stream.front + SKIPPED * stream.step

    def _admit(self, stream: Stream, record: Record, key: int, now: float) -> None:
        state, source = stream.states[record.source], record.source
        if key % SPAN > MAX_FRAME:  # Its shift has taken it below 0, or beyond any id.
            self._frames.outcomes[source, "stray"] += 1
            return
        if key > state.shown.get(record.partition, NOTHING):
            state.shown[record.partition], state.advanced = key, now
            state.time_ns, state.timestamp = record.time_ns, record.timestamp
        state.keyed &= record.keyed
        if state.began == NOTHING:
            state.began = key
        if self._frames.admit(stream, source, record, key, now):
            self._frames.outcomes[source, "realigned" if state.shift else "accepted"] += 1
            if any(each.early for each in stream.states):
                leaders.date(stream, key, now)
            elif state.shift and (frame := stream.frames[key]).awaited == stream.covered - 1:
                # A shift that is a frame out must not make the others late.
                frame.opened = max(frame.opened, now + stream.timing.timeout)

    def _go_on(self, stream: Stream, record: Record, key: int, now: float) -> None:
        """What follows from a record that took its source further without a jump."""
        state, lag = stream.states[record.source], stream.closed - key
        behind = state.jump if state.jump and state.jump.kind == "behind" else None
        if lag >= 0:
            state.came_late = now
        if lag > (FAR if stream.has_matched(state) else stream.timing.restart_gap) * stream.step:
            if behind or not state.jump:
                behind = behind or self._begin(stream, record, "behind", stream.base + SPAN, now)
                self._hold(stream, behind, record, now)
        elif behind:
            self._end(stream, record.source, now)
        missed = (stream.closed - stream.last_matched(state)) / stream.step
        far = max(missed, lag / stream.step) > MISSED * stream.source_timing[record.source].stride
        late = lag >= 0 and (far or state.rhythm.slow)
        if state.early or state.doubts or late:
            self._search(stream, record, state.shift, now)
        else:
            self._searches.end(stream, record.source)
        if not (state.early or state.departed or late):
            self._searches.note(stream, record, key)
        if lag < 0 and not state.departed:
            self._oppose(stream, record, key, now)

    def _oppose(self, stream: Stream, record: Record, key: int, now: float) -> None:
        for source, state in enumerate(stream.states):
            if (jump := state.jump) is None or source == record.source or key <= jump.origin:
                continue
            first = jump.peers.setdefault(record.source, record.timestamp)
            jump.opposed_ms = max(jump.opposed_ms, record.timestamp - first)
            jump.solo, jump.deserted = None, inf
            # Where timestamps say nothing, ids must; but one that is ahead may just have skipped.
            long = jump.kind != "ahead" and jump.count > FAR and key - jump.origin > FAR
            soon = min(ALONE_MS, 1000 * stream.timing.timeout / 2)
            opposed = jump.opposed_ms > (soon if jump.kind == "ahead" else ALONE_MS)
            jump.alone |= jump.confirmed and (opposed or long)
            if jump.alone and jump.queued:
                self._end(stream, source, now)
            elif jump.alone and (jump.opposed_ms > KEPT_MS or long):
                self._drop(source, jump, KEPT)

    def _search(self, stream: Stream, record: Record, current: int | None, now: float) -> None:
        shift = self._searches.shift(stream, record, current, now)
        if shift is not None and abs(shift) < LARGEST_SHIFT:
            state = stream.states[record.source]
            self.events.append(Event("realigned", stream.name, [record.source], shift))
            self._rejoin(stream, record.source, shift, now, self._searches.first)
            # Boxes can be a frame out, which more of them may show.
            state.doubts = 0 if self._searches.exact else CHECKS

    def _rejoin(
        self, stream: Stream, source: int, shift: int, now: float, searched: int = 0
    ) -> None:
        state, floor = stream.states[source], max(stream.closed, stream.base - 1)
        # Of its records in open frames, those that were searched or lead the others are in doubt.
        edge = max(other.latest for other in stream.states if other is not state)
        doubted = min(stream.base + searched + state.shift - 1, edge)
        misplaced = self._frames.withdraw(stream, source, stream.front if state.jump else doubted)
        state.shift, state.began, state.alone, state.synced = shift, floor + 1, 0, None
        newest = stream.base + shift + (state.jump.high if state.jump else searched)
        state.shown = dict.fromkeys(state.shown, max(min(floor, newest), stream.base))
        state.early = newest > stream.front + stream.step
        self._end(stream, source, now, stream.base)
        for record in misplaced:
            if (key := stream.base + record.frame + shift) > floor:
                self._admit(stream, record, key, now)

    def _end(self, stream: Stream, source: int, now: float, base: int | None = None) -> None:
        """End a source's jump. Its records go into the epoch at `base`, or else are dropped."""
        state = stream.states[source]
        if (jump := state.jump) is None:
            return
        self._searches.end(stream, source)
        if base is not None:
            offset, floor = base + state.shift, max(stream.closed, base - 1)
            placed = [record for record in jump.records if offset + record.frame > floor]
            jump.records = [record for record in jump.records if offset + record.frame <= floor]
            self._frames.let_go(placed)
            for record in sorted(placed, key=lambda each: each.frame):
                self._admit(stream, record, offset + record.frame, now)
        self._drop(source, jump, keep=0)
        self._frames.let_go(jump.queued)
        state.jump = None
        for record in jump.queued:
            self._place(stream, record, now)

    def _drop(self, source: int, jump: Jump, keep: int) -> None:
        dropped = jump.records[: max(len(jump.records) - keep, 0)]
        del jump.records[: len(dropped)]
        self._frames.let_go(dropped)
        # Those behind have been counted as late already.
        if dropped and jump.kind != "behind":
            lone = "late" if jump.kind == "restart" else "stray"
            self._frames.outcomes[source, "unmatched" if jump.confirmed else lone] += len(dropped)

    def settle(self, stream: Stream, now: float, force: bool = False) -> None:
        """End the jumps that can be ended."""
        while stream in self.jumping:
            if (reached := self._reached(stream)) is not None:
                self._join(stream, *reached, now)
            elif party := self.quorum.winners(stream, now, force):
                self._follow(stream, party, now)
            else:
                if not any(state.jump for state in stream.states):
                    del self.jumping[stream]
                break
        unsettled = self._renumber(stream) or any(s.early or s.doubts for s in stream.states)
        stream.steady = not (unsettled or stream in self.jumping or stream in self._searches.active)

    def _reached(self, stream: Stream) -> tuple[int, int] | None:
        """A source that has jumped to where the stream has gone too, and the base of that epoch."""
        for source, state in enumerate(stream.states):
            if (jump := state.jump) is None or jump.alone:
                continue
            if jump.kind == "ahead" and jump.base + jump.low + state.shift <= stream.front:
                return source, jump.base
            if jump.kind == "restart" and jump.confirmed and jump.base <= stream.base:
                state.shift = 0
                return source, max(jump.base, stream.oldest_base)
        return None

    def _join(self, stream: Stream, source: int, base: int, now: float) -> None:
        state = stream.states[source]
        assert state.jump
        jump, state.early = state.jump, False
        # Even a partition whose records are all dropped has come this far.
        state.shown |= {at: base + last + state.shift for at, last in jump.lasts.items()}
        state.time_ns, state.timestamp, state.advanced = jump.time_ns, jump.timestamp, now
        if jump.kind != "restart":
            state.began = base + jump.low + state.shift
        self._end(stream, source, now, base)

    def _follow(self, stream: Stream, party: list[int], now: float) -> None:
        jumps = [jump for source in party if (jump := stream.states[source].jump)]
        low = min(jump.first for jump in jumps)
        if jumps[0].kind != "ahead" or stream.base + low <= stream.closed:
            stream.base, stream.former_front = stream.base + SPAN, stream.front
        # Before its step is known, ids that rise by thousands look like jumps.
        if len(stream.steps) > 1 or stream.base > stream.front:
            self.events.append(Event(jumps[0].kind, stream.name, party))
        stream.moved = stream.base + low
        self._searches.end(stream)
        for source, state in enumerate(stream.states):
            if state.shift and source not in party:
                state.shown = {}
            state.shift = state.alone = 0
            state.early, state.doubts, state.pace = False, 0, Pace()
        # What came after these jumps can only be placed once all of them have ended.
        queued = [record for jump in jumps for record in jump.queued]
        self._frames.let_go(queued)
        for source, jump in zip(party, jumps, strict=True):
            jump.queued = []
            self._join(stream, source, stream.base, now)
        for record in queued:
            self._place(stream, record, now)

    def _renumber(self, stream: Stream) -> bool:
        """Once no source counts as the stream does, count as most do. True if that must wait."""
        states = stream.states
        shifts = [v.shift for v in states if v.shown and not v.departed]
        if not shifts or not all(shifts):
            return False
        [(shift, _)] = Counter(shifts).most_common(1)
        if stream in self.jumping or stream.closed - shift < stream.base:
            return True
        stream.renumber(shift)
        self._searches.end(stream)
        party = [source for source, state in enumerate(states) if state.shown and not state.shift]
        self.events.append(Event("renumbered", stream.name, party))
        return False

    def hold_back(self, stream: Stream, lead: leaders.Lead, now: float) -> None:
        """Keep sources that run ahead from making the others late."""
        for source in lead.sources:
            state = stream.states[source]
            if lead.verdict == "early":
                if not state.has_led:
                    self.events.append(Event("early", stream.name, [source]))
                state.early = state.has_led = True
            elif records := self._frames.withdraw(stream, source, lead.edge):
                while state.jump:  # What was queued behind one jump may begin another.
                    self._end(stream, source, now)
                state.shown = {at: min(key, lead.edge) for at, key in state.shown.items()}
                jump = self._begin(stream, records[0], "ahead", stream.base, now)
                # The others have already gone on past where it left them.
                jump.origin, jump.count = lead.edge - 1, CONFIRMING
                jump.alone, state.early = lead.verdict == "alone", False
                for record in records:
                    self._hold(stream, jump, record, now)
        leaders.postpone(stream, lead.edge if lead.verdict == "early" else stream.front, now)
        self.settle(stream, now)

    def shed(self, stream: Stream, now: float) -> None:
        """Under overflow: follow a jump that nobody has spoken against, and drop what is left."""
        self.settle(stream, now, force=True)
        self._drop_held(stream)

    def _drop_held(self, stream: Stream) -> None:
        for source, state in enumerate(stream.states):
            if jump := state.jump:
                jump.records += jump.queued
                jump.queued, jump.queuing, jump.turn = [], set(), self._frames.turn
                self._drop(source, jump, keep=0)

    def forget(self, stream: Stream) -> None:
        self._drop_held(stream)
        self.jumping.pop(stream, None)
        self.quorum.pending.pop(stream, None)
        self._searches.end(stream)
