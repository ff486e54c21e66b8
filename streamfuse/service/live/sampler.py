"""The part that runs on the worker's thread. It only takes notes; requests do the rest."""

import logging
from collections.abc import Callable
from itertools import compress, count
from math import exp
from random import Random
from typing import NamedTuple

from streamfuse.core.records import AlignedFrame
from streamfuse.service.live.survey import Survey, survey_of
from streamfuse.streaming.engine import Engine, Step

log = logging.getLogger(__name__)

# A stream is glanced at this often at most, and less if all would pass so many glances a second.
SHORTEST_GAP, GLANCES = 0.2, 2000
# The seconds over which a source's absence fades by 1/e.
FADING = 1.5
NOBODY: frozenset[int] = frozenset()


class Glance(NamedTuple):
    """A stream at one time. Sources go by number.

    Attributes:
        lacking: the recent share of frames that closed without a source that was due.
        heard: the sources that have been in any frame.
        excused: those that a complete frame lacked: they skip frames, are slow or do not cover it.
    """

    at: float
    weights: list[float]
    lacking: list[float]
    heard: frozenset[int]
    excused: frozenset[int]


class Sampler:
    """Another thread may read and set the attributes, so their values are replaced whole.

    Attributes:
        wanted: the streams whose boxes somebody watches.
        frames: the latest frame of each of those: a step, and a position in it.
        late: likewise, and then by source, its latest record that came after its frame.
        muted, suspects: sources that are not due, and ones known to be absent or late somewhere.
        survey: the latest, or None in the first second.
        stuck: the seconds without a frame, of the streams whose records have gone on coming.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._random = clock, Random(0)
        self.glances: dict[str, Glance] = {}
        self.wanted: tuple[str, ...] = ()
        self.frames: dict[str, tuple[Step, int]] = {}
        self.late: dict[str, dict[int, tuple[Step, int]]] = {}
        self.muted = self.suspects = NOBODY
        self.survey: Survey | None = None
        self.stuck: dict[str, float] = {}
        self.failed, self._began = False, clock()
        self._latest: AlignedFrame | None = None

    @property
    def gap(self) -> float:
        return max(SHORTEST_GAP, len(self.glances) / GLANCES)

    def __call__(self, step: Step) -> None:
        self._safely(lambda: self._note(step))

    def look_at(self, engine: Engine, now: float, wall_ms: int) -> None:
        self._safely(lambda: self._survey(engine, now, wall_ms))

    def _safely(self, work: Callable[[], None]) -> None:
        if self.failed:
            return
        try:
            work()
        except Exception:
            self.failed = True
            log.exception("the live page has failed; fusion goes on")

    def _survey(self, engine: Engine, now: float, wall_ms: int) -> None:
        records = self._latest.records if self._latest else ()
        sent = max((r.timestamp for r in records if r and r.offset >= 0), default=wall_ms)
        self.survey = survey = survey_of(engine, self.wanted, now, (wall_ms - sent) / 1000)
        # The others were forgotten, or went to another replica.
        self.glances = {name: its for name, its in self.glances.items() if name in survey.streams}
        stuck, clock, unseen = {}, self._clock(), 1.5 * self.gap
        for name, stream in engine.aligner.streams.items():
            age = clock - (self.glances[name].at if name in self.glances else self._began)
            spoke_on_for = age - unseen - (now - stream.heard)
            if spoke_on_for > stream.timing.silent_after and not stream.keys:
                stuck[name] = age
        self.stuck = stuck

    def _note(self, step: Step) -> None:
        self._latest = step.frames[-1]
        latest = {frame.stream: at for at, frame in enumerate(step.frames) if not frame.late}
        self.late = {name: self.late.get(name, {}) for name in self.wanted}
        for at in compress(count(), step.batch.by_frame.get("late", ())):
            self._note_late(step, at)
        self.frames = {
            name: found
            for name in self.wanted
            if (found := (step, latest[name]) if name in latest else self.frames.get(name))
        }
        now, glances = self._clock(), self.glances
        # Uneven, or the glances could all fall between the frames of a source with a stride.
        due = now - self.gap * self._random.uniform(1, 1.5)
        for name, at in latest.items():
            before = glances.get(name)
            if not before or before.at <= due:
                weights = step.fused.by_frame["weights"][at].tolist()
                glances[name] = self._glance(step.frames[at], weights, before, now)

    def _note_late(self, step: Step, at: int) -> None:
        name, records = step.frames[at].stream, step.frames[at].records
        for source in (source for source, record in enumerate(records) if record):
            if name in self.late:
                self.late[name] = self.late[name] | {source: (step, at)}
            last = self.glances.get(name)
            if last and (
                source not in last.heard or (last.lacking[source] and source in last.excused)
            ):
                lacking = [0.0 if each == source else was for each, was in enumerate(last.lacking)]
                self.glances[name] = last._replace(lacking=lacking, heard=last.heard | {source})

    def _glance(
        self, frame: AlignedFrame, weights: list[float], last: Glance | None, now: float
    ) -> Glance:
        kept = exp((last.at - now) / FADING) if last else 0.0
        last = last or Glance(now, weights, [0.0] * len(weights), NOBODY, NOBODY)
        heard, excused = last.heard, last.excused
        absent = {source for source, record in enumerate(frame.records) if record is None}
        if len(heard) < len(weights):
            heard = heard.union(set(range(len(weights))) - absent)
        absent -= self.muted
        unknown = absent if frame.reason == "overflow" else NOBODY
        if frame.reason == "complete" and absent:
            # Between its frames, a source with a stride is neither missing nor back.
            excused, unknown = excused | absent, absent & (heard | self.suspects)
        # A frame says that it lacks a source that was due, but not which of several absent ones.
        blamed = NOBODY if frame.reason == "complete" else absent - excused or absent
        blamed = blamed & self.suspects or blamed
        lacking = [
            was if source in unknown else kept * was + (1 - kept) * (source in blamed)
            for source, was in enumerate(last.lacking)
        ]
        return Glance(now, weights, lacking, heard, excused)
