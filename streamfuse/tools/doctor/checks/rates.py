"""The cameras' frame rates, for sources that are matched by time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.findings import Finding, listed
from streamfuse.tools.doctor.traces import Trace

USUAL = (*range(1, 31), 7.5, 12.5, 23.976, 29.97, 48, 50, 59.94, 60, 90, 100, 120)
# The aligner follows a camera whose rate is off by up to about this share.
SLACK = 0.01
MOST = 10_000


def check_rates(case: Case) -> Iterator[Finding]:
    timing = case.settings.alignment
    timed = [name for name in case.settings.sources if case.by_time(name)]
    streams = sorted({stream for name in timed for stream in case.traces.get(name, ())})
    rates = {stream: rate for stream in streams if (rate := _camera_rate(case, stream))}
    wrong = [s for s, rate in rates.items() if not _fits(timing.fps_of(s), rate)]
    lacking = timed and (timing.fps is None or not all(map(timing.fps_of, streams)))
    about = f"Matching {listed(timed)} by time needs the cameras' frame rate"
    if wrong:
        given, rate = timing.fps_of(wrong[0]), rates[wrong[0]]
        [(usual, _)] = Counter(rates.values()).most_common(1)
        unusual = {stream: rate for stream, rate in rates.items() if not _is_near(rate, usual)}
        yield Finding(
            f"{about}: {wrong[0]!r} runs at {rate:g} frames a second"
            + (f", not {given:g}." if given else "."),
            {("alignment", "fps"): {**unusual, "*": usual} if unusual else usual},
        )
    elif lacking:
        yield Finding(f"{about} as `alignment.fps`, and there are too few records to measure it.")


def _is_near(one: float, other: float) -> bool:
    return abs(one - other) <= SLACK * other


def _fits(given: float | None, rate: float) -> bool:
    """Every source may skip frames, so a multiple of what is seen is right too."""
    return given is not None and _is_near(given, rate * max(round(given / rate), 1))


def _camera_rate(case: Case, stream: str) -> float | None:
    """That of the frame ids, if a source has them, and otherwise that of the fastest source."""
    traces = [trace for trace in case.on(stream).values() if len(trace.records) >= 5]
    counted = [t.pace for t in traces if t.fps is None and t.times is not None and t.pace]
    rate = max(counted or [_frame_rate(trace) for trace in traces if trace.fps], default=0)
    if not 0.001 <= rate <= MOST:
        return None
    usual = min(USUAL, key=lambda usual: abs(usual - rate))
    whole = abs(rate - round(rate)) < 0.0005 * rate
    return round(rate) if whole else usual if _is_near(rate, usual) else float(f"{rate:.4g}")


def _frame_rate(trace: Trace) -> float:
    """Frames a second, counting those that it skipped. A long gap says little, so is left out."""
    gaps = np.diff(trace.positions) / (trace.fps or 1)
    unit = float(np.median(gaps))
    gaps = gaps[gaps < 4.5 * unit]
    for _ in range(3):
        unit = gaps.sum() / max(np.round(gaps / unit).sum(), 1)
    return float(1 / unit)
