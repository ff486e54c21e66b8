"""Which pairs of a stream's sources are compared, so that its state grows only as they do.

A few sources are all compared with each other. Many are compared with a jury: just enough trusted,
unrelated sources for each to have its peers. So every source judges the jurors, and the jurors
judge the rest. Each source is also compared with one suspect, which it may be a copy of.
"""

from streamfuse.consensus.judging import DISPUTED, copies, overlap, word_of
from streamfuse.consensus.ledger import ABSENT, ALARM, EVIDENCE, SETTLED, Panel
from streamfuse.consensus.probes import BACKED, DOUBTS, ECHOED, LINGERING, SPENT
from streamfuse.core.arrays import F32, F64, I64, Bools
from streamfuse.jit.kernel import step

# Up to so many sources, each is a juror for good.
FEW_SOURCES = 8
WITNESSES = 4
NOBODY = -1
# A suspect is cleared when it has echoed less than this share of a source's least sure boxes.
SUSPICIOUS = 0.5
# See `stands_apart`. It is above the shares at which a source is put out.
REPRESENTATIVE = 0.6
# Two more kinds that describe a source alone: its sums with all the others, both ways round.
ALL_SPENT, ALL_BACKED = LINGERING + 1, LINGERING + 2


@step
def pool(tally: F64) -> None:
    for a in range(len(tally)):
        for b in range(len(tally)):
            if a != b:
                tally[a, a, ALL_SPENT] += tally[a, b, SPENT] + tally[b, a, SPENT]
                tally[a, a, ALL_BACKED] += tally[a, b, BACKED] + tally[b, a, BACKED]


@step
def _support(sums: F64, source: int) -> float:
    return float(sums[source, source, ALL_BACKED] / max(sums[source, source, ALL_SPENT], 1e-300))


@step
def _may_sit(panel: Panel, sources: F64, source: int) -> bool:
    heard = panel.prior[source] > 0 and sources[source, ABSENT] <= panel.patience
    return bool(heard and sources[source, ALARM] <= DISPUTED)


@step
def summon(panel: Panel, tally: F64, sums: F64, sources: F64, kin: F64, seats: I64) -> None:
    """Seat jurors for each source that lacks peers, of those that see what it sees.

    They are the ones that have agreed best with all the others.
    """
    count = len(seats)
    for a in range(count):
        peers = 0
        for b in range(count):
            known = sums[a, b, EVIDENCE] + tally[a, b, SPENT] + tally[b, a, SPENT] > 0
            peers += seats[b] > 0 and known and not kin[a, b]
        for _ in range(0 if seats[a] else WITNESSES - peers):
            best = NOBODY
            for b in range(count):
                if b == a or seats[b] or kin[a, b] or not tally[a, b, SPENT] + tally[b, a, SPENT]:
                    continue
                better = best == NOBODY or _support(sums, b) > _support(sums, best)
                if (
                    better
                    and _may_sit(panel, sources, b)
                    and not _represented(kin, seats, b, count)
                ):
                    best = b
            if best == NOBODY:
                break
            seats[best] = 1


@step
def _represented(kin: F64, seats: I64, source: int, among: int) -> bool:
    found = False
    for juror in range(among):
        found |= seats[juror] > 0 and kin[source, juror] > 0
    return found


@step
def suspect(tally: F64, sums: F64, suspects: I64) -> None:
    """Give each source that has no likely original the first that echoes it in this frame."""
    for a in range(len(suspects)):
        b = suspects[a]
        if b != NOBODY and sums[a, b, ECHOED] > SUSPICIOUS * sums[a, b, DOUBTS]:
            continue
        suspects[a] = NOBODY
        for b in range(len(suspects)):
            if b != a and tally[a, b, ECHOED] and tally[b, a, ECHOED]:
                suspects[a] = b
                break


@step
def settle(span: int, present: Bools, seats: I64) -> None:
    for source in range(len(seats)):
        if seats[source] and present[source]:
            seats[source] = min(seats[source] + span, SETTLED)


@step
def stands_apart(panel: Panel, sums: F64, sources: F64, seats: I64, juror: int) -> bool:
    """Whether most sources overlap a juror far less than its fellows do, or have far more support.

    The first finds jurors that all break in one way, the second those that break each in its own.
    """
    fellows = shared = against = 0.0
    for other in range(len(seats)):
        if seats[other] and word_of(panel, sums, sources, juror, other):
            fellows, shared = fellows + 1, shared + overlap(sums, juror, other)
    least = REPRESENTATIVE * shared / max(fellows, 1.0)
    for other in range(len(seats)):
        word = word_of(panel, sums, sources, juror, other)
        apart = overlap(sums, juror, other) < least * panel.allowance[juror, other]
        weak = _support(sums, juror) < REPRESENTATIVE * _support(sums, other)
        against += word if apart or weak else -word
    return against > 0


@step
def dismiss(panel: Panel, sources: F64, kin: F64, apart: Bools, seats: I64) -> None:
    for source in range(len(seats)):
        fit = seats[source] and not apart[source] and _may_sit(panel, sources, source)
        if not fit or _represented(kin, seats, source, source):
            seats[source] = 0


@step
def forget_pairs(seats: I64, suspects: I64, sums: F64) -> None:
    for a in range(len(seats)):
        for b in range(len(seats)):
            if not (seats[a] or seats[b] or a == b or suspects[a] == b or suspects[b] == a):
                for kind in range(EVIDENCE + 1):
                    sums[a, b, kind] = 0.0


@step
def forget_probes(seats: I64, held: F32) -> None:
    for source in range(len(seats)):
        for probe in range(0 if seats[source] else held.shape[1]):
            for column in range(held.shape[2]):
                held[source, probe, column] = 0.0


@step
def trace_copies(sums: F64, origins: I64) -> None:
    """Give one number to all sources that a chain of near-copies joins."""
    for a in range(len(origins)):
        origins[a] = a
        for b in range(a):
            if origins[a] != origins[b] and copies(sums, a, b):
                joined = origins[a]
                for other in range(a + 1):
                    origins[other] = origins[b] if origins[other] == joined else origins[other]
