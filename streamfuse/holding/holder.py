"""The first stage: puts each slow source's last word into the frames that lack its own.

A stream must not learn from such a frame, in which an old word stands beside new ones. So the
frame comes twice: at once to be fused, and to be learned from when its late reports are in.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Batch
from streamfuse.core.inputs import SourceDetections, batch_of_frames, frames_of_batch
from streamfuse.core.state import Memo, Streams
from streamfuse.core.timeline import EPOCH, ID, SLOT, STILL
from streamfuse.holding import history
from streamfuse.holding.history import Held, History, Reports, Rhythm


class Words(NamedTuple):
    """What a batch has of slow sources. The last four go by the frames that are fused."""

    origin: I64  # by frame of the batch: the entry, as it was given, with which it came
    settled: Bools  # likewise: whether it is learned from
    frames: I64  # their places in the batch
    gaps: F64  # in frames, since the stream's last; 0 after a break
    ages: F64  # also by source, as in `Held`
    new: Bools  # likewise


# A frame's reports, whether they teach, and if it is to be fused, its gap and its words.
_Outcome = tuple[Reports, bool, tuple[float, Held] | None]


class Holder:
    def __init__(self) -> None:
        self.parts = {"history": Memo(history.encode, history.decode, ("sources",))}

    def hold(self, batch: Batch, timeline: I64, streams: Streams) -> tuple[Batch, Words | None]:
        """The batch as it is, without words, if no source is slow."""
        histories, lists = streams["history"], batch.by_frame["list"]
        slots, late = timeline[SLOT].tolist(), batch.by_frame.get("late")
        # numpy takes several times as long to find the least value as to find its place.
        whole = late is None and not (lists.size and lists.item(lists.argmin()) < 0)
        if whole and not any(map(histories.__getitem__, slots)):
            return batch, None
        late = np.zeros(len(slots), np.bool_) if late is None else late
        # Even where all such words lapse now, the stages that follow must learn of it.
        holding = any(
            r.word for slot in set(slots) if histories[slot] for r in histories[slot].rhythms
        )
        given: list[Reports] = []
        changed: dict[int, list[_Outcome]] = {}
        entries = slots, *timeline[[EPOCH, ID]].tolist(), late.tolist(), (lists >= 0).tolist()
        for at, (slot, epoch, frame, is_late, heard) in enumerate(zip(*entries, strict=True)):
            if not (histories[slot] or is_late) and (epoch == STILL or all(heard)):
                continue
            past = histories[slot] or History([Rhythm() for _ in heard], epoch)
            if is_late or epoch == STILL or not past.lets_pass(epoch, frame, heard):
                given = given or frames_of_batch(batch)
                changed[at] = [] if is_late else [*_frames(past, epoch, frame, given[at])]
            if is_late:
                history.take_late(past, epoch, frame, given[at])
            histories[slot] = past if is_late or not (epoch == STILL or past.idle) else None
        if not (changed or holding):
            return batch, None
        frames: list[Reports] = []
        origin, settled, fused, words = [], [], [], []
        for at, reports in enumerate(given or frames_of_batch(batch)):
            for each, teaches, word in changed[at] if at in changed else [_as_it_is(reports)]:
                if word:
                    fused.append(len(frames))
                    words.append(word)
                frames.append(each)
                settled.append(teaches)
                origin.append(at)
        shape = len(fused), lists.shape[1]
        ages = np.array([held.ages for _, held in words], np.float64).reshape(shape)
        unchanged = len(frames) == len(fused) == len(slots) and all(settled) and (ages < 0).all()
        if unchanged and not holding:
            return batch, None
        out = batch_of_frames(frames, batch.boxes.shape[1], batch.lists)
        if "view" in batch.by_frame:
            out.by_frame["view"] = batch.by_frame["view"][origin]
        gaps = np.array([gap for gap, _ in words], np.float64)
        new = np.array([held.new for _, held in words], np.bool_).reshape(shape)
        by_frame = np.array(origin, np.int64), np.array(settled, np.bool_)
        return out, Words(*by_frame, np.array(fused, np.int64), gaps, ages, new)


def _as_it_is(reports: Reports) -> _Outcome:
    """A frame without a held word, so that nothing moves over its gap."""
    return reports, True, (0.0, Held(reports, [-1] * len(reports), [True] * len(reports)))


def _frames(
    past: History[SourceDetections], epoch: int, frame: int, reports: Reports
) -> Iterator[_Outcome]:
    """What a new frame gives rise to."""
    gap = past.move_to(STILL, 0) if epoch == STILL else past.move_to(epoch, frame)
    for earlier in history.settle(past):
        yield earlier, True, None
    if epoch == STILL:
        yield _as_it_is(reports)
        return
    held = history.hold(past, frame, reports)
    settled = history.settle(past)
    whole = bool(settled) and not past.waiting and max(held.ages) <= 0
    for earlier in settled[: len(settled) - whole]:
        yield earlier, True, None
    yield held.reports, whole, (gap, held)
