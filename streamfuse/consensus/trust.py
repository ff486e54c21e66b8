"""`consensus`: from each stream's tallies to its alarms, and on to its weights."""

from typing import NamedTuple

import numpy as np

from streamfuse.consensus.judging import DISPUTED, SAY, copies, judge
from streamfuse.consensus.jury import (
    FEW_SOURCES,
    dismiss,
    forget_pairs,
    forget_probes,
    pool,
    settle,
    stands_apart,
    summon,
    suspect,
    trace_copies,
)
from streamfuse.consensus.ledger import ALARM, TRUST, Panel, enter, follow_scores
from streamfuse.consensus.probes import Reports
from streamfuse.core.arrays import F32, F64, I64, Bools
from streamfuse.fusion.clusters import NEGLIGIBLE
from streamfuse.jit.kernel import kernel, step

# The most that trust, or kinship, moves in one sampled frame.
STEP = 0.34
# Fusion leaves out a source of this weight, except in a frame or label that has no better one.
FLOOR = round(NEGLIGIBLE / 10, 12)


class Consensus(NamedTuple):
    """The arrays of the streams' state, by slot."""

    ledger: F64
    standing: F64
    kin: F64
    seats: I64
    suspects: I64
    probes: F32
    weights: F64


@kernel
def weigh_by_trust(
    tallies: F64, spans: I64, reports: Reports, slots: I64, panel: Panel, state: Consensus
) -> F64:
    """Each frame's weights, from the frames before it."""
    frames, count = reports.present.shape
    weights, alarms, origins = np.empty((frames, count)), np.empty(count), np.empty(count, np.int64)
    heard, everyone, sampled = np.empty((2, SAY + 1)), np.empty(count, np.bool_), 0
    sat, apart, many = np.empty(count, np.bool_), np.empty(count, np.bool_), count > FEW_SOURCES
    for source in range(count):
        everyone[source] = True
    for frame in range(frames):
        slot, present = slots[frame], reports.present[frame]
        sums, sources, kin = state.ledger[slot], state.standing[slot], state.kin[slot]
        share_out(panel, sources, kin, present, weights[frame])
        follow_scores(reports, frame, sources)
        if not spans[frame]:
            continue
        tally, seats, suspects = tallies[sampled], state.seats[slot], state.suspects[slot]
        sampled += 1
        if many:
            pool(tally)
        enter(tally, spans[frame], present, panel, sums, sources, seats)
        if many:
            settle(spans[frame], present, seats)
            summon(panel, tally, sums, sources, kin, seats)
            suspect(tally, sums, suspects)
            forget_pairs(seats, suspects, sums)
            trace_copies(sums, origins)
        for a in range(count):
            sat[a] = seats[a] > 0
            for b in range(count):
                copied = origins[a] == origins[b] if many else copies(sums, a, b)
                kin[a, b] = _towards(kin[a, b], 1.0 * (panel.family[a, b] or copied))
        # Jurors go first, so that one who fails takes nobody with it. Within each turn all are
        # judged before any trust moves, so that their order does not matter.
        for turn in range(1 + many):
            for a in range(count):
                if sat[a] != turn:
                    alarms[a] = judge(panel, sums, sources, kin, seats, a, heard)
            for a in range(count):
                if sat[a] != turn:
                    wanted = FLOOR if alarms[a] > DISPUTED else 1.0
                    sources[a, ALARM] = alarms[a]
                    sources[a, TRUST] = _towards(sources[a, TRUST], wanted)
            if many and not turn:
                for a in range(count):
                    apart[a] = sat[a] and stands_apart(panel, sums, sources, seats, a)
                dismiss(panel, sources, kin, apart, seats)
                forget_pairs(seats, suspects, sums)
        share_out(panel, sources, kin, everyone, state.weights[slot])
    # Only now: all the batch's frames were tallied before the first was weighed.
    for frame in range(frames if many else 0):
        if spans[frame]:
            forget_probes(state.seats[slots[frame]], state.probes[slots[frame]])
    return weights


@step
def _towards(now: float, wanted: float) -> float:
    return min(max(wanted, now - STEP), now + STEP)


@step
def share_out(panel: Panel, sources: F64, kin: F64, present: Bools, weights: F64) -> None:
    """A family has one source's weight, shared among its trusted members that are present.

    A near-copy that the model does not know yields to one that it knows.
    """
    largest = 0.0
    for a in range(len(weights)):
        trust = sources[a, TRUST]
        family, yielded = trust, 0.0
        for b in range(len(weights)):
            if b != a and kin[a, b] and present[b] and panel.prior[b]:
                claim = kin[a, b] * sources[b, TRUST]
                if panel.family[a, b] or panel.modelled[a] == panel.modelled[b]:
                    family += claim
                elif panel.modelled[b]:
                    yielded = max(yielded, claim)
        weights[a] = (1 - yielded) / max(family, 1.0)
        if panel.prior[a] and present[a]:
            largest = max(largest, weights[a])
    for a in range(len(weights)):
        share = min(weights[a] / largest, 1.0) if largest else 1.0
        weights[a] = panel.prior[a] * max(sources[a, TRUST] * share, FLOOR)
