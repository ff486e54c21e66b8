"""What `consensus` knows of one stream: the tallies' running sums, which fade as frames pass."""

from typing import NamedTuple

import numpy as np

from streamfuse.consensus.alarms import BLIND, DISPUTED
from streamfuse.consensus.probes import (
    AFTER,
    BACKED,
    BEFORE,
    HOLD,
    KINDS,
    LINGERING,
    MASS,
    PLACED,
    SPENT,
    STRIDE,
    Reports,
)
from streamfuse.core.arrays import F32, F64, I64, Bools
from streamfuse.jit.kernel import step

# One more kind of sum: how much a pair has had to agree on, in sure objects times frames.
EVIDENCE = KINDS
# And two running means, by which `shares_ground` tells a specialist from a source that is broken:
# the mass of a source's boxes that lie on the other's ground (with itself: all of them), and the
# share of both sources' mass that was backed while neither had lost its weight, in MET frames.
CONTESTED, AGREED, MET = range(EVIDENCE + 1, SUMS := EVIDENCE + 4)
CONTESTED_UPTAKE, OUT_UPTAKE, AGREED_UPTAKE = 1 / 16, 1 / 256, 1 / 64
# A specialist's few stray boxes are less than this share of its mass, or less than this mass.
LEAST_CONTESTED_SHARE, LEAST_CONTESTED, LEAST_AGREED = 1 / 3, 0.3, 0.2
# A pair is judged from so much evidence on, and its sums never fade below KEPT. So the fewer the
# objects, the longer the window, and an empty scene changes nothing.
ENOUGH, KEPT = 24.0, 40.0
# The objects of one frame share its light and its blur, so a crowd counts as no more than this.
CROWD = 6.0
# Likewise for the boxes that tie. A source is at first taken to tie in runs of FIRST_RUN, and each
# run that ends has this share in what is usual, up to the LONGEST_RUN.
MOST_TIED, FIRST_RUN, UPTAKE, LONGEST_RUN = 10.0, 60.0, 0.05, 120.0
# So many objects that stay where they were count for little: missing one is one mistake, however
# long it lasts.
FEW, REPEATED = 2.0, 0.05
# So do so many that stand still while a quiet source goes on missing them.
OVERLOOKED = 4.0
# How much faster what a source said fades while it says nothing on the common ground.
SILENCE = 3
# In a crowd even a sound source has many unbacked boxes. So unless its mass is MOSTLY unbacked,
# no more than STRAY of it counts in a frame.
MOSTLY, STRAY = 0.6, 0.5
# A seat is 0 for a source that is no juror, and otherwise counts its frames as one, up to this.
# Only a juror's probes are kept, and by then those that it holds are surely from its time as one.
SETTLED = 1 + HOLD + STRIDE

# The columns of a source's standing:
TRUST = 0  # its weight, before its family's share and its own weight
ALARM = 1
ABSENT = 2  # the frames since its last report
SCORE = 3  # its last score
TIED = 4  # how many boxes running, beyond a few a frame, have had that score
UNBACKED = 5  # the mass among those that no other source backs
GRADED = 6  # 1 if its scores are known to vary
DIGEST = 7  # of its last boxes
FROZEN = 8  # how many reports running have had exactly those boxes
ERRATIC = 9  # how often lately far more of its boxes have vanished at once than of its peers'
UNSEEN = 10  # the moving objects that it has missed while it found none, times frames
EXCUSED = 11  # 1 if it is quiet in this frame, and what it misses stands still
USUAL_RUN = 12  # what TIED usually comes to, since some detectors give all clear objects one score
STRUCK = 13  # 1 from when it missed several objects at once, for as long as it finds none
COLUMNS = 14


class Panel(NamedTuple):
    """What is fixed about the sources."""

    prior: F64  # by source: its own weight, 0 for a shadow
    family: Bools  # by pair: declared as one family, or the same source
    modelled: Bools  # by source
    ungraded: Bools  # by source: the model has it that all its scores are the same
    allowance: F64  # by pair: below 1 if the model has it that they overlap little when healthy
    fading: float  # the share of the sums that a frame takes away
    patience: float  # the frames after which a missing source is no longer a peer
    blindness: float  # the UNSEEN at which a source is blind
    overlap: tuple[float, float]  # the shares of the others' overlap that put it out, and back


class State(NamedTuple):
    """What changes as one stream runs. With a slot's axis in front, that of all streams."""

    ledger: F64  # by pair and kind: the sums
    standing: F64  # by source and column
    similarities: F64  # by pair: from 0 if unrelated to 1 for one family or near-copies
    seats: I64  # by source
    suspects: I64  # by source: the one that it may be a copy of
    tracks: F32  # see `blindness`


@step
def follow_reports(reports: Reports, frame: int, standing: F64) -> None:
    """Note who reported, and whose scores or boxes never change. This looks at every frame."""
    for source in range(len(standing)):
        own, report = standing[source], frame * len(standing) + source
        start, stop = reports.offsets[report], reports.offsets[report + 1]
        own[ABSENT] = 0.0 if reports.present[frame, source] else own[ABSENT] + 1
        if reports.present[frame, source]:
            digest = reports.bits[start:stop].sum()
            own[FROZEN] = own[FROZEN] + 1 if start < stop and digest == own[DIGEST] else 0.0
            own[DIGEST] = digest
            if start < stop:
                _follow_scores(reports.scores[start:stop], own)


