"""Places each record whose id does not simply follow its source's last.

A jump is held apart from the open frames. It ends when the stream follows it, when its ids fit the
stream's again, or when the shift between the two has been found.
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
from streamfuse.streaming.quorum import Quorum
from streamfuse.streaming.stream import NOTHING, SPAN, Stream, Voice, base_of

# Once others have gone on for so long a jump is alone, and later it keeps only its last records.
ALONE_MS, KEPT_MS, KEPT = 500, 3000, 16
# A source that is late, and has missed so many of its frames, may count from elsewhere.
MISSED = 8
# Above this id no shift is applied, so that a shifted id stays within 63 bits.
HIGHEST_SHIFTED = 1 << 62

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
        self._habits, self._gap = closing.habits, closing.timing.restart_gap
        self.quorum, self._searches = Quorum(closing), Searches()
        self.jumping: dict[Stream, None] = {}
        self.events: list[Event] = []

    def take(self, stream: Stream, record: Record, now: float) -> None:
        self._place(stream, record, now)
        self.settle(stream, now)

    def _place(self, stream: Stream, record: Record, now: float) -> None:
        voice, habits = stream.voices[record.source], self._habits[record.source]
        key, jump = epochs.key_of(stream, voice, record, habits, self._gap), voice.jump
        if jump and jump.kind != "behind":
            fate = self._fate(stream, voice, jump, record, key)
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
            kind, base = epochs.jump_of(stream, voice, record, habits, self._gap)
            return self._hold(stream, self._begin(stream, record, kind, base, now), record, now)
        advances = key > voice.shown.get(record.partition, NOTHING)
        self._admit(stream, record, key, now)
        if advances:
            self._go_on(stream, record, key, now)
        return None

    def _fate(
        self, stream: Stream, voice: Voice, jump: Jump, record: Record, key: int | None
    ) -> Literal["held", "queued", "ends", "apart"]:
        """What a record is to its source's jump: part of it, after it, its end, or nothing."""
        habits, last = self._habits[record.source], jump.lasts.get(record.partition)
        follows = key is not None and key > voice.shown.get(record.partition, NOTHING)
        target = epochs.jump_of(stream, voice, record, habits, self._gap)
        alike = key is None and target == (jump.kind, jump.base)
        further: Literal["queued", "ends"] = "queued" if jump.confirmed else "ends"
        if record.partition in jump.queuing:
            return "queued"
        if last is None:
            near = jump.low - self._gap <= record.frame <= jump.high + self._gap
            useless = key is None or not follows or key <= stream.closed
            after = record.stamp > jump.first_stamp
            if alike or (near and after and (jump.alone or (useless and jump.confirmed))):
                return "held"
            return "apart" if key is not None else "ends" if jump.alone else further
        rise = record.frame - last
        if jump.confirmed:
            fell = epochs.is_restart(-rise, record, jump.time_ns, habits, self._gap)
            if jump.witnesses and follows and abs(rise) > self._gap and self._fits(stream, record):
                return "ends"
            if fell or (jump.kind == "restart" and epochs.is_far(rise, record, jump.stamp)):
                return "ends" if jump.alone else "queued"
            return "held"
        rising = rise != 0 and rise >= -habits.reorder
        if rising and (alike or (jump.kind == "restart" and key is not None and not follows)):
            return "held"
        if rising and follows and jump.kind == "ahead":
            return "apart"
        return "ends" if follows or key is None else "apart"

    def _begin(self, stream: Stream, record: Record, kind: Kind, base: int, now: float) -> Jump:
        voice, turn = stream.voices[record.source], self._frames.turn
        origin = stream.closed if kind == "behind" else voice.latest
        voice.jump = Jump(kind, origin, base, now, turn, record.frame, record.frame, record.stamp)
        self.jumping[stream], stream.steady = None, False
        self._searches.end(stream, record.source)
        return voice.jump

    def _hold(self, stream: Stream, jump: Jump, record: Record, now: float) -> None:
        jump.add(record)
        self._frames.hold(record)
        self._frames.touched[stream] = None
        if jump.kind == "behind" or not (jump.confirmed and jump.witnesses):
            return
        if not self._closing.has_left(stream.voices[record.source], record.source, jump):
            return
        fits = self._fits(stream, record) and stream.base + record.frame > jump.origin
        jump.fitting = jump.fitting + 1 if fits else 0
        if jump.fitting >= self._gap:
            self._drop(record.source, jump, keep=jump.fitting)
            self._rejoin(stream, record.source, 0, now)
        else:
            self._search(stream, record, None, now)

    def _fits(self, stream: Stream, record: Record) -> bool:
        return stream.closed < stream.base + record.frame <= stream.front + self._gap // 2

    def _admit(self, stream: Stream, record: Record, key: int, now: float) -> None:
        voice, source = stream.voices[record.source], record.source
        if key > voice.shown.get(record.partition, NOTHING):
            voice.shown[record.partition], voice.advanced = key, now
            voice.time_ns, voice.stamp = record.time_ns, record.stamp
        voice.keyed &= record.keyed
        if voice.began == NOTHING:
            voice.began = key
        if self._frames.admit(stream, source, record, key, now):
            self._frames.outcomes[source, "realigned" if voice.shift else "accepted"] += 1
            if any(each.early for each in stream.voices):
                leaders.date(stream, key, now)

    def _go_on(self, stream: Stream, record: Record, key: int, now: float) -> None:
        """What follows from a record that took its source further without a jump."""
        voice, lag = stream.voices[record.source], stream.closed - key
        behind = voice.jump if voice.jump and voice.jump.kind == "behind" else None
        if lag >= 0:
            voice.came_late = now
        if lag > (FAR if stream.has_matched(voice) else self._gap):
            if behind or not voice.jump:
                behind = behind or self._begin(stream, record, "behind", stream.base + SPAN, now)
                self._hold(stream, behind, record, now)
        elif behind:
            self._end(stream, record.source, now)
        missed = (stream.closed - stream.last_matched(voice)) / self._habits[record.source].stride
        if voice.early or (lag >= 0 and missed > MISSED):
            self._search(stream, record, voice.shift, now)
        elif not voice.departed:
            self._searches.end(stream, record.source)
            self._searches.note(stream, record, key)
        if lag < 0 and not voice.departed:
            self._oppose(stream, record, key, now)

    def _oppose(self, stream: Stream, record: Record, key: int, now: float) -> None:
        for source, voice in enumerate(stream.voices):
            if (jump := voice.jump) is None or source == record.source or key <= jump.origin:
                continue
            first = jump.witnesses.setdefault(record.source, record.stamp)
            jump.opposed_ms = max(jump.opposed_ms, record.stamp - first)
            jump.solo, jump.deserted = None, inf
            # Where stamps say nothing, ids must; but a source that is ahead may just have skipped.
            long = jump.kind != "ahead" and jump.count > FAR and key - jump.origin > FAR
            jump.alone |= jump.confirmed and (jump.opposed_ms > ALONE_MS or long)
            if jump.alone and jump.queued:
                self._end(stream, source, now)
            elif jump.alone and (jump.opposed_ms > KEPT_MS or long):
                self._drop(source, jump, KEPT)

    def _search(self, stream: Stream, record: Record, current: int | None, now: float) -> None:
        shift = self._searches.shift(stream, record, current, now)
        if shift is not None and stream.front % SPAN < HIGHEST_SHIFTED:
            voice = stream.voices[record.source]
            if voice.early:
                edge = max(v.latest for v in stream.voices if v is not voice)
                self._frames.withdraw(stream, record.source, edge)
            self.events.append(Event("realigned", stream.name, [record.source], shift))
            voice.early = stream.base + record.frame + shift > stream.front
            self._rejoin(stream, record.source, shift, now)

    def _rejoin(self, stream: Stream, source: int, shift: int, now: float) -> None:
        voice = stream.voices[source]
        voice.shift, voice.began, voice.alone = shift, max(stream.closed + 1, stream.base), 0
        voice.shown = dict.fromkeys(voice.shown, max(stream.closed, stream.base))
        self._end(stream, source, now, stream.base)

    def _end(self, stream: Stream, source: int, now: float, base: int | None = None) -> None:
        """End a source's jump. Its records go into the epoch at `base`, or else are dropped."""
        voice = stream.voices[source]
        if (jump := voice.jump) is None:
            return
        self._searches.end(stream, source)
        if base is not None:
            offset, floor = base + voice.shift, max(stream.closed, base - 1)
            placed = [record for record in jump.records if offset + record.frame > floor]
            jump.records = [record for record in jump.records if offset + record.frame <= floor]
            self._frames.let_go(placed)
            for record in sorted(placed, key=lambda each: each.frame):
                self._admit(stream, record, offset + record.frame, now)
        self._drop(source, jump, keep=0)
        self._frames.let_go(jump.queued)
        voice.jump = None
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
                if not any(voice.jump for voice in stream.voices):
                    del self.jumping[stream]
                break
        unsettled = self._renumber(stream) or any(voice.early for voice in stream.voices)
        stream.steady = not (unsettled or stream in self.jumping or stream in self._searches.active)

    def _reached(self, stream: Stream) -> tuple[int, int] | None:
        """A source that has jumped to where the stream has gone too, and the base of that epoch."""
        for source, voice in enumerate(stream.voices):
            if (jump := voice.jump) is None or jump.alone:
                continue
            if jump.kind == "ahead" and jump.base + jump.low + voice.shift <= stream.front:
                return source, jump.base
            if jump.kind == "restart" and jump.confirmed and jump.base <= stream.base:
                voice.shift = 0
                return source, max(jump.base, stream.oldest_base)
        return None

    def _join(self, stream: Stream, source: int, base: int, now: float) -> None:
        voice = stream.voices[source]
        assert voice.jump
        jump, voice.early = voice.jump, False
        # Even a partition whose records are all dropped has come this far.
        voice.shown |= {at: base + last + voice.shift for at, last in jump.lasts.items()}
        voice.time_ns, voice.stamp, voice.advanced = jump.time_ns, jump.stamp, now
        if jump.kind != "restart":
            voice.began = base + jump.low + voice.shift
        self._end(stream, source, now, base)

    def _follow(self, stream: Stream, party: list[int], now: float) -> None:
        jumps = [jump for source in party if (jump := stream.voices[source].jump)]
        low = min(jump.records[0].frame if jump.records else jump.high for jump in jumps)
        if jumps[0].kind != "ahead" or stream.base + low <= stream.closed:
            stream.base, stream.former_front = stream.base + SPAN, stream.front
        if stream.covered > len(party) or stream.base > stream.front:
            self.events.append(Event(jumps[0].kind, stream.name, party))
        stream.moved = stream.base + low
        self._searches.end(stream)
        for source, voice in enumerate(stream.voices):
            if voice.shift and source not in party:
                voice.shown = {}
            voice.shift = voice.alone = 0
            voice.early = False
        for source in party:
            self._join(stream, source, stream.base, now)

    def _renumber(self, stream: Stream) -> bool:
        """Once no source counts as the stream does, count as most do. True if that must wait."""
        voices = stream.voices
        shifts = [v.shift for v in voices if v.shown and not (v.departed or v.silent)]
        if not shifts or not all(shifts):
            return False
        [(shift, _)] = Counter(shifts).most_common(1)
        if stream in self.jumping or stream.closed - shift < stream.base:
            return True

        def moved(key: int) -> int:
            return key + SPAN - shift if key - shift >= stream.base else key

        for voice in voices:
            voice.shown = {at: moved(key) for at, key in voice.shown.items()}
            voice.began, voice.matched = moved(voice.began), moved(voice.matched)
            voice.shift -= shift
        stream.frames = {moved(key): frame for key, frame in stream.frames.items()}
        stream.keys, stream.former_front = [*map(moved, stream.keys)], stream.front
        stream.front, stream.closed = moved(stream.front), moved(stream.closed)
        stream.whole, stream.base = moved(stream.whole), base_of(stream.closed)
        self._searches.end(stream)
        party = [source for source, voice in enumerate(voices) if voice.shown and not voice.shift]
        self.events.append(Event("renumbered", stream.name, party))
        return False

    def hold_back(self, stream: Stream, lead: leaders.Lead, now: float) -> None:
        """Keep sources that run ahead from making the others late."""
        for source in lead.sources:
            voice = stream.voices[source]
            if not lead.jumped:
                if not voice.early:
                    self.events.append(Event("early", stream.name, [source]))
                voice.early = True
            elif records := self._frames.withdraw(stream, source, lead.edge):
                self._end(stream, source, now)
                voice.shown = {at: min(key, lead.edge) for at, key in voice.shown.items()}
                jump = self._begin(stream, records[0], "ahead", stream.base, now)
                # The others have already gone on past where it left them.
                jump.origin, jump.count, jump.alone = lead.edge - 1, CONFIRMING, lead.alone
                voice.early = False
                for record in records:
                    self._hold(stream, jump, record, now)
        leaders.postpone(stream, lead.edge if not lead.jumped else stream.front, now)
        self.settle(stream, now)

    def shed(self, stream: Stream, now: float) -> None:
        """Under overflow: follow a jump that nobody has spoken against, and drop what is left."""
        self.settle(stream, now, force=True)
        for source, voice in enumerate(stream.voices):
            if jump := voice.jump:
                jump.records += jump.queued
                jump.queued, jump.queuing, jump.turn = [], set(), self._frames.turn
                self._drop(source, jump, keep=0)

    def forget(self, stream: Stream) -> None:
        for source, voice in enumerate(stream.voices):
            if jump := voice.jump:
                jump.records += jump.queued
                self._drop(source, jump, keep=0)
        self.jumping.pop(stream, None)
        self.quorum.pending.pop(stream, None)
        self._searches.end(stream)
