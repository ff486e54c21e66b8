"""The demo's cast, all simulated: a fast rough detector, a slow good one, and a plate reader."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from streamfuse.bus.protocol import Outgoing
from streamfuse.core.arrays import Bools
from streamfuse.core.batch import Frames, Table
from streamfuse.core.details import column_of
from streamfuse.tools.demo.scene import (
    HEIGHT,
    LABELS,
    OBJECTS,
    WIDTH,
    Detector,
    detect,
    probability,
    simulate,
)
from streamfuse.tools.replay import ticks

SEED = 2


@dataclass(frozen=True)
class Member:
    """It looks at one frame in `stride`, and answers `delay` frames later."""

    about: str
    detector: Detector
    stride: int = 1
    delay: int = 0


CAST = {
    "fast": Member("rough, on every frame", Detector((0.8, 0.7), 0.07, 2.0, probability)),
    "slow": Member(
        "good, but 1 frame in 5, late", Detector((0.98, 0.97), 0.015, 0.2, probability), 5, 8
    ),
    "plates": Member(
        "only cars, with their plates", Detector((0.7, 0), 0.04, 0, probability), delay=1
    ),
}
BROKEN, READER = "fast", "plates"


def film(cameras: int, length: int, first: int = 0) -> tuple[Frames, dict[str, Table], Table]:
    """The frames of some cameras, what each source makes of them, and the truth with its ids."""
    frames, _, truth = simulate(cameras, length, SEED, first)
    truth = truth.with_columns(track_ids=np.arange(len(truth)) % OBJECTS)
    random, found = np.random.default_rng([SEED, first, 1]), {}
    for name, member in CAST.items():
        table = detect(member.detector, truth, len(frames), random)
        found[name] = without(table, frames.ids % member.stride > 0)
    found[READER] = _with_plates(found[READER], truth, frames)
    return frames, found, truth


def _with_plates(cars: Table, truth: Table, frames: Frames) -> Table:
    """Each box gets the plate of the nearest object."""
    objects = truth.boxes.reshape(len(frames), OBJECTS, -1)[cars.frames]
    nearest = abs(objects - cars.boxes[:, None]).sum(axis=2).argmin(axis=1)
    numbers = (1 + frames.stream[cars.frames] * OBJECTS + nearest) * 7919 % 10_000
    plates = column_of([{"plate": f"SIM-{number:04}"} for number in numbers.tolist()])
    return replace(cars, names=LABELS[:1]).with_columns(attributes=plates)


def without(table: Table, frames: Bools) -> Table:
    """Its source sends nothing for those frames."""
    absent = np.union1d(table.absent, np.flatnonzero(frames))
    return replace(table.select(~frames[table.frames]), absent=absent)


def as_sent(
    reels: Iterable[tuple[Frames, Mapping[str, Table]]],
) -> Iterator[dict[str, list[Outgoing]]]:
    """The records that reach Kafka in each frame's time, by source. The reels follow each other."""
    busy = {name: deque[list[Outgoing]]([[]] * member.delay) for name, member in CAST.items()}
    for frames, sources in reels:
        for tick in ticks(frames, sources, sizes=[(WIDTH, HEIGHT)] * len(frames)):
            for name, records in tick.records.items():
                busy[name].append(records)
            yield {name: waiting.popleft() for name, waiting in busy.items()}
    while any(busy.values()):
        yield {name: waiting.popleft() for name, waiting in busy.items() if waiting}


def latest_answers(table: Table, frames: Frames, member: Member) -> Table:
    """Each frame with the last answer that had come by the time of the next. Of one camera."""
    looked = np.minimum(frames.ids, frames.ids + 1 - member.delay) // member.stride * member.stride
    starts, stops = np.searchsorted(table.frames, [looked, looked + 1])
    rows = np.concatenate(list(map(np.arange, starts, stops)))
    return table.select(rows).with_columns(frame=np.repeat(frames.ids, stops - starts))
