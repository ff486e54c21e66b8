"""One spell of being looked at: answers the page's questions from a sampler's notes."""

import time
from collections.abc import Callable
from math import inf
from typing import Any

from streamfuse.service.live.overview import Problem, Row, problems, row_of, searchable
from streamfuse.service.live.picture import picture_of
from streamfuse.service.live.sampler import Sampler
from streamfuse.service.live.sources import Source, Sources
from streamfuse.service.status import Status

# Nothing is kept for a viewer who has not asked for so many seconds.
LINGER = 5.0
# Kafka answers a fetch many times a second, even with no record.
UNANSWERED = 5.0
MOST_ROWS, MOST_WATCHED = 100, 16


class Viewing:
    """Shared by all viewers, and used on the HTTP thread alone."""

    def __init__(self, status: Status, clock: Callable[[], float]) -> None:
        self._status, self._clock = status, clock
        self.sampler, self._gauged = Sampler(clock), Sources(status)
        self._sources: list[Source] = []
        self._rows: list[Row] = []
        self._problems: list[Problem] = []
        self._asked: dict[str, float] = {}
        self._listed_at, self._surveyed = -inf, False
        self._refresh()

    def overview(self, find: str) -> dict[str, Any]:
        """The worst of the streams whose name contains `find`, and the problems of all."""
        self._refresh()
        status, survey, find = self._status, self.sampler.survey, searchable(find)
        rows = [row for row in self._rows if find in searchable(row.name)] if find else self._rows
        return {
            "outage": self._outage(),
            "joined": status.joined and status.working,
            "failed": self.sampler.failed,
            "surveyed": self._surveyed,
            "backlog": survey and survey.backlog,
            "about": status.about.usual.labels,
            "timeout": status.gauges.get("timeout_seconds", {}).get(()),
            "sources": self._sources,
            "problems": self._problems,
            "streams": len(self._rows),
            "judged": sum(bool(row.states) and not row.quiet for row in self._rows),
            "found": len(rows),
            "rows": rows[:MOST_ROWS],
        }

    def frame(self, stream: str) -> dict[str, Any]:
        """A stream's latest frame. There is none until one is published after the first request."""
        self._asked.pop(stream, None)
        self._asked[stream] = self._clock()
        self._refresh()
        sampler = self.sampler
        found, survey = sampler.frames.get(stream), sampler.survey
        known = stream in sampler.glances or stream in self._status.silences
        return {
            "row": self._row(stream) if known or (survey and stream in survey.streams) else None,
            "about": self._status.about.of(stream).labels,
            "picture": picture_of(*found, sampler.late.get(stream, {})) if found else None,
            "profiles": survey and survey.profiles.get(stream),
        }

    def dismiss(self, stream: str | None) -> None:
        """One stream that has stopped, or else all of them."""
        silent = self._status.silences.keys()
        self._status.dismissed.update(silent if stream is None else silent & {stream})
        self._listed_at = -inf

    def _outage(self) -> dict[str, Any] | None:
        status, failure = self._status, self._status.failure
        seconds = time.time() - status.answered
        if not (failure or (status.working and seconds > UNANSWERED)):
            return None
        said = failure._asdict() if failure else {}
        return {"since": status.answered, "seconds": seconds, **said}

    def _refresh(self) -> None:
        now, sampler = self._clock(), self.sampler
        recent = [(name, at) for name, at in self._asked.items() if now - at <= LINGER]
        self._asked = dict(recent[-MOST_WATCHED:])
        sampler.wanted = tuple(self._asked)
        self._sources = sources = self._gauged.read(now)
        sampler.muted = frozenset(n for n, s in enumerate(sources) if s.role == "muted")
        sampler.suspects = frozenset(
            n for n, s in enumerate(sources) if s.silent or s.out_of_step or s.late
        )
        # Paced like the glances, so that neither streams nor viewers raise its cost.
        if now - self._listed_at >= sampler.gap / 2:
            self._list(now)

    def _list(self, now: float) -> None:
        survey = self.sampler.survey
        names = {*self.sampler.glances.copy(), *self._status.silences}
        names.update(survey.streams if survey else ())
        self._rows = sorted(map(self._row, names), key=Row.order)
        self._problems, self._listed_at, self._surveyed = problems(self._rows), now, bool(survey)

    def _row(self, name: str) -> Row:
        status, survey, row = self._status, self.sampler.survey, Row(name)
        if glance := self.sampler.glances.get(name):
            alarms = survey.alarms.get(name) if survey else None
            row = row_of(name, glance, self._sources, status.about.of(name).roles, alarms)
        if silence := status.silences.get(name):
            row.quiet, row.stopped = silence.seconds, silence.fault and name not in status.dismissed
        elif seconds := self.sampler.stuck.get(name):
            row.quiet, row.stuck = seconds, True
        return row
