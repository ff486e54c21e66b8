"""Whether a stream's first open frame has waited enough."""

from collections.abc import Iterable, Sequence
from math import inf

from streamfuse.core.records import Reason
from streamfuse.streaming.jumps import Jump
from streamfuse.streaming.stream import NOTHING, OpenFrame, Stream, Voice, base_of
from streamfuse.streaming.timing import Habits, Timing
from streamfuse.streaming.watermarks import Partition

_GRAVITY: tuple[Reason, ...] = ("complete", "passed", "silent", "timeout")
COMPLETE, PASSED, SILENT, TIMEOUT = range(4)


class Closing:
    """Waiting is measured in marks, so time that the service spent behind is never a timeout."""

    def __init__(
        self, habits: Sequence[Habits], timing: Timing, partitions: Sequence[Partition], now: float
    ) -> None:
        self.habits, self.timing, self._partitions = habits, timing, partitions
        self.partitions_of = [
            [number for number, p in enumerate(partitions) if source in p.sources]
            for source in range(len(habits))
        ]
        # When each source last spoke, on any stream.
        self.spoke = [now] * len(habits)

    def down(self, source: int, frame: OpenFrame) -> bool:
        return frame.opened - self.spoke[source] > self.timing.silent_after

    def mark(self, voice: Voice, source: int) -> float:
        """All that the source had sent on a stream by this time has been read."""
        return min(self._partitions[number].mark for number in self._carriers(voice, source))

    def has_left(self, voice: Voice, source: int, jump: Jump) -> bool:
        """Whether all that the source sent before its jump has been read."""
        numbers = (n for n in self._carriers(voice, source) if n not in jump.lasts)
        return all(self._partitions[number].mark >= jump.since for number in numbers)

    def _carriers(self, voice: Voice, source: int) -> Iterable[int]:
        return voice.shown if voice.keyed and voice.shown else self.partitions_of[source]

    def reason(self, stream: Stream, key: int, frame: OpenFrame, now: float) -> Reason | None:
        """Why the frame closes now. If it does not, sets the stream's `wake`."""
        deadline, worst, timed_out = frame.opened + self.timing.timeout, COMPLETE, []
        for source, voice in enumerate(stream.voices):
            habits, reported = self.habits[source], frame.records[source] is not None
            # One that has reported may still have an earlier frame, in another partition.
            if not voice.covers or (reported and key - stream.closed <= habits.stride):
                continue
            skips = not reported and habits.stride > 1 and _skips(stream, voice, key, habits.stride)
            silent = self.down(source, frame) if habits.silence == "empty" else voice.silent
            passed, beyond = True, key + habits.reorder - reported
            for number in self._carriers(voice, source):
                if voice.jump and voice.jump.has_left(number):
                    continue
                if voice.shown.get(number, NOTHING) <= beyond:
                    passed, partition = False, self._partitions[number]
                    if not (skips or silent):
                        if partition.mark < deadline:
                            stream.wake = deadline
                            return None
                        frame.expired = True
                    elif not self._caught_up(partition, frame):
                        # Not waited for, but what it has already sent must be read.
                        stream.wake = -inf
                        return None
            if not (reported or skips):
                if habits.regular or not passed:
                    worst = max(worst, PASSED if passed else SILENT if silent else TIMEOUT)
                if not (passed or silent):
                    timed_out.append(voice)
        for voice in timed_out:
            if voice.owing_since <= voice.heard:
                voice.owing_since = now
            elif deadline - voice.owing_since >= self.timing.silent_after:
                voice.silenced = now
        return _GRAVITY[worst]

    def _caught_up(self, partition: Partition, frame: OpenFrame) -> bool:
        drained = not partition.queue and partition.fetched >= partition.end
        return partition.mark >= frame.opened - (self.timing.timeout if drained else 0)


def _skips(stream: Stream, voice: Voice, key: int, stride: float) -> bool:
    """No frame of its stride lies between the last closed and this one."""
    latest = voice.latest
    same_epoch = base_of(latest) == base_of(key)
    if stride % 1:
        return same_epoch and 0 < key - latest < int(stride)
    return same_epoch and (key - latest) // int(stride) == (stream.closed - latest) // int(stride)
