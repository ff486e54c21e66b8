"""What a frame does not show, read from the engine about once a second while somebody watches."""

from collections.abc import Iterable
from math import inf, isnan
from typing import NamedTuple

import msgspec
import numpy as np

from streamfuse.consensus.alarms import Alarm
from streamfuse.streaming.engine import Engine

# In seconds: input that has lain unread for longer is a backlog.
BEHIND = 2.0
MOST_LABELS, LONGEST_LABEL = 12, 40


class Profile(msgspec.Struct):
    """What a stream has learned of one source. None is not known yet.

    Attributes:
        rate: the share of the frames that it sends.
        delay: in seconds, if it is too slow to be waited for.
        labels: the first of the `label_count` that it reports.
        region: that of `Profiles`, widened from its objects' centres to about their edges.
        box_scale: as in `Profiles`.
    """

    rate: float | None
    delay: float | None
    labels: list[str]
    label_count: int
    region: list[float] | None
    box_scale: list[float] | None


class Backlog(msgspec.Struct):
    records: int
    seconds: float


class Survey(NamedTuple):
    """All go by stream, and then by source. Streams without an alarm are not in `alarms`."""

    streams: frozenset[str]
    alarms: dict[str, list[str | None]]
    profiles: dict[str, list[Profile]]
    backlog: Backlog | None


def survey_of(engine: Engine, watched: Iterable[str], now: float, age: float) -> Survey:
    """`age` is the seconds since the records of the latest published frame were sent."""
    streams = engine.aligner.streams
    health = engine.health(streams)
    alarms = {
        health.streams[at]: [Alarm(a).name.lower() if a else None for a in health.alarms[at]]
        for at in np.flatnonzero(health.alarms.any(axis=1))
    }
    profiles = _profiles(engine, [name for name in watched if name in streams])
    return Survey(frozenset(streams), alarms, profiles, _backlog(engine, now, age))


def _profiles(engine: Engine, names: list[str]) -> dict[str, list[Profile]]:
    health = engine.health(names)
    learned, on_floor = health.learned, engine.fuser.plan.shape_name == "floor"
    regions = learned.region + learned.sizes.mean(axis=-1, keepdims=True) * (-0.5, -0.5, 0.5, 0.5)

    def profile(at: int, source: int) -> Profile:
        stream = engine.aligner.streams[health.streams[at]]
        rhythm, labels = stream.states[source].rhythm, learned.labels[at, source]
        return Profile(
            rhythm.rate(stream.step),
            rhythm.delay if rhythm.slow else None,
            [label[:LONGEST_LABEL] for label in labels[:MOST_LABELS]],
            len(labels),
            _if_known(regions[at, source].tolist()),
            None if on_floor else _if_known(learned.box_scale[at, source].tolist()),
        )

    sources = range(len(health.sources))
    return {name: [profile(at, s) for s in sources] for at, name in enumerate(health.streams)}


def _if_known(values: list[float]) -> list[float] | None:
    return None if any(map(isnan, values)) else values


def _backlog(engine: Engine, now: float, age: float) -> Backlog | None:
    """Old timestamps alone may be a producer's clock, so there must be unread records too."""
    unread = [each for each in engine.aligner.partitions if each.end > each.position]
    waited = now - min((each.watermark for each in unread), default=now)
    # A partition has no watermark until it has once been read to its end.
    seconds = age if waited == inf else max(age, waited)
    if min(waited, seconds) <= BEHIND:
        return None
    return Backlog(sum(each.end - each.position for each in unread), seconds)
