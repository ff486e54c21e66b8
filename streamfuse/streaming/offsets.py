"""Finds what to add to the ids of a source that is out of step, from capture times or boxes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.core.records import Record
from streamfuse.shapes.planes import Size
from streamfuse.streaming.similarity import (
    ALIKE,
    ENOUGH,
    beats,
    mean,
    nearest,
    similarity,
    spaced,
    stacked,
)
from streamfuse.streaming.stream import NOTHING, SAME_TIME, SPAN, Stream

# A search compares up to so many records on each side. It looks after these numbers of its own.
SAMPLES = 128
LOOKS = 4, 8, 16, 32, 64, SAMPLES
COMPARED = 12
# The best shift must beat those this many frames to either side, and any further peak.
REACH = 6
# A shift whose frames are this much more alike may yet prove the better.
LEANING = 0.1
# A replica runs so many searches at once, and one that has not ended after so long is given up.
MOST_SEARCHES, LONGEST = 256, 300.0
# In seconds: a search that found nothing is tried again after this, doubled each time.
FIRST_REST, LAST_REST = 2.0, 30.0
# The ids of a source that seems merely slow are checked only so often, in seconds.
SLOW_REST = 600.0

# Frames, each with a time.
Times = Sequence[tuple[int, float]]


class Sample(NamedTuple):
    frame: int
    time_ns: int | None
    timestamp: int
    boxes: F32
    size: int


@dataclass(slots=True)
class Search:
    """`theirs` has a sample for each recent frame of the stream; `ours`, those of one source.

    `expected` has, by frame, when that source would have sent it, going by its usual `lag`.
    """

    source: int
    left_out: bool
    since: float
    lag: tuple[int, float] | None
    expected: dict[int, float] = field(default_factory=dict)
    image: Size | None = None
    ours: list[Sample] = field(default_factory=list)
    theirs: dict[int, Sample] = field(default_factory=dict)

    def sample(self, frame: int, record: Record) -> Sample:
        if self.image is None and record.width and record.height:
            self.image = record.width, record.height
        # A time that the id was made from is no evidence about it.
        time_ns = record.time_ns if record.tick is None else None
        return Sample(
            frame, time_ns, record.timestamp, stacked([record], self.image)[0], len(record.scores)
        )


class Searches:
    """One search a stream at a time, at a bounded cost however many sources are out of step."""

    def __init__(self) -> None:
        self.active: dict[Stream, Search] = {}
        # Of the last search: whether capture times settled it, and the id at which it began.
        self.exact, self.first = False, 0
        self._rests: dict[Stream, dict[int, tuple[float, float]]] = {}

    def note(self, stream: Stream, record: Record, key: int) -> None:
        """Take a record that is in step."""
        if (search := self.active.get(stream)) is None or search.source == record.source:
            return
        known = search.theirs.get(frame := key % SPAN)
        if known is None or len(record.scores) > known.size:
            search.theirs[frame] = search.sample(frame, record)
        if search.lag and search.lag[0] == record.source:
            search.expected[frame] = record.timestamp + search.lag[1]
        if len(search.theirs) > SAMPLES:
            del search.theirs[oldest := next(iter(search.theirs))]
            search.expected.pop(oldest, None)

    def shift(self, stream: Stream, record: Record, current: int | None, now: float) -> int | None:
        """Take a record that is out of step. `current` is its shift, if its ids are still used."""
        search = self._search(stream, record.source, current is None, now)
        if search is None or search.source != record.source:
            return None
        search.ours.append(search.sample(record.frame, record))
        # The others' samples move on, so those of a source with a stride must not grow old.
        old = record.frame - search.ours[0].frame >= SAMPLES * stream.step
        last = len(search.ours) == SAMPLES or (old and not search.left_out)
        if not last and len(search.ours) not in LOOKS:
            return None
        ours, theirs = search.ours, sorted(search.theirs.values(), key=lambda each: each.frame)
        state = stream.states[record.source]
        sent = [(each.frame, each.timestamp) for each in ours]
        captured = [[(s.frame, s.time_ns) for s in side if s.time_ns] for side in (ours, theirs)]
        # By time alone, a source that has slowed down looks like one whose ids have slipped.
        slipped = current is None or stream.has_slipped(state)
        slow = state.rhythm.slow and not slipped
        found = _by_time(captured[0], captured[1], stream.step, SAME_TIME)
        if found and slow and len(ours) < LOOKS[1]:
            found = None  # A few times of its own clock can meet the others' by chance.
        self.exact, self.first = found is not None, ours[0].frame
        if current is not None and state.synced is False and not state.shift and not state.early:
            # Only its capture times are in doubt, and they may just be of its own clock.
            last |= len(ours) >= 2 * COMPARED
        elif found is None or (found == current and state.early):
            hint = _by_time(sent, sorted(search.expected.items()), stream.step)
            hint = _by_time(captured[0], captured[1], stream.step) if hint is None else hint
            hint = hint if slipped else None
            found = _by_boxes(ours, theirs, stream.step, current, hint, last or slow)
        if found is not None or last:
            state.doubts, state.fell = max(state.doubts - 1, 0), NOTHING
            del self.active[stream]
            rests = self._rests.setdefault(stream, {})
            rest = min(2 * rests.get(record.source, (0, FIRST_REST / 2))[1], LAST_REST)
            rest = SLOW_REST if slow and (found is not None or rest > FIRST_REST) else rest
            rests[record.source] = (
                (now, FIRST_REST / 2) if found not in (None, current) else (now + rest, rest)
            )
        return None if found == current else found

    def _search(self, stream: Stream, source: int, left_out: bool, now: float) -> Search | None:
        if self.active and now - self.active[oldest := next(iter(self.active))].since > LONGEST:
            del self.active[oldest]
        until, rest = self._rests.get(stream, {}).get(source, (-inf, 0))
        slipped = left_out or stream.has_slipped(stream.states[source])
        rested = until <= now or (slipped and rest == SLOW_REST)
        running = self.active.get(stream)
        # A source that is left out has more to gain than one that is only early or late.
        free = left_out > running.left_out if running else len(self.active) < MOST_SEARCHES
        if rested and free:
            self.active[stream] = Search(source, left_out, now, stream.states[source].pace.lag())
        return self.active.get(stream)

    def end(self, stream: Stream, source: int | None = None) -> None:
        """What was sampled no longer holds: for that source, or for any."""
        if source is None:
            self._rests.pop(stream, None)
        if stream in self.active and source in (None, self.active[stream].source):
            del self.active[stream]


def _by_time(ours: Times, theirs: Times, step: int, within: float = inf) -> int | None:
    """The shift at which most of our frames meet one of theirs at much the same time."""
    if not ours or len(theirs) < 2 or theirs[-1][1] <= theirs[0][1]:
        return None
    start = theirs[0][1]
    period = step * (theirs[-1][1] - start) / (theirs[-1][0] - theirs[0][0])
    own, other = (np.array([time - start for _, time in side], float) for side in (ours, theirs))
    here, there = nearest(own, other, period / 2)
    pairs = ((a, b) for a, b in zip(here, there, strict=True) if abs(own[a] - other[b]) <= within)
    shifts = Counter(theirs[b][0] - ours[a][0] for a, b in pairs)
    for shift, count in shifts.most_common(1):
        if count >= 3 and count > 0.6 * len(here):
            return int(shift)
    return None


def _by_boxes(
    ours: list[Sample],
    theirs: list[Sample],
    step: int,
    current: int | None,
    hint: int | None,
    enough: bool,
) -> int | None:
    """In a still scene every shift is as good, so a `hint` is taken unless the boxes refute it."""
    alike = _similarities([s for s in ours if s.size], [s for s in theirs if s.size])
    if not alike:
        return None
    means = {shift: mean(values) for shift, values in alike.items()}
    best = max(means, key=lambda shift: means[shift])
    for likely in current, hint:
        if likely in means and means[likely] >= ALIKE and not beats(alike[best], alike[likely]):
            # Unless these are `enough`, more frames may yet refute the shift in use, or a hint
            # that the boxes lean against.
            settled = likely != current and means[best] - means[likely] < LEANING
            return likely if settled or enough else None
    sides = [[s for s in means if side * (s - best) >= REACH * step] for side in (-1, 1)]
    rivals = [max(side, key=lambda shift: means[shift]) for side in sides if side]
    clear = len(rivals) == 2 and all(beats(alike[best], alike[rival]) for rival in rivals)
    return best if clear and (current not in means or beats(alike[best], alike[current])) else None


def _similarities(ours: list[Sample], theirs: list[Sample]) -> dict[int, F64]:
    """By shift, for some of our frames: how alike the frame of theirs is that it would meet."""
    if min(len(ours), len(theirs)) <= 2 * REACH:
        return {}
    # From the middle, so that each shift is tried on much the same frames.
    middle = ours[len(ours) // 4 : -(len(ours) // 4)] if len(ours) > 2 * COMPARED else ours
    some = [middle[at] for at in spaced(len(middle), max(COMPARED, len(ours) // 4))]
    pool = np.stack([each.boxes for each in theirs])
    found: defaultdict[int, F64] = defaultdict(lambda: np.full(len(some), np.nan))
    for at, one in enumerate(some):
        alike = similarity(np.broadcast_to(one.boxes, pool.shape), pool)
        for other, value in zip(theirs, alike.tolist(), strict=True):
            found[other.frame - one.frame][at] = value
    return {shift: each for shift, each in found.items() if np.isfinite(each).sum() >= ENOUGH}
