"""Every stream against every source, with the worst first."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import msgspec

from streamfuse.service.live.sampler import Glance
from streamfuse.service.live.sources import Source
from streamfuse.service.status import Role

State = Literal["low", "missing", "sound", "muted", "shadow", "unused", "uncovered"]

LOW_WEIGHT, OFTEN_LACKING = 0.1, 0.3
# A problem names so many of its streams.
NAMED = 3


class Row(msgspec.Struct):
    """One stream. `quiet` is the seconds since its last frame, once that is long ago."""

    name: str
    weights: list[float]
    states: list[State]
    quiet: float | None

    def order(self) -> tuple[int, int, bool, int, str]:
        states = [] if self.quiet else self.states
        # Shorter names first, so that camera-2 comes before camera-10.
        return (
            -states.count("low"),
            -states.count("missing"),
            not self.quiet,
            len(self.name),
            self.name,
        )


class Problem(msgspec.Struct):
    """What is wrong with a source, or with no `source`, with the streams themselves."""

    state: Literal["low", "missing", "quiet"]
    source: int | None
    count: int
    streams: list[str]


def row_of(
    name: str, glance: Glance, sources: Sequence[Source], roles: Sequence[Role], quiet: float | None
) -> Row:
    """`roles` are those that the settings give the sources on this stream."""
    states = [_state(glance, n, source, roles[n]) for n, source in enumerate(sources)]
    return Row(name, glance.weights, states, quiet)


def _state(glance: Glance, number: int, source: Source, role: Role) -> State:
    if role == "muted":
        return "muted"
    if glance.lacking[number] >= OFTEN_LACKING:
        return "missing"
    if number not in glance.heard:
        return "uncovered"
    if role != "fused":
        return role
    if source.role == "unused":
        return "unused"
    return "low" if glance.weights[number] < LOW_WEIGHT and not source.trusted else "sound"


def problems(rows: Sequence[Row]) -> list[Problem]:
    found: defaultdict[tuple[Literal["low", "missing", "quiet"], int | None], list[str]]
    found = defaultdict(list)
    for row in rows:
        if row.quiet:
            found["quiet", None].append(row.name)
            continue
        for source, state in enumerate(row.states):
            if state == "low" or state == "missing":
                found[state, source].append(row.name)
    return [Problem(*key, len(names), names[:NAMED]) for key, names in sorted(found.items())]
