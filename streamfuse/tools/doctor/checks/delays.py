"""How long after the first source each of the others sends a frame, and a timeout to fit."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.core.pacing import LONGEST_DELAY
from streamfuse.streaming.similarity import nearest
from streamfuse.tools.doctor.case import ENOUGH, Case
from streamfuse.tools.doctor.changes import Seconds
from streamfuse.tools.doctor.findings import Finding, listed, note

# So large a share of late records is let pass.
LATE = 0.02
# In seconds: a longer delay is not one to wait for.
LONGEST = 5.0
# Records a second on one stream. More than this is no camera, but a backlog sent in bursts.
FASTEST = 500


def _is_backlog(case: Case, stream: str) -> bool:
    traces = case.on(stream).values()
    return all(len(t.records) >= max(ENOUGH, FASTEST * np.ptp(t.timestamps)) for t in traces)


def delays_of(case: Case, name: str) -> F64:
    """In seconds by Kafka's timestamps, for each of its frames that another source sent too."""
    found = [np.zeros(0)]
    for stream, trace in case.traces.get(name, {}).items():
        if _is_backlog(case, stream):
            continue
        first = np.full(len(trace.records), np.inf)
        for other in case.on(stream).values():
            if other is not trace:
                here, there = nearest(trace.positions, other.positions)
                first[here] = np.minimum(first[here], other.timestamps[there])
        found.append((trace.timestamps - first)[np.isfinite(first)].clip(0))
    return np.concatenate(found)


def fitting_timeout(delays: F64) -> Seconds:
    """A quarter above nearly all of them, and some time for Kafka, in steps of 50 ms."""
    return Seconds(ceil((1.25 * np.quantile(delays, 0.99) + 0.02) * 20) / 20)


def _lag(case: Case, name: str) -> float:
    """In seconds: how far its newest frames are behind the others'. It needs no shared clock."""
    lags = [
        (max(other.positions[-1] for other in case.on(stream).values()) - trace.positions[-1])
        / trace.pace
        for stream, trace in case.traces[name].items()
        if trace.pace
    ]
    return float(min(lags, default=0))


def _of_slow(case: Case, name: str, delays: F64) -> Finding:
    usual = float(np.median(delays))
    about = f"{name!r} usually comes {Seconds(usual)} after the first source"
    traces = (trace for stream in case.traces[name] for trace in case.on(stream).values())
    fps = max((len(each.records) - 1) / (np.ptp(each.timestamps) or np.inf) for each in traces)
    if usual * fps >= LONGEST_DELAY:
        return Finding(
            f"{about}. That is over {LONGEST_DELAY} frames, so its records are dropped unless "
            "frames wait for them.",
            {("alignment", "timeout"): fitting_timeout(delays)},
        )
    return note(
        f"{about}, so frames do not wait for it, and each of its records serves the frames that "
        f"follow. With a timeout of {fitting_timeout(delays)} they would wait."
    )


def check_delays(case: Case) -> Iterator[Finding]:
    timeout, slow = case.settings.alignment.timeout, {}
    steady: dict[str, F64] = {}
    if backlogs := [stream for stream in case.streams if _is_backlog(case, stream)]:
        yield note(
            f"The frames of {listed(backlogs)} were sent faster than a camera runs, as in a replay "
            "without --fps, so they say nothing of delays or of the timeout."
        )
    for name in case.traces:
        delays, source = delays_of(case, name), case.settings.sources[name]
        measured = len(delays) >= ENOUGH
        usual, lag = float(np.median(delays)) if measured else 0.0, _lag(case, name)
        if lag > LONGEST and (usual > LONGEST or (not len(delays) and source.silence != "empty")):
            yield Finding(
                f"{name!r} is {Seconds(round(lag))} behind the other sources, too long to wait "
                "for. Have its detector skip frames. If it is not slow but counts from elsewhere, "
                "set its `frame_offset` or `clock_offset`."
            )
        elif usual > LONGEST:
            yield note(
                f"The Kafka timestamps of {name!r} are {Seconds(round(usual))} after the others', "
                "though it is not behind, so its delay is unknown. The producers' clocks may "
                "differ: give the topics `message.timestamp.type=LogAppendTime`."
            )
        elif usual > timeout:
            steady[name] = delays
        elif measured and np.mean(delays > timeout) > LATE:
            slow[name] = delays
    dense = sum(case.settings.sources[name].stride == 1 for name in steady)
    # Frames wait for a majority that sends them all, however slow it is.
    if dense <= len(case.traces) - len(steady):
        yield from (_of_slow(case, name, delays) for name, delays in steady.items())
    if slow:
        name = max(slow, key=lambda name: fitting_timeout(slow[name]))
        yield Finding(
            f"{np.mean(slow[name] > timeout):.0%} of the records of {name!r} come after the "
            f"timeout of {Seconds(timeout)}, so their frames close without them.",
            {("alignment", "timeout"): fitting_timeout(slow[name])},
        )
