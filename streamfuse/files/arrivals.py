"""From the times in recordings to the frame by which each record had come, as in the service."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.batch import Frames
from streamfuse.core.records import TIMEOUT
from streamfuse.files.contents import ARRIVAL

# In seconds: a source that usually comes later than this has a clock of its own.
LONGEST = 30.0
# Frames a second. A stream that came faster was a backlog, which hides its timing.
FASTEST = 500


def arrivals_of(frames: Frames, times: Mapping[str, I64], warnings: list[str]) -> dict[str, I64]:
    """`Table.arrivals`, for each source that was ever late. `times` are `Dataset.times`."""
    stamped = {name: each[:, ARRIVAL] for name, each in times.items() if each[:, ARRIVAL].any()}
    if len(stamped) < 2:
        return {}
    stamps, own = np.stack([*stamped.values()]), np.arange(len(frames))
    found, skewed = np.tile(own, (len(stamped), 1)), np.zeros(len(stamped), np.bool_)
    for start, stop in pairwise(frames.stream.searchsorted(np.arange(len(frames.streams) + 1))):
        part = stamps[:, start:stop]
        seconds = np.where(part > 0, (part - part.max(initial=0)) / 1e9, np.nan)
        delays = _usual_delays(seconds, np.fmin.reduce(seconds))
        skewed |= delays > LONGEST
        seconds[delays > LONGEST] = np.nan
        came = _by_frame(seconds, delays > TIMEOUT)
        found[:, start:stop] = np.where(came < stop - start, start + came, len(frames))
    for name in np.array([*stamped])[skewed].tolist():
        warnings.append(
            f'source "{name}" has arrival times over {LONGEST:g} s after the others\', so its '
            "producer's clock seems to differ; it is read as on time"
        )
    return {name: at for name, at in zip(stamped, found, strict=True) if (at != own).any()}


def _usual_delays(seconds: F64, opened: F64) -> F64:
    known = (delays[np.isfinite(delays)] for delays in seconds - opened)
    return np.array([np.median(delays) if len(delays) else 0.0 for delays in known])


def _by_frame(seconds: F64, slow: Bools) -> I64:
    """One stream. `seconds` goes by source and frame, and is NaN where there is no record."""
    sent, own = np.isfinite(seconds), np.arange(seconds.shape[1])
    spans = np.nan_to_num(np.fmax.reduce(seconds, axis=1) - np.fmin.reduce(seconds, axis=1))
    if (sent.sum(axis=1) >= FASTEST * spans).all():
        return np.tile(own, (len(seconds), 1))
    # The service keeps to a majority that sends most frames, however slow it is.
    majority = slow & (sent.mean(axis=1) > 0.6)
    opened = np.fmin.reduce(seconds[majority] if majority.sum() > (~slow).sum() else seconds)
    # No frame opens after one that follows it.
    opened = np.fmin.accumulate(opened[::-1])[::-1]
    awaited = seconds[_usual_delays(seconds, opened) <= TIMEOUT]
    last = np.fmax.reduce(awaited, initial=-np.inf)
    closed = np.maximum.accumulate(np.nan_to_num(last.clip(opened, opened + TIMEOUT), nan=np.inf))
    return np.where(sent, np.maximum(closed.searchsorted(seconds), own), own)
