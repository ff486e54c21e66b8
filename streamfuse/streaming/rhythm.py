"""Which frames of a stream a source sends, and whether it usually makes the timeout."""

from collections import deque
from dataclasses import dataclass, field
from math import inf

from streamfuse.streaming.timing import SourceTiming

# So many gaps between its records are remembered.
GAPS = 8
# In seconds: a source changes sides once its records have spoken for that for so long. One record
# counts for the time since the last, up to the second; or the third while the source is new. So a
# single stall, after which records come in a burst, changes nothing.
CONVINCING, ONE_RECORD, ONE_NEW_RECORD = 1.0, 0.4, 0.6
# The weight of one measurement in the mean delay.
GAIN = 0.25


@dataclass(slots=True)
class Rhythm:
    """One source on one stream.

    Attributes:
        gaps: by how much its last ids rose; 1 from any frame of the stream to the next.
        rises: the same, but always in ids.
        last: the key of its newest record in a closed frame, or too late for one.
        given: the key of the last frame in which its silence was read as seeing nothing.
        stride: as the setting of that name, once its gaps show one. A fraction is an uneven one.
        erratic: it skips most frames, and it cannot be told which.
        slow: it usually misses the timeout.
        doubt, judged: the seconds of evidence against `slow`, and when the last came.
        delay: the mean seconds from a frame's first record to its own.
    """

    gaps: deque[int] = field(default_factory=lambda: deque(maxlen=GAPS))
    rises: deque[int] = field(default_factory=lambda: deque(maxlen=GAPS))
    last: int = -1
    given: int = -1
    stride: float | None = None
    erratic: bool = False
    slow: bool = False
    doubt: float = 0.0
    judged: float = -inf
    delay: float | None = None

    @property
    def plain(self) -> bool:
        """It sends every frame in time, so another whole frame would teach nothing."""
        return not (self.slow or self.doubt) and self.gaps.count(1) == GAPS

    @property
    def sure(self) -> bool:
        """Its stride is no run of chance."""
        return len(self.gaps) == GAPS and not self.erratic

    def rate(self, step: int) -> float | None:
        """The share of the frames that it sends. A frame has `step` ids."""
        return len(self.gaps) / sum(max(gap / step, 1) for gap in self.gaps) if self.gaps else None

    def note_gap(self, gap: int, step: int, stated: SourceTiming) -> None:
        self.gaps.append(gap)
        self.find_stride(step, stated)

    def find_stride(self, step: int, stated: SourceTiming) -> None:
        """A stride that the settings state holds until all the remembered gaps show another."""
        gaps, count, quiet = self.gaps, len(self.gaps), stated.silence == "empty"
        self.stride, self.erratic = None, False
        if count < (GAPS if stated.stride > 1 else GAPS // 2 if quiet else 2):
            return
        least, ones = min(gaps), gaps.count(1)
        if least > 1 and gaps.count(least) > count / 2 and not any(g % least for g in gaps):
            self.stride = least
        elif not stated.regular:
            return
        elif ones >= count - 1:
            self.stride = 1
        # The gaps of a source that is silent about empty frames are the scene's, not its own.
        elif count >= GAPS // 2 and not quiet:
            self.stride = least + 0.5
            self.erratic = max(gaps) - least > step and ones <= count // GAPS

    def note_delay(self, seconds: float) -> None:
        self.delay = seconds if self.delay is None else self.delay + GAIN * (seconds - self.delay)

    def judge(self, missed: bool, now: float) -> None:
        """Take a record that missed the timeout, or made it."""
        weight = min(now - self.judged, ONE_RECORD if len(self.gaps) > 1 else ONE_NEW_RECORD)
        self.judged = now
        self.doubt = max(self.doubt + (weight if missed != self.slow else -weight), 0.0)
        if self.doubt >= CONVINCING:
            self.slow, self.doubt = missed, 0.0
