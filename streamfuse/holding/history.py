"""What a stream with a slow source keeps: each such source's last word, and its recent frames."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec

from streamfuse.core.details import Details
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.labels import Names, intern
from streamfuse.core.pacing import LONGEST_DELAY

Report = TypeVar("Report")
Reports = list[SourceDetections | None]

# A source is slow while it has skipped a frame in so many of its latest reports.
GAPS = 32
# Its word holds for so many of its usual gaps.
PATIENCE = 2
# Frames wait for a late report only while they have no more boxes than this between them.
MOST_BOXES = 50_000


class Rhythm(msgspec.Struct, Generic[Report], array_like=True):
    """One source on one stream.

    Attributes:
        word: its last report, while that holds. It is on the frame with the id `frame`.
        silence: the frames fused since it came.
        gaps: the frames from each of its latest reports to the next, unless it sends them all.
        late: its last report came after its frame was fused.
        new: its word has yet to be in a fused frame.
    """

    word: Report | None = None
    frame: int | None = None
    silence: int = 0
    gaps: list[int] = []
    late: bool = False
    new: bool = False

    def hear(self, report: Report, frame: int, late: bool) -> None:
        gap = self.silence + 1
        if not self.new and gap <= LONGEST_DELAY and (self.gaps or gap > 1):
            self.gaps = [*self.gaps[1 - GAPS :], gap]
            if max(self.gaps) == 1 and len(self.gaps) == GAPS:
                self.gaps = []
        self.word = report if self.gaps or late else None
        self.frame, self.silence, self.late, self.new = frame, 0, late, True

    def age(self) -> None:
        """One more frame is about to be fused."""
        self.silence += not self.new
        # Among many gaps, the longest may have been an outage.
        usual = sorted(self.gaps)[-1 - (len(self.gaps) > 2)] if self.gaps else 1
        if self.silence > PATIENCE * usual:
            self.word = None


class Held(NamedTuple):
    """A frame to fuse, by source."""

    reports: Reports
    ages: list[float]  # of a slow source's word, in frames; -1 for any other source
    new: list[bool]


class History(msgspec.Struct, Generic[Report], array_like=True):
    """Attributes:
    frame: the id of the last frame fused. Ids rise by `step` or more.
    waiting: the ids and reports of the frames that a late report may yet complete.
    """

    rhythms: list[Rhythm[Report]]
    epoch: int
    frame: int | None = None
    step: int = 0
    waiting: list[tuple[int, list[Report | None]]] = []

    @property
    def idle(self) -> bool:
        """Whether it knows nothing that a new one would not."""
        return not (self.waiting or any(r.silence or r.gaps or r.late for r in self.rhythms))

    def lets_pass(self, epoch: int, frame: int, heard: Sequence[bool]) -> bool:
        """Take in a frame as `hold` would, if no source is slow: at most, some are down."""
        if self.waiting:
            return False
        for rhythm, there in zip(self.rhythms, heard, strict=True):
            if rhythm.word or (there and (rhythm.silence or rhythm.gaps or rhythm.late)):
                return False
        self.move_to(epoch, frame)
        for rhythm, there in zip(self.rhythms, heard, strict=True):
            if there:
                rhythm.frame = frame
            else:
                rhythm.silence += 1
        return True

    def move_to(self, epoch: int, frame: int) -> float:
        """Returns by how many frames. After a restart or a long pause, no word holds."""
        gap = 0 if self.frame is None else frame - self.frame
        if self.frame is not None and gap > 0:
            self.step = min(self.step or gap, gap)
        broken = self.frame is not None and not 0 < gap <= LONGEST_DELAY * self.step
        if broken or epoch != self.epoch:
            for rhythm in self.rhythms:
                rhythm.word, rhythm.frame, rhythm.new = None, None, False
            gap = self.step = 0
        self.epoch, self.frame = epoch, frame
        return gap / (self.step or 1)


def take_late(history: History[SourceDetections], epoch: int, frame: int, reports: Reports) -> None:
    behind = 0 if history.frame is None else history.frame - frame
    if epoch != history.epoch or not 0 <= behind < LONGEST_DELAY * (history.step or behind + 1):
        return
    own = next((waited for id, waited in history.waiting if id == frame), None)
    for source, (rhythm, report) in enumerate(zip(history.rhythms, reports, strict=True)):
        if report is not None and own and own[source] is None:
            own[source] = _bare(report)
        if report is not None and (rhythm.frame is None or rhythm.frame < frame):
            rhythm.hear(report, frame, late=True)


def _bare(report: SourceDetections) -> SourceDetections:
    """A frame waits only to be learned from, so its details would fill checkpoints for nothing."""
    return msgspec.structs.replace(report, details=None) if report.details else report


def hold(history: History[SourceDetections], frame: int, reports: Reports) -> Held:
    """The next frame, with the slow sources' last words where it has none of theirs."""
    held = Held([], [], [])
    for rhythm, report in zip(history.rhythms, reports, strict=True):
        if report is not None:
            rhythm.hear(report, frame, late=False)
        rhythm.age()
        age = (frame - (rhythm.frame or 0)) / (history.step or 1)
        held.reports.append(rhythm.word or report)
        held.ages.append(age if rhythm.word else -1)
        held.new.append(rhythm.new)
        rhythm.new = False
    history.waiting.append((frame, [report and _bare(report) for report in reports]))
    return held


