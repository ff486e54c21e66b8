"""Which pairs of a stream's sources are compared, so that its state grows only as they do.

A few sources are all compared with each other. Many are compared with a jury: just enough trusted,
unrelated sources for each to have its peers. So every source judges the jurors, and the jurors
judge the rest. Each source is also compared with one suspect, which it may be a copy of.
"""

from streamfuse.consensus.alarms import DISPUTED
from streamfuse.consensus.judging import copies, credibility, heard, overlap
from streamfuse.consensus.ledger import ALARM, EVIDENCE, SETTLED, Panel, State
from streamfuse.consensus.probes import BACKED, DOUBTS, ECHOED, LINGERING, SPENT
from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.jit.kernel import step

# Up to so many sources, each is a juror for good.
FEW_SOURCES = 8
PEERS = 4
NOBODY = -1
# A suspect is cleared when it has echoed less than this share of a source's least sure boxes.
SUSPICIOUS = 0.5
# See `_stands_apart`. It is above the shares at which a source is put out.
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
def choose_pairs(panel: Panel, state: State, tally: F64, span: int, present: Bools) -> None:
    """Bring the jurors and suspects up to date, after a tally that stands for `span` frames."""
    for source in range(len(tally)):
        if state.seats[source] and present[source]:
            state.seats[source] = min(state.seats[source] + span, SETTLED)
    for source in range(len(tally)):
        for _ in range(0 if state.seats[source] else PEERS - _peers(state, tally, source)):
            juror = _best_candidate(panel, state, tally, source)
            if juror == NOBODY:
                break
            state.seats[juror] = 1
        state.suspects[source] = _suspect(state, tally, source)
    _forget_other_pairs(state)


@step
def _peers(state: State, tally: F64, a: int) -> int:
    """How many unrelated jurors see what a source sees."""
    peers = 0
    for b in range(len(tally)):
        known = state.ledger[a, b, EVIDENCE] + tally[a, b, SPENT] + tally[b, a, SPENT] > 0
        peers += state.seats[b] > 0 and known and not state.similarities[a, b]
    return peers


@step
def _best_candidate(panel: Panel, state: State, tally: F64, a: int) -> int:
    """Of those that could be a source's next peer, the one that agrees best with all others."""
    best = NOBODY
    for b in range(len(tally)):
        free = b != a and not state.seats[b] and not state.similarities[a, b]
        if free and tally[a, b, SPENT] + tally[b, a, SPENT]:
            better = best == NOBODY or _support(state, b) > _support(state, best)
            if better and _may_sit(panel, state, b, len(tally)):
                best = b
    return best


@step
def _support(state: State, source: int) -> float:
    own = state.ledger[source, source]
    return float(own[ALL_BACKED] / max(own[ALL_SPENT], 1e-300))


@step
def outranks_jury(state: State, source: int) -> bool:
    """Whether all the sources support this one more than they do the average juror."""
    lead = 0.0
    for juror in range(len(state.seats)):
        lead += (state.seats[juror] > 0) * (_support(state, source) - _support(state, juror))
    return bool(lead > 0)


@step
def _may_sit(panel: Panel, state: State, source: int, among: int) -> bool:
    """Whether a source is trusted, and related to no juror `among` the first so many sources."""
    for juror in range(among):
        if state.seats[juror] and state.similarities[source, juror]:
            return False
    return heard(panel, state, source) and state.standing[source, ALARM] <= DISPUTED


@step
def _suspect(state: State, tally: F64, a: int) -> int:
    """A source's suspect until that is cleared, and then the first that echoes it in this frame."""
    b = int(state.suspects[a])
    if b != NOBODY and state.ledger[a, b, ECHOED] > SUSPICIOUS * state.ledger[a, b, DOUBTS]:
        return b
    for b in range(len(tally)):
        if b != a and tally[a, b, ECHOED] and tally[b, a, ECHOED]:
            return b
    return NOBODY


@step
def dismiss(panel: Panel, state: State, apart: I64) -> None:
    """Unseat the jurors that are no longer fit. `apart` is scratch space."""
    for source in range(len(apart)):
        apart[source] = state.seats[source] > 0 and _stands_apart(panel, state, source)
    for source in range(len(apart)):
        if state.seats[source] and (apart[source] or not _may_sit(panel, state, source, source)):
            state.seats[source] = 0
    _forget_other_pairs(state)


@step
def _stands_apart(panel: Panel, state: State, juror: int) -> bool:
    """Whether most sources overlap a juror far less than its fellows do, or have far more support.

    The first finds jurors that all break in one way, the second those that break each in its own.
    """
    fellows = shared = against = 0.0
    for other in range(len(state.seats)):
        if state.seats[other] and credibility(panel, state, juror, other):
            fellows, shared = fellows + 1, shared + overlap(state.ledger, juror, other)
    least = REPRESENTATIVE * shared / max(fellows, 1.0)
    for other in range(len(state.seats)):
        vote = credibility(panel, state, juror, other)
        apart = overlap(state.ledger, juror, other) < least * panel.allowance[juror, other]
        weak = _support(state, juror) < REPRESENTATIVE * _support(state, other)
        against += vote if apart or weak else -vote
    return against > 0


@step
def _forget_other_pairs(state: State) -> None:
    seats, suspects = state.seats, state.suspects
    for a in range(len(seats)):
        for b in range(len(seats)):
            if not (seats[a] or seats[b] or a == b or suspects[a] == b or suspects[b] == a):
                state.ledger[a, b] = 0.0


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
