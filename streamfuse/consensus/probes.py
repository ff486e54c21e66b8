"""Measures how the sources agree, pair by pair, on a few boxes of a few frames.

A probe is one of a source's boxes, looked for among the other sources' boxes. Pairs are kept apart
so that a source that breaks changes nothing between the others.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, Bools
from streamfuse.core.batch import Batch
from streamfuse.fusion.groups import CONFIDENCE, Groups, Lookup
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.box import Box
from streamfuse.shapes.views import sees

# A tally is by source, other source and kind. A kind sums the mass of the source's probes:
SPENT = 0  # of a label that the other knows, where it can see
PLACED = 1  # where the other has a box
BACKED = 2  # where it has one of that label
BEFORE = 3  # of earlier frames, whose object has moved on, times the other's fit to them then
AFTER = 4  # the same, times its fit to that place now
# These count frames:
DOUBTS = 5  # in which the source had a least sure box
ECHOED = 6  # in which the other had that box too, at much the same score
KINDS = 7
# Where both sources are the same, the kinds describe that source alone:
MASS, SURENESS, LINGERING = range(3)

BACKING_IOU, LINGERING_IOU, TRACE_IOU = 0.5, 0.25, 0.15
ECHO = 0.25  # of the range of a report's scores
PROBES = 24  # of each source, in one frame
STRIDE = 4  # one frame in so many is sampled,
OPENING = 32  # but each of a stream's first, since a source may be broken from the start
HOLD = 16  # the frames for which probes are held
PROBE_MASS, FIRST_FIT = 4, 5  # a probe is its box, its mass, and each source's best IoU with it
LANES = 16


class Reports(NamedTuple):
    """A batch's scores as they were sent, which calibration would blur. See `Batch`."""

    scores: F32
    bits: I32  # of the boxes
    offsets: I64
    present: Bools  # by frame and source
    prior: F64  # by source: its own weight, 0 for a shadow


def reports_of(batch: Batch, lookup: Lookup, prior: F64) -> Reports:
    sent = batch.by_frame["list"].reshape(-1, len(prior)) >= 0
    return Reports(
        batch.scores, batch.boxes.view(np.int32), batch.offsets, sent > lookup.left_out, prior
    )


def fresh_probes(sources: int) -> tuple[I64, F32]:
    """A stream's frames so far, then when each source's probes are due; and the held probes."""
    held = np.zeros((sources, PROBES, FIRST_FIT + sources), np.float32)
    return np.zeros(1 + sources, np.int64), held


