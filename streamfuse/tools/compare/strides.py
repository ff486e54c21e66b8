"""What it costs to run a source less often."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamfuse.core.batch import Frames
from streamfuse.files import Dataset

# Each source is tried at so many times its present stride.
FACTORS = (2, 3, 5, 10)


class Trial(NamedTuple):
    """The default's AP while one source runs on one frame in `stride`."""

    stride: int
    ap: float


def can_skip(frames: Frames) -> bool:
    """Whether these are videos, and long enough to try every factor on."""
    return all(frames.video) and len(frames) > max(FACTORS) * len(frames.streams)


def try_strides(dataset: Dataset, source: str, ap_of: Callable[[Dataset], float]) -> list[Trial]:
    """One trial for each of FACTORS. The source keeps its delay, and the others stay as given."""
    stream = dataset.frames.stream
    ran = np.setdiff1d(np.arange(len(stream)), dataset.sources[source].absent)
    gaps = np.diff(ran)[np.diff(stream[ran]) == 0]
    present = float(gaps.mean()) if len(gaps) else 1.0
    turn = np.zeros(len(stream), np.int64)
    turn[ran] = np.arange(len(ran)) - stream[ran].searchsorted(stream[ran])
    return [
        Trial(round(present * factor), ap_of(dataset.without(source, turn % factor > 0)))
        for factor in FACTORS
    ]
