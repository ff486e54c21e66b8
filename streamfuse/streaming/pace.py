"""How fast a source's ids rise, learnt from a few of the frames that it shared with another."""

from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

# So many frames are remembered. Once it has those, it takes one in so many.
REMEMBERED, EVERY = 5, 8
# In milliseconds: frames that come closer than the first are not from a live camera, and a
# detector's delay may vary by the second.
SHORTEST_PERIOD, JITTER = 2, 100
# A camera may run so much faster than it was seen to.
WANDER = 1.1
# Frames that take so many times as long as usual were held up.
PAUSE = 3


def _recent() -> deque[tuple[int, int]]:
    return deque(maxlen=REMEMBERED)


@dataclass(slots=True)
class Pace:
    """Timestamps are Kafka's, in milliseconds, so they are of the source's own clock.

    Attributes:
        sent: the keys of those frames, and the timestamps of its records.
        lags: for each, a peer, and how long after that peer's record its own was sent.
    """

    sent: deque[tuple[int, int]] = field(default_factory=_recent)
    lags: deque[tuple[int, int]] = field(default_factory=_recent)

    def period(self, step: int) -> float | None:
        """The milliseconds for an id, if it is live. A frame has `step` ids."""
        if len(self.sent) < REMEMBERED:
            return None
        (first, began), (last, ended) = self.sent[0], self.sent[-1]
        spans = [(end - start, max(b - a, 1)) for (a, start), (b, end) in pairwise(self.sent)]
        usual = median(time / ids for time, ids in spans)
        # A pause, of the camera or of reading, lengthens one of the spans and shows no pace.
        watched = sum(time for time, ids in spans if time <= PAUSE * usual * ids)
        if last <= first or watched < 3 * JITTER:
            return None
        # The shortest that is plausible.
        found = min((ended - began - JITTER) / (last - first), 1.5 * usual)
        return found if found * step >= SHORTEST_PERIOD else None

    def lead(self, key: int, timestamp: int, step: int) -> float:
        """By how many frames a key is ahead of any that this pace could have reached by then."""
        if (period := self.period(step)) is None:
            return 0
        recent = (before, began), (last, ended) = self.sent[-2], self.sent[-1]
        if ended - began < (last - before) * period / 2:
            return 0  # These came in a burst, so their timestamps are later than the frames.
        reached = (was + int(WANDER * (timestamp - time + JITTER) / period) for was, time in recent)
        return (key - max(reached)) / step

    def lag(self) -> tuple[int, float] | None:
        """A peer, and how long after it this source usually sends."""
        if not self.lags:
            return None
        peer = self.lags[-1][0]
        return peer, median(lag for other, lag in self.lags if other == peer)