@kernel
def tally_probes(
    groups: Groups, reports: Reports, slots: I64, counts: I64, held: F32
) -> tuple[F64, I64]:
    """A tally for each sampled frame; and by frame, how many it stands for (0 if not sampled)."""
    frames, sources = reports.present.shape
    tallies, spans = np.empty((frames, sources, sources, KINDS)), np.empty(frames, np.int64)
    # A column a probe: first this frame's, source by source, then the held ones likewise.
    probes = np.empty((FIRST_FIT + 2 * sources + 1, 2 * sources * PROBES + LANES), np.float32)
    starts, sampled = np.empty(2 * sources + 1, np.int64), 0
    for frame in range(frames):
        slot = slots[frame]
        seen = counts[slot, 0]
        counts[slot, 0] += 1
        drawn = seen % STRIDE == int(STRIDE * _chance(seen // STRIDE))
        spans[frame] = 1 if seen < OPENING else STRIDE * drawn
        if not spans[frame]:
            continue
        tally, kept, chance = tallies[sampled], held[slot], _chance(~seen)
        sampled, starts[0] = sampled + 1, 0
        for source in range(sources):
            count = _draw(groups, frame, reports, source, chance, tally, probes, starts[source])
            starts[source + 1] = count
        count = int(starts[sources])
        for source in range(sources):
            starts[sources + source] = count
            for probe in range(PROBES * reports.present[frame, source]):
                for column in range(FIRST_FIT):
                    probes[column, count] = kept[source, probe, column]
                count += int(kept[source, probe, PROBE_MASS] > 0)
        starts[2 * sources] = count
        _fit(groups, frame, probes, count)
        for source in range(sources):
            if reports.present[frame, source]:
                _revisit(reports, frame, source, kept, probes, starts, tally)
                _count(groups, frame, source, probes, starts, tally)
                if seen >= counts[slot, 1 + source]:
                    counts[slot, 1 + source] = seen + min(HOLD, seen + 1)
                    _hold(groups, frame, source, probes, starts, kept)
    return tallies[:sampled], spans


@step
def _chance(number: int) -> float:
    """A fixed draw from 0..1 for each number: no source's rhythm can fall in step with it."""
    mixed = (number + 1) * 0x2C1B3C6D & 0x7FFFFFFF
    mixed = (mixed ^ mixed >> 15) * 0x297A2D39 & 0x7FFFFFFF
    return (mixed ^ mixed >> 14) / 0x80000000


@step
def _draw(
    groups: Groups,
    frame: int,
    reports: Reports,
    source: int,
    chance: float,
    tally: F64,
    probes: F32,
    count: int,
) -> int:
    """Append a source's probes, drawn at equal steps of mass, and start its part of the tally."""
    first, last = groups.frames[frame], groups.frames[frame + 1]
    for other in range(len(tally)):
        for kind in range(KINDS):
            tally[source, other, kind] = 0.0
    total, weakest, its_group, lowest, highest = 0.0, first, first, np.inf, -np.inf
    for group in range(first, last):
        for row in range(groups.starts[group], groups.starts[group + 1]):
            if groups.source[row] == source:
                total += _mass(groups, row)
                score = _score(groups, frame, reports, row)
                if score < lowest:
                    weakest, its_group, lowest = row, group, score
                highest = max(highest, score)
    if lowest < highest:
        _echo(groups, frame, reports, its_group, weakest, ECHO * (highest - lowest), tally)
    tally[source, source, MASS], unit, most = total, total / PROBES, count + PROBES
    due = unit * chance
    for group in range(first, last):
        for row in range(groups.starts[group], groups.starts[group + 1]):
            due -= _mass(groups, row) * (groups.source[row] == source)
            if due < 0 and count < most:
                mass = unit * np.ceil(-due / unit)
                due = max(due + mass, 0.0)
                box = _envelope(groups, row)
                for edge in range(4):
                    probes[edge, count] = box[edge]
                probes[PROBE_MASS, count], probes[-1, count] = mass, group
                tally[source, source, SURENESS] += mass * groups.values[row, CONFIDENCE]
                count += 1
    return count


@step
def _echo(
    groups: Groups, frame: int, reports: Reports, group: int, row: int, within: float, tally: F64
) -> None:
    source, box = groups.source[row], groups.shape.at(groups.boxes, row)
    score = _score(groups, frame, reports, row)
    for other in range(len(tally)):
        visible = sees(groups.views, frame, other, box)
        tally[source, other, DOUBTS] = groups.heard[group, other] and visible
    for near in range(groups.starts[group], groups.starts[group + 1]):
        if box.similarity(box.at(groups.boxes, near)) > BACKING_IOU:
            echoed = abs(_score(groups, frame, reports, near) - score) <= within
            other = groups.source[near]
            tally[source, other, ECHOED] = max(tally[source, other, ECHOED], echoed)


@step
def _fit(groups: Groups, frame: int, probes: F32, count: int) -> None:
    """Give each probe each source's best IoU with it: under any label, then under its own."""
    sources, zero = groups.heard.shape[1], np.float32(0)
    # Probes are so few that trying them all is quicker than building the spatial index. The inner
    # loop is in float32, without branches, and of a round length, to be vectorised.
    lanes = (count + LANES - 1) // LANES * LANES
    for column in range(len(probes)):
        for probe in range(0 if FIRST_FIT <= column < len(probes) - 1 else count, lanes):
            probes[column, probe] = zero
    x1, y1, x2, y2, its_group = probes[0], probes[1], probes[2], probes[3], probes[-1]
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        for row in range(groups.starts[group], groups.starts[group + 1]):
            left, top, right, bottom = _envelope(groups, row)
            box = Box(np.float32(left), np.float32(top), np.float32(right), np.float32(bottom))
            column = FIRST_FIT + groups.source[row]
            anywhere, labelled = probes[column], probes[column + sources]
            for at in range(np.uint64(lanes)):
                fit = Box(x1[at], y1[at], x2[at], y2[at]).similarity(box)
                anywhere[at] = fit if fit > anywhere[at] else anywhere[at]
                fit = fit if its_group[at] == np.float32(group) else zero
                labelled[at] = fit if fit > labelled[at] else labelled[at]


@step
def _could_back(groups: Groups, frame: int, probes: F32, probe: int, other: int) -> bool:
    box = Box(probes[0, probe], probes[1, probe], probes[2, probe], probes[3, probe])
    visible = sees(groups.views, frame, other, box)
    return bool(groups.heard[int(probes[-1, probe]), other] & visible)


@step
def _count(groups: Groups, frame: int, source: int, probes: F32, starts: I64, tally: F64) -> None:
    for probe in range(starts[source], starts[source + 1]):
        for other in range(len(tally)):
            known = other != source and _could_back(groups, frame, probes, probe, other)
            mass, column = probes[PROBE_MASS, probe] * known, FIRST_FIT + other
            tally[source, other, SPENT] += mass
            tally[source, other, PLACED] += mass * (probes[column, probe] > BACKING_IOU)
            column += len(tally)
            tally[source, other, BACKED] += mass * (probes[column, probe] > BACKING_IOU)


@step
def _hold(groups: Groups, frame: int, source: int, probes: F32, starts: I64, kept: F32) -> None:
    for at in range(PROBES):
        probe = starts[source] + at
        for column in range(kept.shape[2]):
            value = 0.0
            if probe < starts[source + 1]:
                other = column - FIRST_FIT
                known = other < 0 or _could_back(groups, frame, probes, probe, other)
                value = probes[column, probe] if known else -1.0
            kept[source, at, column] = value


@step
def _revisit(
    reports: Reports, frame: int, source: int, kept: F32, probes: F32, starts: I64, tally: F64
) -> None:
    """Where an object has moved on, a source that keeps up fits its old place worse than it did."""
    first = starts[len(tally) + source]
    for probe in range(first, starts[len(tally) + source + 1]):
        mass, own = probes[PROBE_MASS, probe], probes[FIRST_FIT + source, probe]
        tally[source, source, LINGERING] += mass * (own > LINGERING_IOU)
        for other in range(len(tally)):
            before = kept[source, probe - first, FIRST_FIT + other]
            if other == source or before < 0 or not reports.present[frame, other]:
                continue
            # A box that only flickered is still there for some third source.
            stayed, after = own, probes[FIRST_FIT + other, probe]
            for third in range(len(tally)):
                if third != other and reports.prior[third]:
                    stayed = max(stayed, probes[FIRST_FIT + third, probe])
            # With no trace of it at all, they may just have missed it together.
            moved = mass * (1 - stayed) * (1 - stayed) * (stayed > TRACE_IOU)
            tally[source, other, BEFORE] += moved * before * before
            tally[source, other, AFTER] += moved * after * after


@step
def _envelope(groups: Groups, row: int) -> Box:
    """A probe of any shape is the upright box around it."""
    return groups.shape.at(groups.boxes, row).envelope()


@step
def _mass(groups: Groups, row: int) -> float:
    # Squared, so that a long tail of doubtful boxes does not outweigh the sure ones.
    return float(groups.values[row, CONFIDENCE] * groups.values[row, CONFIDENCE])


@step
def _score(groups: Groups, frame: int, reports: Reports, row: int) -> float:
    report = frame * reports.present.shape[1] + groups.source[row]
    return float(np.float64(reports.scores[reports.offsets[report] + groups.position[row]]))