def settle(history: History[SourceDetections]) -> list[Reports]:
    """Give up the oldest frames, as far as they will get no more reports."""
    waiting = history.waiting
    awaited = [(at, r.frame or 0) for at, r in enumerate(history.rhythms) if r.late and r.word]
    # The latest frame stands for the size of all.
    boxes = sum(len(r.labels) >> 1 for r in waiting[-1][1] if r) if awaited and waiting else 0
    count = max(len(waiting) - min(LONGEST_DELAY, MOST_BOXES // (boxes or 1)), 0)
    while count < len(waiting):
        frame, reports = waiting[count]
        if any(reports[source] is None and last < frame for source, last in awaited):
            break
        count += 1
    settled, history.waiting = waiting[:count], waiting[count:]
    return [reports for _, reports in settled]


class _Packed(msgspec.Struct, array_like=True, omit_defaults=True):
    """Part of the checkpoint format. `names` is the number of a list."""

    boxes: bytes
    scores: bytes
    labels: bytes
    names: int
    details: Details | None = None


_Saved = tuple[History[_Packed], list[tuple[tuple[str, ...], bool]]]
_decode = msgspec.msgpack.Decoder(_Saved).decode
Other = TypeVar("Other")


def encode(history: History[SourceDetections]) -> bytes:
    lists: dict[Names, int] = {}

    def pack(r: SourceDetections) -> _Packed:
        names = lists.setdefault(r.names, len(lists))
        return _Packed(r.boxes, r.scores, r.labels, names, r.details)

    packed = _converted(history, pack)
    return msgspec.msgpack.encode((packed, [(names.labels, names.declared) for names in lists]))


def decode(saved: bytes) -> History[SourceDetections]:
    packed, listed = _decode(saved)
    lists = [intern(*each) for each in listed]
    return _converted(
        packed,
        lambda r: SourceDetections(r.boxes, r.scores, r.labels, lists[r.names], details=r.details),
    )


def _converted(history: History[Report], convert: Callable[[Report], Other]) -> History[Other]:
    def each(report: Report | None) -> Other | None:
        return None if report is None else convert(report)

    rhythms = [Rhythm(each(r.word), *msgspec.structs.astuple(r)[1:]) for r in history.rhythms]
    waiting = [(frame, list(map(each, reports))) for frame, reports in history.waiting]
    return History(rhythms, history.epoch, history.frame, history.step, waiting)
