"""Which frames each source sends, and in what order: `stride`, `silence` and `reorder`."""

from collections.abc import Iterable, Iterator
from math import ceil

import numpy as np

from streamfuse.tools.doctor.case import ENOUGH, Case
from streamfuse.tools.doctor.findings import Finding, note, of_source
from streamfuse.tools.doctor.traces import Trace

# A stride shows in how evenly runs of so many records advance; chance losses are uneven.
RUN = 50
# Fewer skipped frames than this share are not worth a word.
SLIGHT = 0.03
# A scene seldom goes from more boxes than this to none in one frame.
FEW_BOXES = 2


def stride_of(traces: Iterable[Trace]) -> float | None:
    """None if there are too few records, or the streams differ."""
    strides = [_stride(trace) for trace in traces if len(trace.records) >= ENOUGH]
    if not strides:
        return None
    middle = sorted(strides)[len(strides) // 2]
    agreeing = sum(abs(stride - middle) <= SLIGHT * middle for stride in strides)
    return middle if agreeing >= 0.8 * len(strides) else None


def _stride(trace: Trace) -> float:
    positions = trace.positions
    run = min(RUN, len(positions) // 2)
    spans = positions[run:] - positions[:-run]
    even = abs(spans - np.median(spans)) <= 1
    if even.mean() >= 0.9:
        stride = float(spans[even].mean()) / run
        whole = abs(stride - round(stride)) < SLIGHT
        return max(round(stride) if whole else round(stride, 2), 1)
    steps = np.diff(positions)
    usual = float(np.median(steps))
    if trace.fps and abs(usual - round(usual)) > 0.12 and np.mean(abs(steps - usual) < 0.3) > 0.7:
        return max(round(usual, 1), 1)  # Its own rate, with gaps.
    step = max(round(float(np.quantile(steps, 0.25))), 1)
    return step if np.mean(np.round(steps) % step == 0) >= 0.95 else 1


def check_strides(case: Case) -> Iterator[Finding]:
    strides = {name: stride_of(traces.values()) for name, traces in case.traces.items()}
    for name, stride in strides.items():
        given = case.settings.sources[name].stride
        if stride is None or abs(stride - given) <= SLIGHT * given:
            continue
        sends = "every frame" if stride == 1 else f"one frame in {stride:g}"
        # A fraction is also how a source that skips frames unevenly is described.
        uneven = given % 1 and _skipped(case.traces[name].values(), stride) >= SLIGHT
        if stride > given or not uneven:
            yield note(
                f"{name!r} sends {sends}. The service learns that from a stream's first records, "
                "or knows it at once from the settings.",
                of_source(name, stride=stride),
            )


def _skipped(traces: Iterable[Trace], stride: float) -> float:
    """The share of its frames that it did not send."""
    long = [trace for trace in traces if len(trace.records) >= ENOUGH]
    due = sum((trace.positions[-1] - trace.positions[0]) / stride + 1 for trace in long)
    return float(1 - sum(len(trace.records) for trace in long) / due) if long else 0.0


def check_silence(case: Case) -> Iterator[Finding]:
    for name, traces in case.traces.items():
        source = case.settings.sources[name]
        share = _skipped(traces.values(), source.stride)
        if share < SLIGHT or not source.regular or len(case.traces) == 1:
            continue
        edges: list[float] = []
        for trace in traces.values():
            gaps = np.flatnonzero(np.diff(trace.positions) > 1.5 * source.stride)
            edges += [*trace.counts[gaps], *trace.counts[gaps + 1]]
        never_empty = all(trace.counts.all() for trace in traces.values())
        quiet = never_empty and bool(edges) and np.median(edges) <= FEW_BOXES
        about = f"{name!r} skips {share:.0%} of its frames"
        if quiet and source.silence != "empty":
            yield Finding(
                f"{about} and never sends an empty one, so it seems to send nothing when it sees "
                "nothing. It would count as missing there.",
                of_source(name, silence="empty"),
            )
        elif not quiet:
            cost = (
                "They count as frames in which it saw nothing, unless it has `silence: missing`."
                if source.silence == "empty"
                else "It will be missing from them."
            )
            yield note(f"{about}, as if it could not keep up. {cost}")


def check_order(case: Case) -> Iterator[Finding]:
    for name, traces in case.traces.items():
        reorder = ceil(max(trace.reorder for trace in traces.values()) - 0.5)
        if reorder > case.settings.sources[name].reorder:
            yield Finding(
                f"{name!r} sends frames out of order, by up to {reorder}, so some would be late.",
                of_source(name, reorder=reorder),
            )
        stream, trace = max(traces.items(), key=lambda each: each[1].repeats)
        if trace.repeats >= max(ENOUGH, len(trace.records) / 2):
            yield Finding(
                f"{name!r} sent {trace.repeats:,} records for frames of {stream!r} that it had "
                "already sent, and only the first counts. Do several cameras have one name, or "
                "several detectors one topic? Each needs its own, and one record a frame."
            )
