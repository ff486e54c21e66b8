"""The roll of streams: which have stopped, until they return or somebody dismisses them.

It outlasts what alignment remembers of a stream, and goes into the checkpoints.
"""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from math import inf
from typing import NamedTuple

import msgspec

from streamfuse.streaming.aligner import Aligner
from streamfuse.streaming.stream import Stream

# A stream has stopped after so many of its usual gaps, which are judged from its last so many.
MISSED, GAPS = 3, 8
# One frame, such as a trial message, does not show that more are to come.
LEAST_FRAMES = 2
# Of the streams that alignment has forgotten, the latest so many are kept.
MOST_FORGOTTEN = 1000


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One stream. Part of the checkpoint format: old ones must keep opening.

    Attributes:
        heard: when a source last spoke on it. In a checkpoint, how long ago that was.
        heard_ms: the same on the wall clock, which also runs while the service does not.
        gaps: the seconds between its frames, as far as looks a second apart can tell.
    """

    shard: int
    heard: float
    heard_ms: int
    frames: int = 0
    gaps: list[float] = []
    stopped: bool = False
    dismissed: bool = False


class Silence(NamedTuple):
    """Of a stream that is overdue. It is no `fault` if it was dismissed, or may mean nothing."""

    seconds: float
    fault: bool


class _Tally(NamedTuple):
    """A stream when it was last seen to have new frames."""

    stream: Stream
    frames: int
    timestamp: int
    heard: float


class Roll:
    """`transient` are the patterns of the streams that end on purpose."""

    def __init__(self, aligner: Aligner, transient: Collection[str]) -> None:
        self._aligner, self._transient = aligner, transient
        self._entries: dict[str, Entry] = {}
        self._tallies: dict[str, _Tally] = {}
        self._expected: dict[str, bool] = {}

    def call(self, now: float, wall_ms: int) -> dict[str, Silence]:
        """Take note of who has spoken, and return the streams that are overdue."""
        streams = self._aligner.streams
        for stream in streams.values():
            self._note(stream, now, wall_ms)
        # Silence counts only as far as all input has been read: not in an outage or a backlog.
        read = min((partition.watermark for partition in self._aligner.partitions), default=-inf)
        silences = {}
        for name, entry in self._entries.items():
            entry.stopped = entry.stopped or self._is_overdue(name, entry, read - entry.heard)
            if entry.stopped:
                seconds = max((wall_ms - entry.heard_ms) / 1000, now - entry.heard)
                silences[name] = Silence(seconds, self._matters(name, entry))
        if forgotten := self._entries.keys() - streams.keys():
            self._prune(forgotten)
        return {name: silence for name, silence in silences.items() if name in self._entries}

    def dismiss(self, names: Iterable[str]) -> None:
        for name in names:
            if (entry := self._entries.get(name)) and entry.stopped:
                entry.dismissed = True

    def _note(self, stream: Stream, now: float, wall_ms: int) -> None:
        name, heard = stream.name, stream.heard
        if (entry := self._entries.get(name)) is None:
            # One that comes from a checkpoint without a roll has had its frames already.
            frames = LEAST_FRAMES if stream.since == -inf else 0
            entry = self._entries[name] = Entry(stream.shard, -inf, 0, frames)
        if heard > entry.heard:
            entry.heard, entry.heard_ms = heard, wall_ms - round(1000 * (now - heard))
            entry.shard, entry.stopped, entry.dismissed = stream.shard, False, False
        last = self._tallies.get(name)
        if last and last.stream is stream:
            if not (new := stream.count - last.frames):
                return
            # A backlog is read faster than it was sent, and there only the timestamps show the gap.
            gap = max(heard - last.heard, (stream.timestamp - last.timestamp) / 1000 / new)
        elif new := stream.count:
            gap = max(state.pace.period(stream.step) or 0 for state in stream.states)
            gap *= stream.step / 1000
        else:
            return
        entry.frames, entry.gaps = entry.frames + new, [*entry.gaps[1 - GAPS :], gap]
        self._tallies[name] = _Tally(stream, stream.count, stream.timestamp, heard)

    def _is_overdue(self, name: str, entry: Entry, silent_for: float) -> bool:
        timing = self._aligner.timings.of(name).timing
        if silent_for <= timing.silent_after:
            return False
        # Not the longest, so that one outage does not become its habit.
        usual = sorted(entry.gaps)[3 * len(entry.gaps) // 4] if entry.gaps else 0
        return silent_for > min(MISSED * usual, timing.forget_after)

    def _matters(self, name: str, entry: Entry) -> bool:
        if name not in self._expected:
            sources = self._aligner.timings.of(name).sources
            # If every source is silent about empty frames, an empty scene looks like a dead camera.
            telling = any(each.covers(name) and each.silence != "empty" for each in sources)
            ends = any(fnmatchcase(name, pattern) for pattern in self._transient)
            self._expected[name] = telling and not ends
        return self._expected[name] and entry.frames >= LEAST_FRAMES and not entry.dismissed

    def _prune(self, forgotten: Collection[str]) -> None:
        entries = self._entries
        mattering = (name for name in forgotten if self._matters(name, entries[name]))
        kept = set(sorted(mattering, key=lambda n: (entries[n].heard, n))[-MOST_FORGOTTEN:])
        for name in forgotten:
            self._tallies.pop(name, None)
            if name not in kept:
                del entries[name], self._expected[name]

    def snapshot(
        self, shards: Iterable[int], now: float, wall_ms: int
    ) -> dict[int, dict[str, Entry]]:
        self.call(now, wall_ms)
        saved: dict[int, dict[str, Entry]] = {shard: {} for shard in shards}
        for name, entry in self._entries.items():
            saved[entry.shard][name] = msgspec.structs.replace(entry, heard=now - entry.heard)
        return saved

    def restore(self, saved: Mapping[str, Entry], now: float) -> None:
        for name, entry in saved.items():
            self._entries[name] = msgspec.structs.replace(entry, heard=now - entry.heard)
