"""One spell of being looked at: answers the page's two questions from a sampler's notes."""

from collections.abc import Callable
from math import inf
from typing import Any

from streamfuse.service.live.overview import Problem, Row, problems, row_of
from streamfuse.service.live.picture import picture_of
from streamfuse.service.live.sampler import Glance, Sampler
from streamfuse.service.live.sources import Source, Sources
from streamfuse.service.status import Status

# Nothing is kept for a viewer who has not asked for so many seconds.
LINGER = 5.0
QUIET_AFTER, FORGET_AFTER = 5.0, 600.0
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
        self._listed_at, self._rebalances = -inf, status.counts["rebalances",]
        self._refresh()

    def overview(self, find: str) -> dict[str, Any]:
        """The worst of the streams whose name contains `find`, and the problems of all."""
        self._refresh()
        status, gauges, find = self._status, self._status.gauges, find.casefold()
        rows = [row for row in self._rows if find in row.name.casefold()] if find else self._rows
        return {
            "joined": status.joined,
            "failed": self.sampler.failed,
            "about": status.about.usual.labels,
            "timeout": gauges.get("timeout_seconds", {}).get(()),
            "quiet": gauges.get("quiet_streams", {}).get((), 0),
            "sources": self._sources,
            "problems": self._problems,
            "streams": len(self._rows),
            "found": len(rows),
            "rows": rows[:MOST_ROWS],
        }

    def frame(self, stream: str) -> dict[str, Any]:
        """A stream's latest frame. There is none until one is published after the first request."""
        self._asked.pop(stream, None)
        self._asked[stream] = now = self._clock()
        self._refresh()
        glance, found = self.sampler.glances.get(stream), self.sampler.frames.get(stream)
        return {
            "row": self._row(stream, glance, now) if glance else None,
            "about": self._status.about.of(stream).labels,
            "picture": picture_of(*found, self.sampler.late.get(stream, {})) if found else None,
        }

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
        if (rebalances := self._status.counts["rebalances",]) != self._rebalances:
            # Streams that went to another replica would look quiet.
            sampler.glances, self._rebalances = {}, rebalances
        # Paced like the glances, so that neither streams nor viewers raise its cost.
        if now - self._listed_at >= sampler.gap / 2:
            self._list(now)

    def _list(self, now: float) -> None:
        glances, rows = self.sampler.glances, []
        for name, glance in glances.copy().items():
            if now - glance.at > FORGET_AFTER:
                del glances[name]
            else:
                rows.append(self._row(name, glance, now))
        self._rows = sorted(rows, key=Row.order)
        self._problems, self._listed_at = problems(self._rows), now

    def _row(self, name: str, glance: Glance, now: float) -> Row:
        quiet = now - glance.at > QUIET_AFTER + 1.5 * self.sampler.gap
        roles = self._status.about.of(name).roles
        return row_of(name, glance, self._sources, roles, now - glance.at if quiet else None)
