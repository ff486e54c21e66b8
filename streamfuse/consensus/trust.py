"""`consensus`: from each stream's tallies to its alarms, and on to its weights."""

import numpy as np

from streamfuse.consensus.judging import DISPUTED, copies, judge
from streamfuse.consensus.jury import FEW_SOURCES, choose_pairs, dismiss, pool, trace_copies
from streamfuse.consensus.ledger import ALARM, TRUST, Panel, State, enter, follow_reports
from streamfuse.consensus.probes import Reports
from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.fusion.clusters import NEGLIGIBLE
from streamfuse.jit.kernel import kernel, step

# The most that trust, or similarity, moves in one sampled frame.
STEP = 0.34
# Fusion leaves out a source of this weight, except in a frame or label that has no better one.
FLOOR = round(NEGLIGIBLE / 10, 12)


@kernel
def weigh_by_trust(
    tallies: F64, spans: I64, reports: Reports, slots: I64, panel: Panel, states: State, latest: F64
) -> F64:
    """Each frame's weights, from the frames before it. `latest` gets each stream's next ones."""
    frames, count = reports.present.shape
    weights, everyone, sampled = np.empty((frames, count)), np.ones(count, np.bool_), 0
    seated, scratch = np.empty(count, np.bool_), np.empty(count, np.int64)
    ledger, standing, similar, seats, suspects = states
    for frame in range(frames):
        slot, present = slots[frame], reports.present[frame]
        state = State(ledger[slot], standing[slot], similar[slot], seats[slot], suspects[slot])
        share_out(panel, state, present, weights[frame])
        follow_reports(reports, frame, state.standing)
        if spans[frame]:
            _relate(panel, state, tallies[sampled], spans[frame], present, scratch)
            _move_trust(panel, state, seated, scratch)
            share_out(panel, state, everyone, latest[slot])
            sampled += 1
    return weights


@step
def _relate(
    panel: Panel, state: State, tally: F64, span: int, present: Bools, origins: I64
) -> None:
    """Take a tally into all that is kept of pairs of sources. `origins` is scratch space."""
    many = len(tally) > FEW_SOURCES
    if many:
        pool(tally)
    enter(panel, state, tally, span, present)
    if many:
        choose_pairs(panel, state, tally, span, present)
        trace_copies(state.ledger, origins)
    for a in range(len(tally)):
        for b in range(len(tally)):
            copy = origins[a] == origins[b] if many else copies(state.ledger, a, b)
            wanted = 1.0 if panel.family[a, b] or copy else 0.0
            state.similarities[a, b] = _towards(state.similarities[a, b], wanted)


@step
def _move_trust(panel: Panel, state: State, seated: Bools, scratch: I64) -> None:
    """Judge the jurors first, so that one who fails takes nobody with it, and then the rest."""
    for source in range(len(seated)):
        seated[source] = state.seats[source] > 0
    for jurors in (True, False):
        # All are judged before any trust moves, so that their order does not matter.
        for source in range(len(seated)):
            if seated[source] == jurors:
                scratch[source] = judge(panel, state, source)
        for source, alarm in enumerate(scratch):
            if seated[source] == jurors:
                own, wanted = state.standing[source], FLOOR if alarm > DISPUTED else 1.0
                own[ALARM], own[TRUST] = alarm, _towards(own[TRUST], wanted)
        if jurors and len(seated) > FEW_SOURCES:
            dismiss(panel, state, scratch)


@step
def _towards(now: float, wanted: float) -> float:
    return min(max(wanted, now - STEP), now + STEP)


@step
def share_out(panel: Panel, state: State, present: Bools, weights: F64) -> None:
    """A family has one source's weight, shared among its trusted members that are present.

    A near-copy that the model does not know yields to one that it knows.
    """
    largest = 0.0
    for a in range(len(weights)):
        family, yielded = state.standing[a, TRUST], 0.0
        for b in range(len(weights)):
            if b != a and state.similarities[a, b] and present[b] and panel.prior[b]:
                claim = state.similarities[a, b] * state.standing[b, TRUST]
                if panel.family[a, b] or panel.modelled[a] == panel.modelled[b]:
                    family += claim
                elif panel.modelled[b]:
                    yielded = max(yielded, claim)
        weights[a] = (1 - yielded) / max(family, 1.0)
        if panel.prior[a] and present[a]:
            largest = max(largest, weights[a])
    for a in range(len(weights)):
        share = min(weights[a] / largest, 1.0) if largest else 1.0
        weights[a] = panel.prior[a] * max(state.standing[a, TRUST] * share, FLOOR)
