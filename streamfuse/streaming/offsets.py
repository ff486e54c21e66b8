"""Finds what to add to the ids of a source that is out of step, from capture times or boxes."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64
from streamfuse.core.records import Record
from streamfuse.shapes.planes import Size
from streamfuse.streaming.similarity import (
    ENOUGH,
    beats,
    mean,
    nearest,
    similarity,
    spaced,
    stacked,
)
from streamfuse.streaming.stream import SPAN, Stream

# A search compares up to so many records on each side. It looks after these numbers of its own.
SAMPLES = 128
LOOKS = 4, 8, 16, 32, 64, SAMPLES
COMPARED = 12
# The best shift must beat those this many frames to either side, and any further peak.
REACH = 6
# In nanoseconds: times this close are one camera's timestamp, not two detectors' clocks.
SAME_TIME = 1e6
# A replica runs so many searches at once, and one that has not ended after so long is given up.
MOST_SEARCHES, LONGEST = 256, 300.0
# In seconds: a search that found nothing is tried again after this, doubled each time.
FIRST_REST, LAST_REST = 2.0, 30.0


class Sample(NamedTuple):
    frame: int
    time_ns: int | None
    boxes: F32
    size: int


@dataclass(slots=True)
class Search:
    """`theirs` has a sample for each recent frame of the stream; `ours`, those of one source."""

    source: int
    left_out: bool
    since: float
    image: Size | None = None
    ours: list[Sample] = field(default_factory=list)
    theirs: dict[int, Sample] = field(default_factory=dict)

    def sample(self, frame: int, record: Record) -> Sample:
        if self.image is None and record.width and record.height:
            self.image = record.width, record.height
        # A time that the id was made from is no evidence about it.
        time_ns = record.time_ns if record.tick is None else None
        return Sample(frame, time_ns, stacked([record], self.image)[0], len(record.scores))


class Searches:
    """One search a stream at a time, at a bounded cost however many sources are out of step."""

    def __init__(self) -> None:
        self.active: dict[Stream, Search] = {}
        self._rests: dict[Stream, dict[int, tuple[float, float]]] = {}

    def note(self, stream: Stream, record: Record, key: int) -> None:
        """Take a record that is in step."""
        if (search := self.active.get(stream)) is None or search.source == record.source:
            return
        known = search.theirs.get(frame := key % SPAN)
        if known is None or len(record.scores) > known.size:
            search.theirs[frame] = search.sample(frame, record)
        if len(search.theirs) > SAMPLES:
            del search.theirs[next(iter(search.theirs))]

    def shift(self, stream: Stream, record: Record, current: int | None, now: float) -> int | None:
        """Take a record that is out of step. `current` is its shift, if its ids are still used."""
        search = self._search(stream, record.source, current is None, now)
        if search is None or search.source != record.source:
            return None
        search.ours.append(search.sample(record.frame, record))
        if len(search.ours) not in LOOKS:
            return None
        ours, theirs = search.ours, sorted(search.theirs.values(), key=lambda each: each.frame)
        found, last = _by_time(ours, theirs, exactly=True), len(ours) == SAMPLES
        if found is None or found == current:
            found = _by_boxes(ours, theirs, current)
        if found is None and last and current is None:
            found = _by_time(ours, theirs, exactly=False)
        if found is not None or last:
            del self.active[stream]
            rests = self._rests.setdefault(stream, {})
            rest = min(2 * rests.get(record.source, (0, FIRST_REST / 2))[1], LAST_REST)
            rests[record.source] = now + rest, rest
        return None if found == current else found

    def _search(self, stream: Stream, source: int, left_out: bool, now: float) -> Search | None:
        if self.active and now - self.active[oldest := next(iter(self.active))].since > LONGEST:
            del self.active[oldest]
        rested = self._rests.get(stream, {}).get(source, (-inf, 0))[0] <= now
        running = self.active.get(stream)
        # A source that is left out has more to gain than one that is only early or late.
        free = left_out > running.left_out if running else len(self.active) < MOST_SEARCHES
        if rested and free:
            self.active[stream] = Search(source, left_out, now)
        return self.active.get(stream)

    def end(self, stream: Stream, source: int | None = None) -> None:
        """What was sampled no longer holds: for that source, or for any."""
        if source is None:
            self._rests.pop(stream, None)
        if stream in self.active and source in (None, self.active[stream].source):
            del self.active[stream]


def _by_time(ours: list[Sample], theirs: list[Sample], exactly: bool) -> int | None:
    own, other = ([(s.frame, s.time_ns) for s in side if s.time_ns] for side in (ours, theirs))
    if not own or len(other) < 2 or other[-1][1] <= other[0][1]:
        return None
    start = other[0][1]
    period = (other[-1][1] - start) / (other[-1][0] - other[0][0])
    mine, its = (np.array([time - start for _, time in side], np.float64) for side in (own, other))
    here, there = nearest(mine, its, min(SAME_TIME if exactly else inf, period / 2))
    shifts = Counter(other[b][0] - own[a][0] for a, b in zip(here, there, strict=True))
    for shift, count in shifts.most_common(1):
        if count >= 3 and count > len(here) * (0.9 if exactly else 0.5):
            return int(shift)
    return None


def _by_boxes(ours: list[Sample], theirs: list[Sample], current: int | None) -> int | None:
    """None in a still or empty scene, where every shift is as good."""
    ours, theirs = [s for s in ours if s.size], [s for s in theirs if s.size]
    if min(len(ours), len(theirs)) <= 2 * REACH:
        return None
    # Neighbouring records, so that each shift is tried on the same ones.
    middle = ours[len(ours) // 4 : -(len(ours) // 4)] if len(ours) > 2 * COMPARED else ours
    some = [middle[at] for at in spaced(len(middle), COMPARED)]
    pool = np.stack([each.boxes for each in theirs])
    by_shift: dict[int, F64] = {}
    for at, one in enumerate(some):
        alike = similarity(np.broadcast_to(one.boxes, pool.shape), pool)
        for other, value in zip(theirs, alike.tolist(), strict=True):
            if (shift := other.frame - one.frame) not in by_shift:
                by_shift[shift] = np.full(len(some), np.nan)
            by_shift[shift][at] = value
    means = {s: mean(v) for s, v in by_shift.items() if np.isfinite(v).sum() >= ENOUGH}
    if not means:
        return None
    best = max(means, key=lambda shift: means[shift])
    sides = [[s for s in means if side * (s - best) >= REACH] for side in (-1, 1)]
    rivals = [max(side, key=lambda shift: means[shift]) for side in sides if side]
    if len(rivals) < 2 or not all(beats(by_shift[best], by_shift[rival]) for rival in rivals):
        return None
    if current in means and not beats(by_shift[best], by_shift[current]):
        return current
    return best
