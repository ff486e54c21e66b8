"""Whether a stream's first open frame has waited enough."""

from collections.abc import Iterable, Sequence
from math import inf

from streamfuse.core.records import Reason
from streamfuse.streaming.jumps import Jump
from streamfuse.streaming.stream import NOTHING, OpenFrame, SourceState, Stream, base_of
from streamfuse.streaming.watermarks import Partition

_GRAVITY: tuple[Reason, ...] = ("complete", "passed", "silent", "timeout")
COMPLETE, PASSED, SILENT, TIMEOUT = range(4)


class Closing:
    """Waiting is measured in watermarks, so being behind is never a timeout."""

    def __init__(self, sources: int, partitions: Sequence[Partition], now: float) -> None:
        self._partitions = partitions
        self.partitions_of = [
            [number for number, p in enumerate(partitions) if source in p.sources]
            for source in range(sources)
        ]
        # When each source last spoke, on any stream.
        self.spoke = [now] * sources

    def down(self, stream: Stream, source: int, frame: OpenFrame) -> bool:
        return frame.opened - self.spoke[source] > stream.timing.silent_after

    def watermark(self, state: SourceState, source: int) -> float:
        """All that the source had sent on a stream by this time has been read."""
        return min(self._partitions[number].watermark for number in self._carriers(state, source))

    def has_left(self, state: SourceState, source: int, jump: Jump) -> bool:
        """Whether all that the source sent before its jump has been read."""
        numbers = (n for n in self._carriers(state, source) if n not in jump.lasts)
        return all(self._partitions[number].watermark >= jump.since for number in numbers)

    def _carriers(self, state: SourceState, source: int) -> Iterable[int]:
        return state.shown if state.keyed and state.shown else self.partitions_of[source]

    def reason(self, stream: Stream, key: int, frame: OpenFrame, now: float) -> Reason | None:
        """Why the frame closes now. If it does not, sets the stream's `wake`."""
        deadline, worst, owing = frame.opened + stream.timing.timeout, COMPLETE, []
        overdue: tuple[int, ...] = ()
        follows = key - stream.closed <= stream.step
        for source, state in enumerate(stream.states):
            source_timing, reported = (
                stream.source_timing[source],
                frame.records[source] is not None,
            )
            # One that has reported may still have an earlier frame, in another partition.
            if not state.covers or (reported and key - stream.closed <= source_timing.stride):
                continue
            # After a gap, a wrong guess would lose the frames that only this source has.
            rhythm = state.rhythm
            stride = stream.stride(source) if follows or rhythm.sure else source_timing.stride
            skips = not reported and stride > 1 and _skips(stream, state, key, stride)
            excused = rhythm.slow or (rhythm.erratic and follows and not stream.in_burst(key))
            quiet = source_timing.silence == "empty"
            silent = self.down(stream, source, frame) if quiet else state.silent
            passed, beyond = True, key + source_timing.reorder - reported
            for number in self._carriers(state, source):
                if state.jump and state.jump.has_left(number):
                    continue
                if state.shown.get(number, NOTHING) <= beyond:
                    passed, partition = False, self._partitions[number]
                    if not (skips or silent or excused):
                        if partition.watermark < deadline:
                            stream.wake = deadline
                            return None
                        frame.expired = True
                    elif not self._caught_up(stream, partition, frame):
                        # Not waited for, but what it has already sent must be read.
                        stream.wake = -inf
                        return None
            if not (reported or skips):
                if passed:
                    gravity = COMPLETE if excused or stride % 1 else PASSED
                elif silent:
                    gravity = SILENT
                else:
                    gravity = COMPLETE if excused else TIMEOUT
                    owing.append(state)
                if gravity != COMPLETE:
                    worst, overdue = max(worst, gravity), (*overdue, source)
        frame.overdue = overdue
        for state in owing:
            if state.owing_since <= state.heard:
                state.owing_since = now
            elif deadline - state.owing_since >= stream.timing.silent_after:
                state.silenced = now
        return _GRAVITY[worst]

    def _caught_up(self, stream: Stream, partition: Partition, frame: OpenFrame) -> bool:
        drained = not partition.queue and partition.fetched >= partition.end
        return partition.watermark >= frame.opened - (stream.timing.timeout if drained else 0)


def _skips(stream: Stream, state: SourceState, key: int, stride: float) -> bool:
    """No frame of its stride lies between the last closed and this one."""
    latest = state.latest
    same_epoch = base_of(latest) == base_of(key)
    if stride % 1:
        return same_epoch and 0 < key - latest < int(stride)
    return same_epoch and (key - latest) // int(stride) == (stream.closed - latest) // int(stride)
