"""Whatever ids the sources send, the aligner keeps its order, its accounts and its limits."""

import random

import msgspec
import numpy as np
import pytest

from streamfuse.core.labels import NO_NAMES
from streamfuse.core.records import Record
from streamfuse.streaming.aligner import Aligner
from streamfuse.streaming.mismatch import describe, mismatches
from streamfuse.streaming.patterns import ByStream
from streamfuse.streaming.snapshot import SavedStream, Saver
from streamfuse.streaming.timing import OpenLimits, SourceTiming, StreamTiming, Timing
from streamfuse.streaming.watermarks import Partition
from streamfuse.wire.messages import MAX_FRAME

TICKS, PERIOD = 400, 0.04


def counter(pick):
    """The id for each tick, or None."""
    wildness, frame, step, away = pick.choice([0, 0.01, 0.05, 0.5]), pick.choice([0, 900]), 1, 0
    for tick in range(TICKS):
        if pick.random() < wildness:
            near = frame + pick.randint(-40, 40)
            frame = pick.choice([0, tick, 900 + tick, near, frame + 5000, MAX_FRAME - 9, frame])
            step, away = pick.choice([1, 1, 1, 0, 2, -1, 3003]), pick.choice([0, 0, 0, 5, 150])
        frame, away = min(max(frame + step, 0), MAX_FRAME), away - 1
        yield frame if away < 0 else None


class Run:
    def __init__(self, seed):
        self.pick = pick = random.Random(seed)
        self.names, self.width = "abcd"[: pick.randint(1, 4)], pick.choice([1, 3])
        self.timings = [SourceTiming(reorder=pick.choice([0, 0, 2])) for _ in self.names]
        self.limits = OpenLimits(open_frames=pick.choice([32, 40_000]))
        self.partitions = [
            Partition([source], number, 0)
            for source in range(len(self.names))
            for number in range(self.width)
        ]
        self.aligner, self.closed = self.new_aligner(0), []

    def new_aligner(self, now):
        timings = ByStream(StreamTiming(self.timings, Timing()))
        return Aligner(timings, self.limits, self.partitions, now)

    def send(self, source, tick, frame, timed):
        place = self.width * source + tick % self.width
        boxes = np.float32([3 * tick, 0, 3 * tick + 50, 50]).tobytes()
        record = Record(
            boxes, bytes(4), bytes(2), NO_NAMES, (1 + tick) * 40_000_000 * timed or None
        )
        record.stream, record.frame, record.source, record.partition = "cam", frame, source, place
        record.timestamp, record.keyed = 40 * tick, self.width == 1
        record.offset = (partition := self.partitions[place]).fetched
        partition.extend([record], record.offset + 1, record.offset + 1, -1, tick * PERIOD)

    def read(self, now):
        for partition in self.partitions:
            partition.extend([], partition.fetched, partition.fetched, now, now)
        while self.aligner.read(now):
            pass
        self.closed += self.aligner.take_closed()
        mismatches(self.aligner, now)
        assert all(describe(e, self.aligner, self.names) for e in self.aligner.sequencer.events)
        assert self.aligner.load <= 1

    def hand_over(self, now):
        old, self.aligner = self.aligner, self.new_aligner(now)
        for stream in old.streams.values():
            saver = Saver(old, self.names, now)
            stored = msgspec.msgpack.encode(saver.save(stream))
            saved = msgspec.msgpack.decode(stored, type=SavedStream)
            Saver(self.aligner, self.names, now).restore("cam", 0, saved, saver.names)


@pytest.mark.parametrize("seed", range(150))
def test_no_sequence_of_ids_breaks_the_order_or_the_accounts(seed):
    run = Run(seed)
    pick, timed, lagging = run.pick, run.pick.random() < 0.5, run.pick.choice([1, 1, 0.02])
    for tick, frames in enumerate(zip(*[[*counter(pick)] for _ in run.names], strict=True)):
        for source, frame in enumerate(frames):
            if frame is not None:
                run.send(source, tick, frame, timed)
        if pick.random() < lagging:
            run.read(tick * PERIOD)
            if pick.random() < 0.02:
                run.hand_over(tick * PERIOD)
    for later in range(1, 30):
        run.read(TICKS * PERIOD + later)
    names = [(frame.epoch, frame.frame) for frame in run.closed if not frame.late]
    assert names == sorted(set(names))
    newest, lasts = (0, 0), {}
    for frame in run.closed:
        name = frame.epoch, frame.frame
        newest = max(newest, name)
        assert name[0] == newest[0]
        for record in filter(None, frame.records):
            assert name > lasts.get(record.source, (-1, -1))
            lasts[record.source] = name
    assert all(epoch >= 0 and 0 <= frame <= MAX_FRAME for epoch, frame in names)
    fused = [(r.partition, r.offset) for frame in run.closed for r in frame.records if r]
    assert len(fused) == len(set(fused))
    assert run.aligner.open_frames == 0
    for stream in list(run.aligner.streams.values()):
        run.aligner.forget(stream)
    assert (run.aligner.load, run.aligner.frames.held) == (0, 0)
