"""What `consensus` knows of one stream: the tallies' running sums, which fade as frames pass."""

from typing import NamedTuple

import numpy as np

from streamfuse.consensus.probes import (
    AFTER,
    BACKED,
    BEFORE,
    HOLD,
    KINDS,
    LINGERING,
    MASS,
    SPENT,
    STRIDE,
    Reports,
)
from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.jit.kernel import step

# One more kind of sum: how much a pair has had to agree on, in sure objects times frames.
EVIDENCE = KINDS
# A pair is judged from so much evidence on, and its sums never fade below KEPT. So the fewer the
# objects, the longer the window, and an empty scene changes nothing.
ENOUGH, KEPT = 24.0, 40.0
# The objects of one frame share its light and its blur, so a crowd counts as no more than this.
CROWD = 3.0
# So many objects that stay where they were count for little: missing one is one mistake, however
# long it lasts.
FEW, REPEATED = 2.0, 0.05
# How much faster what a source said fades while it says nothing.
SILENCE = 3
# In a crowd even a sound source has many unbacked boxes. So unless its mass is MOSTLY unbacked,
# no more than STRAY of it counts in a frame.
MOSTLY, STRAY = 0.6, 0.5
# A seat is 0 for a source that is no juror, and otherwise counts its frames as one, up to this.
# Only a juror's probes are kept, and by then those that it holds are surely from its time as one.
SETTLED = 1 + HOLD + STRIDE

# What is kept of each source:
TRUST = 0  # its weight, before its family's share and its own weight
ALARM = 1
ABSENT = 2  # the frames since its last report
SCORE = 3  # its last score
TIED = 4  # how many boxes running, beyond a few a frame, have had that score
UNBACKED = 5  # the mass among those that no other source backs
GRADED = 6  # 1 if its scores are known to vary
DIGEST = 7  # of its last boxes
FROZEN = 8  # how many reports running have had exactly those boxes
COLUMNS = 9


class Panel(NamedTuple):
    """What is fixed about the sources."""

    prior: F64  # by source: its own weight, 0 for a shadow
    family: Bools  # by pair: declared as one family, or the same source
    modelled: Bools  # by source
    ungraded: Bools  # by source: the model has it that all its scores are the same
    allowance: F64  # by pair: below 1 if the model has it that they overlap little when healthy
    fading: float  # the share of the sums that a frame takes away
    patience: float  # the frames after which a missing source is no longer a peer
    overlap: tuple[float, float]  # the shares of the others' overlap that put it out, and back


@step
def follow_scores(reports: Reports, frame: int, sources: F64) -> None:
    """Note who reported, and whose scores or boxes never change. This looks at every frame."""
    for source in range(len(sources)):
        if not reports.present[frame, source]:
            sources[source, ABSENT] += 1
            continue
        sources[source, ABSENT] = 0.0
        report = frame * len(sources) + source
        start, stop = reports.offsets[report], reports.offsets[report + 1]
        digest = 0
        for row in range(start, stop):
            for edge in range(4):
                digest += reports.bits[row, edge]
        same = start < stop and digest == sources[source, DIGEST]
        sources[source, DIGEST], sources[source, FROZEN] = (
            digest,
            same * (sources[source, FROZEN] + 1),
        )
        if start == stop:
            continue
        last, highest, lowest = sources[source, SCORE], reports.scores[start], reports.scores[start]
        for row in range(start, stop):
            highest, lowest = max(highest, reports.scores[row]), min(lowest, reports.scores[row])
        sources[source, SCORE] = highest
        # Before its first box, the last score is NaN.
        if lowest < highest or last < highest or last > highest:
            sources[source, TIED] = sources[source, UNBACKED] = 0.0
            sources[source, GRADED] = 1.0
        else:
            sources[source, TIED] += min(max(stop - start - FEW, 0.0), CROWD)


@step
def enter(
    tally: F64, span: int, present: Bools, panel: Panel, sums: F64, sources: F64, seats: I64
) -> None:
    """Fade the sums by `span` frames, and add a tally that stands for those."""
    count = len(sources)
    _without_unkept_probes(tally, seats)
    objects = _in_view(tally, present, panel.prior, 0.0)
    news = _in_view(tally, present, panel.prior, 1 - REPEATED)
    worth = span * news / objects if objects else 0.0
    for a in range(count):
        unbacked = -1.0
        for b in range(count):
            shared = 1.0 * present[a]
            if a != b:
                both = tally[a, a, MASS] + tally[b, b, MASS]
                shared = (tally[a, b, SPENT] + tally[b, a, SPENT]) / both if both else 0.0
            evidence = sums[a, b, EVIDENCE]
            kept = max(1 - span * panel.fading, KEPT / max(evidence, KEPT))
            for kind in range(KINDS):
                sums[a, b, kind] = kept * sums[a, b, kind] + worth * tally[a, b, kind]
            sums[a, b, EVIDENCE] = kept * evidence + span * shared * min(news, CROWD)
            if a != b and shared and not tally[a, a, MASS]:
                for kind in range(BACKED + 1):
                    for _ in range(SILENCE - 1):
                        sums[a, b, kind] *= kept
            if panel.prior[b] and not panel.family[a, b] and tally[a, b, SPENT]:
                missed = tally[a, b, SPENT] - tally[a, b, BACKED]
                unbacked = missed if unbacked < 0 else min(unbacked, missed)
        if sources[a, TIED]:
            if unbacked < MOSTLY * tally[a, a, MASS]:
                unbacked = min(unbacked, STRAY)
            sources[a, UNBACKED] += worth * max(unbacked, 0.0)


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
