"""What alignment knows of one stream.

A frame's *key* is `epoch * SPAN + id`, so one comparison orders frames across restarts.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

import msgspec

from streamfuse.core.records import Record
from streamfuse.streaming.jumps import Jump
from streamfuse.streaming.pace import REMEMBERED, Pace
from streamfuse.streaming.rhythm import Rhythm
from streamfuse.streaming.timing import SourceTiming, Timing

SPAN = 1 << 64
NOTHING = -1
# So many frames at once are not from a live source.
BURST = 6
# In nanoseconds: times this close are one camera's timestamp, not two detectors' clocks.
SAME_TIME = 1_000_000
# Skipping more than this many frames is a leap.
SKIPPED = 3


class OpenFrame(msgspec.Struct, gc=False):
    """Its timeout runs from `opened`. `turn` never falls from one frame to the next in a stream."""

    records: list[Record | None]
    awaited: int
    opened: float
    turn: int
    boxes: int = 0
    expired: bool = False  # it has stopped waiting for some partition
    overdue: tuple[int, ...] = ()  # the sources for whose lack it closed incomplete


@dataclass(slots=True, eq=False)
class SourceState:
    """One source on one stream.

    Attributes:
        shown: by partition, the highest key read there.
        time_ns, timestamp: those of the last record that raised one of these keys.
        advanced: when that record was read.
        heard: when it last spoke, in time or not; `came_late` is when it last was not.
        owing_since: when a frame first timed out on it; void once it has been heard since.
        silenced: when it was found silent; void likewise.
        began: its first key, or its first after a far jump.
        matched: the last partial frame that it shared with another source, if only late.
        alone: its records since `began` that were dropped as late, or met no other source's.
        shift: what was found must be added to its ids, to make them the stream's.
        early: it runs ahead of the majority, so its records start no timeout; or once `has_led`.
        synced: whether its capture times last were the others'; None before they were compared.
        fell: the last closed key when its ids went back a little, until a search has been made.
        doubts: how many searches are still to check its shift.
        jump: its records that have no place among the stream's frames.
    """

    covers: bool
    shown: dict[int, int] = field(default_factory=dict)
    keyed: bool = True
    time_ns: int | None = None
    timestamp: int | None = None
    advanced: float = -inf
    heard: float = -inf
    came_late: float = -inf
    owing_since: float = -inf
    silenced: float = -inf
    began: int = NOTHING
    matched: int = NOTHING
    alone: int = 0
    shift: int = 0
    early: bool = False
    has_led: bool = False
    synced: bool | None = None
    fell: int = NOTHING
    doubts: int = 0
    jump: Jump | None = None
    pace: Pace = field(default_factory=Pace)
    rhythm: Rhythm = field(default_factory=Rhythm)

    @property
    def latest(self) -> int:
        return max(self.shown.values(), default=NOTHING)

    @property
    def silent(self) -> bool:
        return self.silenced > self.heard

    @property
    def departed(self) -> bool:
        """Its ids have left the stream's, and not just for a record or two."""
        return self.jump is not None and self.jump.confirmed


