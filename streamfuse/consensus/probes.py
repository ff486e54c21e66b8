"""Measures how the sources agree, pair by pair, on a few boxes of a few frames.

A probe is one of a source's boxes, looked for among the other sources' boxes. Pairs are kept apart
so that a source that breaks changes nothing between the others.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, Bools
from streamfuse.fusion.groups import CONFIDENCE, UNPROVEN, Groups
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.box import BOX, Box
from streamfuse.shapes.shape import put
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
# A held probe is its box, its mass, and each source's fit to it then.
PROBE_MASS, FIRST_FIT, COULD_NOT_SEE = len(BOX), len(BOX) + 1, -1.0
# In the frame after probes are held: the mass that another source could have backed, the part that
# its own source still has, and the part that it has no more and that none backed.
SOUGHT, LASTED, VANISHED = range(3)
# A stream's counts are its frames so far, then the frame at which each source's probes are due.
SEEN, FIRST_DUE = range(2)
VECTOR = 16  # so many probes are compared at once


class Reports(NamedTuple):
    """A batch's scores as they were sent, which calibration would blur. See `Batch`."""

    scores: F32
    bits: I32  # of the boxes
    offsets: I64
    present: Bools  # by frame and source
    prior: F64  # by source: its own weight, 0 for a shadow
    settled: I64  # by frame: whether the sources are judged by it


class Probes(NamedTuple):
    """Those of one frame: the new ones source by source, then the held ones likewise."""

    boxes: F32  # in column order, to be vectorised
    mass: F32
    group: I32
    row: I32
    fit: F32  # by source and probe: its best IoU with the probe
    labelled_fit: F32  # the same, of its boxes that have the probe's label
    new: I64  # by source, and one more: where its new probes start
    held: I64  # the same, for its held ones


@kernel
def reports_of(sent: tuple[F32, F32, I64, I32, Bools], prior: F64, settled: I64) -> Reports:
    """From a batch's scores, boxes, offsets and lists, and which sources are left out."""
    scores, boxes, offsets, lists, left_out = sent
    present = np.empty((len(lists), len(left_out)), np.bool_)
    for frame in range(len(lists)):
        for source in range(len(left_out)):
            present[frame, source] = lists[frame, source] >= 0 and not left_out[source]
    return Reports(scores, boxes.view(np.int32), offsets, present, prior, settled)


def fresh_probes(sources: int) -> tuple[I64, F32]:
    """A new stream's counts, and its held probes by source."""
    held = np.zeros((sources, PROBES, FIRST_FIT + sources), np.float32)
    return np.zeros(FIRST_DUE + sources, np.int64), held


