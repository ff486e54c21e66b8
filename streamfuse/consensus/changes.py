"""Logs and counts the times that a source loses its weight or has it back."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from streamfuse.consensus.alarms import COPY, MEANINGS, NONE, Alarm
from streamfuse.core.arrays import I32, I64

log = logging.getLogger("streamfuse")

KINDS = LOST, REGAINED = "lost", "regained"
# Each source has so many lines of each kind in so many frames, of all streams together. Frames
# serve as the clock so that the same input gives the same log.
LINES, PERIOD = 10, 10_000


class Changes:
    """Attributes:
    counts: by source and by "lost" or "regained", over all streams. They are not checkpointed.
    """

    def __init__(self, sources: Sequence[str]) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self._sources, self._frames, self._muted = sources, 0, False
        # By source and kind: the frame at which its period ends, and the changes so far in that.
        self._periods: dict[tuple[str, str], tuple[int, int]] = {}

    @contextmanager
    def muted(self) -> Iterator[None]:
        """For frames that are fused a second time, whose changes have been told already."""
        self._muted = True
        try:
            yield
        finally:
            self._muted = False

    def note(self, changes: I32 | None, slots: I64, streams: Mapping[str, int]) -> None:
        """Take a batch. By frame and source, `changes` has a new cause, or minus one that ended."""
        if changes is not None and not self._muted:
            names = dict(zip(streams.values(), streams, strict=True))
            for frame, source in np.argwhere(changes).tolist():
                stream, cause = names[slots[frame]], int(changes[frame, source])
                self._tell(self._frames + frame, stream, self._sources[source], cause)
        self._frames += len(slots)

    def _tell(self, now: int, stream: str, source: str, cause: int) -> None:
        key = source, (kind := LOST if cause > NONE else REGAINED)
        self.counts[key] += 1
        end, told = self._periods.get(key, (now, 0))
        end, told = (now + PERIOD, 1) if now >= end else (end, told + 1)
        self._periods[key] = end, told
        if told > LINES:
            return
        name = "near-copy" if abs(cause) == COPY else Alarm(abs(cause)).name.lower()
        if kind == LOST:
            what, why = "lost weight", f"it is {'a ' * (cause == COPY)}{name}: {MEANINGS[cause]}"
        else:
            what, why = "regained its weight", f"it is no longer {'a ' * (-cause == COPY)}{name}"
        if told == LINES:
            why += f". For {end - now:,} frames, more such changes are counted but not logged"
        about = {"source": source, "stream": stream, "alarm": name, "change": kind}
        log.warning("source %r %s on stream %r, since %s", source, what, stream, why, extra=about)