@step
def _follow_scores(scores: F32, own: F64) -> None:
    highest = lowest = scores[0]
    for score in scores:
        highest, lowest = max(highest, score), min(lowest, score)
    # Not `!=`: before its first box, the last score is NaN.
    if lowest < highest or own[SCORE] < highest or own[SCORE] > highest:
        own[USUAL_RUN] += UPTAKE * (min(own[TIED], LONGEST_RUN) - own[USUAL_RUN])
        own[TIED] = own[UNBACKED] = 0.0
        own[GRADED] = 1.0
    else:
        own[TIED] += min(max(len(scores) - FEW, 0.0), MOST_TIED)
    own[SCORE] = highest


@step
def enter(panel: Panel, state: State, tally: F64, span: int, present: Bools) -> None:
    """Fade the sums by `span` frames, and add a tally that stands for those."""
    _without_unkept_probes(tally, state.seats)
    objects = _in_view(tally, present, panel.prior, 0.0)
    news = _in_view(tally, present, panel.prior, 1 - REPEATED)
    lesser = min(news, objects - (1 - REPEATED) * min(objects, OVERLOOKED))
    alarms, excused, scale = (
        state.standing[:, ALARM],
        state.standing[:, EXCUSED],
        span / (objects or np.inf),
    )
    for a in range(len(tally)):
        for b in range(len(tally)):
            # A blind source is as good as missing, so the night does not count against it at dawn.
            if alarms[a] == BLIND or alarms[b] == BLIND:
                continue
            sums, counted = state.ledger[a, b], lesser if excused[a] or excused[b] else news
            compared = 1.0 * present[a] if a == b else _compared(tally, a, b)
            kept = max(1 - span * panel.fading, KEPT / max(sums[EVIDENCE], KEPT))
            for kind in range(KINDS):
                sums[kind] = kept * sums[kind] + scale * counted * tally[a, b, kind]
            sums[EVIDENCE] = kept * sums[EVIDENCE] + span * compared * min(counted, CROWD)
            if objects and present[a] and present[b]:
                _follow_ground(tally, a, b, max(alarms[a], alarms[b]) > DISPUTED, sums)
            if a != b and compared and not tally[a, b, SPENT]:
                for kind in (SPENT, PLACED, BACKED):
                    for _ in range(SILENCE - 1):
                        sums[kind] *= kept
        if state.standing[a, TIED]:
            state.standing[a, UNBACKED] += scale * news * _unbacked(panel, tally, a)


@step
def _follow_ground(tally: F64, a: int, b: int, out: bool, sums: F64) -> None:
    uptake = OUT_UPTAKE if out else CONTESTED_UPTAKE
    sums[CONTESTED] += uptake * (tally[a, b, SPENT] - sums[CONTESTED])
    if tally[a, a, MASS] and tally[b, b, MASS] and not out:
        backed, sums[MET] = tally[a, b, BACKED] + tally[b, a, BACKED], sums[MET] + 1
        share = backed / (tally[a, a, MASS] + tally[b, b, MASS])
        sums[AGREED] += max(AGREED_UPTAKE, 1 / sums[MET]) * (share - sums[AGREED])


@step
def shares_ground(state: State, source: int, peer: int) -> bool:
    """Whether the two have long seen the same things, or the source's boxes lie where both see.

    A source that is out has to keep off the peer's ground for long, to be taken for a specialist.
    """
    sums, own = state.ledger[source, peer], state.ledger[source, source]
    least = max(LEAST_CONTESTED_SHARE * own[CONTESTED], LEAST_CONTESTED)
    out = state.standing[source, ALARM] > DISPUTED
    return bool(sums[AGREED] >= LEAST_AGREED or sums[CONTESTED] >= (least / 2 if out else least))


@step
def _compared(tally: F64, a: int, b: int) -> float:
    """The share of two sources' mass that each could have backed for the other."""
    both = tally[a, a, MASS] + tally[b, b, MASS]
    return float((tally[a, b, SPENT] + tally[b, a, SPENT]) / both if both else 0.0)


@step
def _unbacked(panel: Panel, tally: F64, source: int) -> float:
    """The most of a source's mass that an unrelated one could back, less the most that one does."""
    contested = backed = 0.0
    for other in range(len(tally)):
        if panel.prior[other] and tally[other, other, MASS] and not panel.family[source, other]:
            contested = max(contested, tally[source, other, SPENT])
            backed = max(backed, tally[source, other, BACKED])
    missed = contested - backed
    return min(missed, STRAY) if missed < MOSTLY * contested else missed


@step
def _without_unkept_probes(tally: F64, seats: I64) -> None:
    """Other sources than jurors say nothing of motion, and take their word for what has stayed."""
    lingering = jurors = 0.0
    for juror in range(len(seats)):
        if seats[juror] == SETTLED:
            lingering += tally[juror, juror, LINGERING]
            jurors += tally[juror, juror, MASS] + tally[juror, juror, LINGERING] > 0
    for a in range(len(seats)):
        if seats[a] != SETTLED:
            for b in range(len(seats)):
                if a != b:
                    tally[a, b, BEFORE] = tally[a, b, AFTER] = 0.0
            tally[a, a, LINGERING] = lingering / max(jurors, 1.0)


@step
def _in_view(tally: F64, present: Bools, prior: F64, discount: float) -> float:
    """The median source's mass, less a `discount` on a few objects that were there before."""
    median = np.inf
    for a in range(len(prior)):
        mass, heard, greater = _discounted(tally, a, discount), 0, 0
        for b in range(len(prior)):
            if present[b] and prior[b]:
                heard += 1
                greater += _discounted(tally, b, discount) > mass
        if present[a] and prior[a] and 2 * greater < heard:
            median = min(median, mass)
    return median if median < np.inf else 0.0


@step
def _discounted(tally: F64, source: int, discount: float) -> float:
    mass = tally[source, source, MASS]
    return float(mass - discount * min(tally[source, source, LINGERING], mass, FEW))