@kernel
def tally_probes(
    groups: Groups, reports: Reports, slots: I64, counts: I64, held: F32
) -> tuple[F64, I64, F64]:
    """A tally for each sampled frame; by frame, how many it stands for (0 if not sampled); and by
    frame and source, the mass SOUGHT, LASTED and VANISHED.
    """
    frames, sources = reports.present.shape
    tallies, spans = np.empty((frames, sources, sources, KINDS)), np.empty(frames, np.int64)
    room, sampled = 2 * sources * PROBES + VECTOR, 0
    boxes, fits = np.zeros((len(BOX), room), np.float32).T, np.empty((2, sources, room), np.float32)
    mass, group = np.empty(room, np.float32), np.empty(room, np.int32)
    starts = np.zeros((2, sources + 1), np.int64)
    probes = Probes(
        boxes, mass, group, np.empty_like(group), fits[0], fits[1], starts[0], starts[1]
    )
    vanishing = np.zeros((frames, sources, 3))
    for frame in range(frames):
        slot, spans[frame] = slots[frame], 0
        if not reports.settled[frame]:
            continue
        seen = counts[slot, SEEN]
        drawn = seen % STRIDE == int(STRIDE * _chance(seen // STRIDE))
        spans[frame] = 1 if seen < OPENING else STRIDE * drawn
        _seek(groups, frame, reports, counts[slot], held[slot], vanishing[frame])
        if spans[frame]:
            _tally(groups, frame, reports, counts[slot], held[slot], probes, tallies[sampled])
            sampled += 1
        counts[slot, SEEN] += 1
    return tallies[:sampled], spans, vanishing


@step
def _seek(groups: Groups, frame: int, reports: Reports, counts: I64, held: F32, out: F64) -> None:
    """Look for the probes that were held a frame ago."""
    seen, first, stop = counts[SEEN], groups.frames[frame], groups.frames[frame + 1]
    for source in range(len(held)):
        report = frame * len(held) + source
        # Only a source with boxes in both frames can show that its boxes do not last.
        speaks = (
            reports.present[frame, source] and reports.offsets[report + 1] > reports.offsets[report]
        )
        if not (seen and speaks and counts[FIRST_DUE + source] == seen - 1 + min(HOLD, seen)):
            continue
        for at in range(PROBES):
            fit, mass = COULD_NOT_SEE, held[source, at, PROBE_MASS]
            for other in range(len(held)):
                if other != source and reports.prior[other]:
                    fit = max(fit, held[source, at, FIRST_FIT + other])
            if not mass or fit == COULD_NOT_SEE:
                continue
            box, row, lasts = BOX.at(held[source], at), groups.starts[first], False
            while not lasts and row < groups.starts[stop]:
                if groups.source[row] == source:
                    lasts = envelope(groups, row).similarity(box) > BACKING_IOU
                row += 1
            out[source, SOUGHT] += mass
            out[source, LASTED] += mass * lasts
            out[source, VANISHED] += mass * (not lasts and fit <= BACKING_IOU)


@step
def _tally(
    groups: Groups, frame: int, reports: Reports, counts: I64, held: F32, probes: Probes, tally: F64
) -> None:
    seen = counts[SEEN]
    tally[:] = 0.0
    for row in range(groups.starts[groups.frames[frame]], groups.starts[groups.frames[frame + 1]]):
        tally[groups.source[row], groups.source[row], MASS] += mass_of(groups, row)
    for source in range(len(tally)):
        _count_echoes(groups, frame, reports, source, tally)
        _draw(groups, frame, source, _chance(~seen), probes, tally[source, source])
    _recall(held, reports.present[frame], probes)
    _fit(groups, frame, probes)
    for source in range(len(tally)):
        if reports.present[frame, source]:
            _count_motion(reports, frame, source, held[source], probes, tally)
            _count_backing(groups, frame, source, probes, tally)
            if seen >= counts[FIRST_DUE + source]:
                counts[FIRST_DUE + source] = seen + min(HOLD, seen + 1)
                _hold(groups, frame, source, probes, held[source])


@step
def _chance(number: int) -> float:
    """A fixed draw from 0..1 for each number: no source's rhythm can fall in step with it."""
    mixed = (number + 1) * 0x2C1B3C6D & 0x7FFFFFFF
    mixed = (mixed ^ mixed >> 15) * 0x297A2D39 & 0x7FFFFFFF
    return (mixed ^ mixed >> 14) / 0x80000000


@step
def _count_echoes(groups: Groups, frame: int, reports: Reports, source: int, tally: F64) -> None:
    """Find the others that have a source's least sure box too."""
    weakest, its_group, lowest, highest = 0, 0, np.inf, -np.inf
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        for row in range(groups.starts[group], groups.starts[group + 1]):
            if groups.source[row] == source:
                score = _score(groups, frame, reports, row)
                if score < lowest:
                    weakest, its_group, lowest = row, group, score
                highest = max(highest, score)
    if lowest >= highest:
        return
    box = groups.shape.at(groups.boxes, weakest)
    for other in range(len(tally)):
        visible = sees(groups.views, frame, other, box)
        tally[source, other, DOUBTS] = groups.heard[its_group, other] and visible
    for row in range(groups.starts[its_group], groups.starts[its_group + 1]):
        near = box.similarity(box.at(groups.boxes, row)) > BACKING_IOU
        if near and abs(_score(groups, frame, reports, row) - lowest) <= ECHO * (highest - lowest):
            tally[source, groups.source[row], ECHOED] = 1.0


@step
def _draw(groups: Groups, frame: int, source: int, chance: float, probes: Probes, own: F64) -> None:
    """Append a source's new probes, drawn at equal steps of the MASS in its `own` tally."""
    probe, unit = probes.new[source], own[MASS] / PROBES
    due, most = unit * chance, probe + PROBES
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        for row in range(groups.starts[group], groups.starts[group + 1]):
            due -= mass_of(groups, row) * (groups.source[row] == source)
            if due < 0 and probe < most:
                mass = unit * np.ceil(-due / unit)
                due = max(due + mass, 0.0)
                put(probes.boxes, probe, envelope(groups, row))
                probes.mass[probe], probes.group[probe], probes.row[probe] = mass, group, row
                own[SURENESS] += mass * groups.values[row, CONFIDENCE]
                probe += 1
    probes.new[source + 1] = probe


@step
def _recall(held: F32, present: Bools, probes: Probes) -> None:
    """Append the held probes of the sources that are present."""
    probe = probes.held[0] = probes.new[-1]
    for source in range(len(held)):
        for at in range(PROBES * present[source]):
            put(probes.boxes, probe, BOX.at(held[source], at))
            probes.mass[probe] = held[source, at, PROBE_MASS]
            probe += held[source, at, PROBE_MASS] > 0
        probes.held[source + 1] = probe


@step
def _fit(groups: Groups, frame: int, probes: Probes) -> None:
    # Probes are so few that trying them all is quicker than building the spatial index. The inner
    # loop is in float32, without branches, and of a round length, to be vectorised.
    count, zero = np.uint64((probes.held[-1] + VECTOR - 1) // VECTOR * VECTOR), np.float32(0)
    for source in range(len(probes.fit)):
        for at in range(count):
            probes.fit[source, at] = probes.labelled_fit[source, at] = zero
    for group in range(groups.frames[frame], groups.frames[frame + 1]):
        for row in range(groups.starts[group], groups.starts[group + 1]):
            left, top, right, bottom = envelope(groups, row)
            box = Box(np.float32(left), np.float32(top), np.float32(right), np.float32(bottom))
            best, labelled = probes.fit[groups.source[row]], probes.labelled_fit[groups.source[row]]
            for at in range(count):
                fit = BOX.at(probes.boxes, at).similarity(box)
                best[at] = fit if fit > best[at] else best[at]
                fit = fit if probes.group[at] == np.int32(group) else zero
                labelled[at] = fit if fit > labelled[at] else labelled[at]


@step
def _count_backing(groups: Groups, frame: int, source: int, probes: Probes, tally: F64) -> None:
    for probe in range(probes.new[source], probes.new[source + 1]):
        for other in range(len(tally)):
            known = other != source and should_have(groups, frame, probes.row[probe], other)
            mass = probes.mass[probe] * known
            tally[source, other, SPENT] += mass
            tally[source, other, PLACED] += mass * (probes.fit[other, probe] > BACKING_IOU)
            tally[source, other, BACKED] += mass * (probes.labelled_fit[other, probe] > BACKING_IOU)


@step
def _count_motion(
    reports: Reports, frame: int, source: int, held: F32, probes: Probes, tally: F64
) -> None:
    """Where an object has moved on, a source that keeps up fits its old place worse than it did."""
    for probe in range(probes.held[source], probes.held[source + 1]):
        mass, own = probes.mass[probe], probes.fit[source, probe]
        tally[source, source, LINGERING] += mass * (own > LINGERING_IOU)
        for other in range(len(tally)):
            before = held[probe - probes.held[source], FIRST_FIT + other]
            if other == source or before == COULD_NOT_SEE or not reports.present[frame, other]:
                continue
            # A box that only flickered is still there for some third source.
            stayed, after = own, probes.fit[other, probe]
            for third in range(len(tally)):
                if third != other and reports.prior[third]:
                    stayed = max(stayed, probes.fit[third, probe])
            # With no trace of it at all, they may just have missed it together.
            moved = mass * (1 - stayed) * (1 - stayed) * (stayed > TRACE_IOU)
            tally[source, other, BEFORE] += moved * before * before
            tally[source, other, AFTER] += moved * after * after


@step
def _hold(groups: Groups, frame: int, source: int, probes: Probes, held: F32) -> None:
    held[:] = 0.0
    for at, probe in enumerate(range(probes.new[source], probes.new[source + 1])):
        put(held, at, BOX.at(probes.boxes, probe))
        held[at, PROBE_MASS] = probes.mass[probe]
        for other in range(len(probes.fit)):
            known = should_have(groups, frame, probes.row[probe], other)
            held[at, FIRST_FIT + other] = probes.fit[other, probe] if known else COULD_NOT_SEE


@step
def should_have(groups: Groups, frame: int, row: int, source: int) -> bool:
    """Whether a box is on a source's ground, so that it says something if that has none there."""
    visible = sees(groups.views, frame, source, envelope(groups, row))
    return bool((groups.earned[row, source] > UNPROVEN) & visible)


@step
def envelope(groups: Groups, row: int) -> Box:
    """A probe of any shape is the upright box around it."""
    return groups.shape.at(groups.boxes, row).envelope()


@step
def mass_of(groups: Groups, row: int) -> float:
    # Squared, so that a long tail of doubtful boxes does not outweigh the sure ones.
    return float(groups.values[row, CONFIDENCE] * groups.values[row, CONFIDENCE])


@step
def _score(groups: Groups, frame: int, reports: Reports, row: int) -> float:
    report = frame * reports.present.shape[1] + groups.source[row]
    return float(np.float64(reports.scores[reports.offsets[report] + groups.position[row]]))
