"""Every stream against every source, with the worst first."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from streamfuse.service.live.sampler import Glance
from streamfuse.service.live.sources import Source
from streamfuse.service.status import Role

State = Literal["low", "missing", "disputed", "sound", "muted", "shadow", "unused", "uncovered"]
# What is wrong, with which source, and by which alarm.
Fault = tuple[str, int | None, str | None]

LOW_WEIGHT, OFTEN_LACKING = 0.1, 0.3
GRAVEST_FIRST = "stopped", "stuck", "low", "missing", "disputed", "shadow"
# A problem names so many of its streams.
NAMED = 3


class Row(msgspec.Struct):
    """One stream. The lists go by source, and are empty until the viewer has seen a frame of it.

    Attributes:
        quiet: the seconds without a frame, once one is overdue.
        stopped: no source speaks on it, and that is a fault.
        stuck: sources speak on it, but no frame comes of that.
    """

    name: str
    weights: list[float] = []
    states: list[State] = []
    alarms: list[str | None] = []
    quiet: float | None = None
    stopped: bool = False
    stuck: bool = False

    def order(self) -> tuple[int, bool, int, bool, bool, str]:
        states = [] if self.quiet else self.states
        return (
            -states.count("low"),
            not (self.stopped or self.stuck),
            -states.count("missing"),
            "disputed" not in states,
            bool(self.quiet),
            # So that camera-2 comes before camera-10.
            re.sub(r"\d+", lambda digits: digits[0].zfill(20), self.name),
        )

    def faults(self) -> Iterator[Fault]:
        if self.stopped or self.stuck:
            yield "stopped" if self.stopped else "stuck", None, None
        if self.quiet:
            return
        if "disputed" in self.states:
            yield "disputed", None, None
        for source, (state, alarm) in enumerate(zip(self.states, self.alarms, strict=True)):
            if state == "missing":
                yield state, source, None
            elif state == "low" or (state == "shadow" and alarm):
                yield state, source, alarm


class Problem(msgspec.Struct):
    """What is wrong with a source, or with no `source`, with the streams themselves."""

    state: str
    source: int | None
    alarm: str | None
    count: int
    streams: list[str]


def row_of(
    name: str,
    glance: Glance,
    sources: Sequence[Source],
    roles: Sequence[Role],
    alarms: list[str | None] | None,
) -> Row:
    """`roles` are those that the settings give the sources on this stream."""
    alarms = alarms or [None] * len(sources)
    states = [_state(glance, n, each, roles[n], alarms[n]) for n, each in enumerate(sources)]
    return Row(name, glance.weights, states, alarms[: len(states)])


def _state(glance: Glance, number: int, source: Source, role: Role, alarm: str | None) -> State:
    if role == "muted":
        return "muted"
    if glance.lacking[number] >= OFTEN_LACKING:
        return "missing"
    if number not in glance.heard:
        return "uncovered"
    if role != "fused":
        return role
    if source.role == "unused" and not alarm:
        return "unused"
    if alarm == "disputed":
        return "disputed"
    return "low" if glance.weights[number] < LOW_WEIGHT and not source.trusted else "sound"


def problems(rows: Sequence[Row]) -> list[Problem]:
    found: defaultdict[Fault, list[str]] = defaultdict(list)
    for row in rows:
        for fault in row.faults():
            found[fault].append(row.name)
    faults = sorted(found, key=lambda f: (GRAVEST_FIRST.index(f[0]), f[1] or 0, f[2] or ""))
    return [Problem(*fault, len(found[fault]), found[fault][:NAMED]) for fault in faults]


def searchable(text: str) -> str:
    """Text that looks the same becomes the same, whatever its case, spaces and encoding."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())
    visible = (each for each in folded if unicodedata.category(each) != "Cf")
    return " ".join((folded if folded.isascii() else "".join(visible)).split())