@dataclass(slots=True, eq=False)
class Stream:
    """One camera.

    Attributes:
        first_base, base: the key of id 0 in its first epoch, and in its newest.
        since: when it appeared, if that was here.
        front: the highest key so far; `former_front` is the highest of the epoch before.
        timestamp: that of the record that opened the frame at the front.
        closed: the key of the last frame closed; `whole` is the last that every source was in.
        moved: the first key after the last jump that it followed.
        count: the frames that it has closed here.
        step: by how much its ids usually rise; `steps` are the last few rises that were sampled.
        keys: those of the open frames, in order.
        steady: every source is in step, so a record that follows its last needs no second look.
        phases: for matching by time, by block of frames: the phase, and how many records set it.
        firsts: by key, when the first record of some recent frames came.
        partial: by key, when each recent partial frame opened, and whether that was seen live.
        plain: every source has lately sent every frame in time.
        wake: no watermark before this time can close its first open frame.
    """

    name: str
    shard: int
    states: list[SourceState]
    covered: int
    first_base: int
    base: int
    source_timing: Sequence[SourceTiming]
    timing: Timing
    since: float = -inf
    front: int = NOTHING
    former_front: int = NOTHING
    timestamp: int = 0
    closed: int = NOTHING
    whole: int = NOTHING
    moved: int = NOTHING
    count: int = 0
    step: int = 1
    steps: deque[int] = field(default_factory=lambda: deque(maxlen=REMEMBERED))
    keys: list[int] = field(default_factory=list)
    frames: dict[int, OpenFrame] = field(default_factory=dict)
    steady: bool = True
    phases: dict[int, tuple[float, int]] = field(default_factory=dict)
    firsts: dict[int, float] = field(default_factory=dict)
    partial: dict[int, tuple[float, bool]] = field(default_factory=dict)
    plain: bool = False
    wake: float = -inf

    @property
    def heard(self) -> float:
        return max(state.heard for state in self.states)

    @property
    def oldest_base(self) -> int:
        """The base of the oldest epoch that can still take a frame."""
        return max(self.first_base, base_of(self.closed))

    def stride(self, source: int) -> float:
        return self.states[source].rhythm.stride or self.source_timing[source].stride

    def in_burst(self, key: int) -> bool:
        """Whether that open frame came together with more than a live source would send."""
        later = bisect_left(self.keys, key) + BURST
        return (
            later < len(self.keys)
            and self.frames[self.keys[later]].opened <= self.frames[key].opened
        )

    def lone_for(self, key: int) -> float:
        """If one source alone is in that frame: for how many seconds it has since gone on."""
        frame, keys = self.frames[key], self.keys
        if self.covered - frame.awaited > 1:
            return 0
        if self.in_burst(key):
            return inf
        record = next(filter(None, frame.records))
        latest = self.frames[keys[-1]].records[record.source] or record
        return (latest.timestamp - record.timestamp) / 1000

    def sample(self, key: int, records: Sequence[Record]) -> None:
        """Learn from a frame that is about to close, and doubt a source whose time is not its."""
        if base_of(key) == base_of(self.closed):
            self.steps.append(key - self.closed)
            self.step = min(self.steps)
        times = sorted(record.time_ns for record in records if record.time_ns)
        for record in records if len(records) > 1 and key >= self.base else ():
            state, peer = self.states[record.source], records[record is records[0]]
            state.pace.sent.append((key, record.timestamp))
            state.pace.lags.append((peer.source, record.timestamp - peer.timestamp))
            if record.time_ns and len(times) > 1 and record.tick is None:
                synced = abs(record.time_ns - times[len(times) // 2]) <= SAME_TIME
                if not synced and state.synced is not False:
                    state.doubts, self.steady = max(state.doubts, 1), False
                state.synced = synced

    def haste(self, state: SourceState) -> float:
        """By how many frames a source has outrun its own pace."""
        if state.timestamp is None:  # It has not spoken since a restore.
            return 0
        return state.pace.lead(state.latest, state.timestamp, self.step)

    def renumber(self, shift: int) -> None:
        """Go on in a new epoch, with the ids of the sources that have this shift."""

        def moved(key: int) -> int:
            return key + SPAN - shift if key - shift >= self.base else key

        for state in self.states:
            state.shown = {at: moved(key) for at, key in state.shown.items()}
            state.began, state.matched = moved(state.began), moved(state.matched)
            state.shift, state.pace = state.shift - shift, Pace()
            # The fuser knows no closed frame by the new ids.
            state.rhythm.last = max(state.rhythm.last, moved(self.closed))
        self.frames = {moved(key): frame for key, frame in self.frames.items()}
        self.keys, self.former_front = [*map(moved, self.keys)], self.front
        self.front, self.closed, self.whole = map(moved, (self.front, self.closed, self.whole))
        self.base += SPAN

    def has_slipped(self, state: SourceState) -> bool:
        """Whether something other than being behind casts doubt on its ids."""
        return state.fell >= max(self.whole, 0) or state.early or bool(state.shift)

    def last_matched(self, state: SourceState) -> int:
        return max(state.matched, self.whole)

    def has_matched(self, state: SourceState) -> bool:
        """Whether it has shared a frame since its own ids, or the stream's, last jumped."""
        return self.last_matched(state) >= max(state.began, self.moved)


def base_of(key: int) -> int:
    return key - key % SPAN
