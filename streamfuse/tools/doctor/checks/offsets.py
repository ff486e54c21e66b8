"""Sources whose frame ids or clocks are shifted against the others'.

A *shift* is what must be added to a source's positions, in frames. Times suggest where to look,
and the boxes decide: by time alone, a slow detector looks like one that counts from elsewhere.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.streaming.phases import NEAR
from streamfuse.streaming.similarity import ALIKE, beats, mean, nearest, similarity, spaced, stacked
from streamfuse.tools.doctor.case import Case
from streamfuse.tools.doctor.changes import Seconds
from streamfuse.tools.doctor.findings import Finding, of_source
from streamfuse.tools.doctor.traces import Trace

# Shifts are tried this many frames either side of each that the times suggest.
REACH = 12
# In seconds: a `time_ns` may be set after the detector has run, and so be late by this much.
LATENCY = 2.5


class _Comparison:
    """One source against the anchor on one stream. Whole shifts count from `fraction`."""

    def __init__(self, case: Case, stream: str, name: str, anchor: str) -> None:
        ours, theirs = case.traces[name][stream], case.traces[anchor][stream]
        self.ours, self.theirs = ours, theirs
        self.fraction = _fraction(ours, theirs)
        # Cameras that share a floor see it from different sides.
        busy = np.flatnonzero(ours.counts * (case.settings.floor is None))
        some, image = busy[spaced(len(busy))], case.image(stream)
        self._at = ours.positions[some] + self.fraction
        self._boxes = stacked([ours.records[at] for at in some], image)
        self._pool = stacked(theirs.records, image)
        self.similarity = cache(self._similarity)
        self.shift = self._choose()

    def _similarity(self, shift: int) -> F64:
        here, there = nearest(self._at + shift, self.theirs.positions)
        found = np.full(len(self._at), np.nan)
        found[here] = similarity(self._boxes[here], self._pool[there])
        return found

    def meets(self, shift: int) -> bool:
        here, _ = nearest(self.ours.positions + self.fraction + shift, self.theirs.positions)
        return len(here) > 0

    def beats(self, one: int, other: int) -> bool:
        return beats(self.similarity(one), self.similarity(other))

    def _suggested(self, ours: F64, theirs: F64) -> int:
        """The shift at which records with the same time would meet."""
        here, there = nearest(ours, theirs, np.inf)
        ahead = (ours[here] - theirs[there]) * (self.theirs.pace or 0)
        shifts = self.theirs.positions[there] + ahead - self.ours.positions[here]
        return round(float(np.median(shifts)) - self.fraction)

    def _choose(self) -> int | None:
        """None if they never meet, and no shift is borne out."""
        ours, theirs = self.ours, self.theirs
        sent = self._suggested(ours.timestamps, theirs.timestamps)
        hints = [0, sent, round(theirs.positions[-1] - ours.positions[-1] - self.fraction)]
        captured = None
        if ours.times is not None and theirs.times is not None and not (ours.fps and theirs.fps):
            hints.insert(1, captured := self._suggested(ours.times, theirs.times))
        tried = {hint + step for hint in hints for step in range(-REACH, REACH + 1)}
        best = max(sorted(tried, key=abs), key=lambda shift: mean(self.similarity(shift)))
        far = captured is not None and abs(captured) > LATENCY * (theirs.pace or np.inf)
        if self.meets(0) and not self.beats(best, 0) and not (far and not self.beats(0, hints[1])):
            return 0
        alike = mean(self.similarity(best)) >= ALIKE
        if (
            captured is not None
            and not self.beats(best, captured)
            and (self.meets(captured) or not alike)
        ):
            return captured
        if alike:
            # In a still scene every shift is as good.
            moving = any(self.beats(best, best + step) for step in (-REACH, REACH))
            return best if moving or self.beats(best, sent) or not self.meets(sent) else sent
        return None if np.isfinite(self.similarity(sent)).any() or not self.meets(sent) else sent

    def allows(self, shift: int) -> bool:
        if self.shift is None or abs(shift - self.shift) <= 2:
            return True
        return abs(shift - self.shift) <= 2 * REACH and not self.beats(self.shift, shift)


def _fraction(ours: Trace, theirs: Trace) -> float:
    """The part of a frame by which their beats differ; 0 if either keeps none."""
    one, other = (np.exp(2j * np.pi * (trace.positions % 1)).mean() for trace in (ours, theirs))
    return float(np.angle(other / one) / (2 * np.pi)) if min(abs(one), abs(other)) > 0.5 else 0.0


def check_offsets(case: Case) -> Iterator[Finding]:
    def rank(name: str) -> tuple[bool, int, int]:
        """Ids before times, a right clock before a wrong one, and then the most frames."""
        traces = case.traces[name].values()
        newest = max(0 if trace.times is None else trace.times[-1] for trace in traces)
        wrong = round(abs(newest - case.sample.now_ms / 1000)) if case.by_time(name) else 0
        return case.by_time(name), wrong, round(case.settings.sources[name].stride)

    if any(
        trace.fps and not case.settings.alignment.fps_of(stream)
        for traces in case.traces.values()
        for stream, trace in traces.items()
    ):
        return
    tried: list[list[Finding]] = []
    for anchor in sorted(case.traces, key=rank):
        others = [name for name in case.traces if name != anchor and case.shared(name, anchor)]
        if others:
            tried.append([found for name in others if (found := _against(case, name, anchor))])
            # If most differ from the anchor, it may be the odd one itself.
            if 2 * len(tried[-1]) <= len(others) + 1 or len(tried) > 1:
                break
    yield from min(tried, key=len, default=[])


def _against(case: Case, name: str, anchor: str) -> Finding | None:
    compared = {s: _Comparison(case, s, name, anchor) for s in case.shared(name, anchor)}
    streams, source = list(compared.values()), case.settings.sources[name]
    shifts = {each.shift for each in streams if each.shift is not None}
    if not shifts:
        stream, first = next(iter(compared.items()))
        lead = first.ours.positions[-1] - first.theirs.positions[-1]
        return Finding(
            f"{name!r} never meets {anchor!r}: on {stream!r} it is about {abs(lead):,.0f} frames "
            f"{'ahead' if lead > 0 else 'behind'}, and their boxes bear out no offset. Either one "
            "of them has fallen far behind, or they watch different things."
        )
    fitting = [shift for shift in sorted(shifts) if all(each.allows(shift) for each in streams)]
    if not fitting:
        about = f"{name!r} is shifted against {anchor!r} by an amount that differs by stream"
        if case.by_time(name):
            return Finding(f"{about}, so no offset will do. Have both send the time of capture.")
        return Finding(
            f"{about}, as when pipelines count frames apart. Match them by time.",
            {**of_source(name, match="time"), **of_source(anchor, match="time")},
        )
    shift = max(fitting, key=lambda shift: sum(mean(each.similarity(shift)) for each in streams))
    if (fps := streams[0].ours.fps) is None:
        if not shift:
            return None
        return Finding(
            f"The frame ids of {name!r} are {abs(shift):,} {'behind' if shift > 0 else 'ahead of'} "
            f"those of {anchor!r}. An offset holds until either restarts; if they restart "
            "apart, use `alignment.match: time`.",
            of_source(name, frame_offset=source.frame_offset + shift),
        )
    fractions = [each.fraction for each in streams]
    frames = shift + (float(np.median(fractions)) if np.ptp(fractions) < NEAR else 0)
    if abs(frames) <= (NEAR if case.by_time(anchor) else 0.45):
        return None
    return Finding(
        f"The clock of {name!r} is {Seconds(abs(frames) / fps)} "
        f"{'behind' if frames > 0 else 'ahead of'} the frames of {anchor!r}.",
        of_source(name, clock_offset=Seconds(round(source.clock_offset + frames / fps, 3))),
    )
