"""`consensus`: from each stream's tallies to its alarms, and on to its weights."""

import numpy as np

from streamfuse.arrays import F64, I64, Bools
from streamfuse.consensus.judging import DISPUTED, SAY, copies, judge
from streamfuse.consensus.ledger import ALARM, TRUST, Panel, enter, follow_scores
from streamfuse.consensus.probes import Reports
from streamfuse.fusion.clusters import NEGLIGIBLE
from streamfuse.kernel import kernel, step

# The most that trust, or kinship, moves in one sampled frame.
STEP = 0.34
# Fusion leaves out a source of this weight, except in a frame or label that has no better one.
FLOOR = round(NEGLIGIBLE / 10, 12)


@kernel
def weigh_by_trust(
    tallies: F64,
    spans: I64,
    reports: Reports,
    slots: I64,
    panel: Panel,
    ledgers: F64,
    standings: F64,
    kinships: F64,
    current: F64,
) -> F64:
    """Each frame's weights, from the frames before it. The last four arrays are by stream."""
    frames, count = reports.present.shape
    weights, alarms = np.empty((frames, count)), np.empty(count)
    heard, everyone, sampled = np.empty((2, SAY + 1)), np.empty(count, np.bool_), 0
    for source in range(count):
        everyone[source] = True
    for frame in range(frames):
        slot, present = slots[frame], reports.present[frame]
        sums, sources, kin = ledgers[slot], standings[slot], kinships[slot]
        share_out(panel, sources, kin, present, weights[frame])
        follow_scores(reports, frame, sources)
        if not spans[frame]:
            continue
        enter(tallies[sampled], spans[frame], present, panel, sums, sources)
        sampled += 1
        for a in range(count):
            for b in range(count):
                kin[a, b] = _towards(kin[a, b], 1.0 * (panel.family[a, b] or copies(sums, a, b)))
        # All are judged before any trust moves, so that their order does not matter.
        for a in range(count):
            alarms[a] = judge(panel, sums, sources, kin, a, heard)
        for a in range(count):
            sources[a, ALARM] = alarms[a]
            sources[a, TRUST] = _towards(sources[a, TRUST], FLOOR if alarms[a] > DISPUTED else 1.0)
        share_out(panel, sources, kin, everyone, current[slot])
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
