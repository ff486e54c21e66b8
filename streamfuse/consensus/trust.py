"""`consensus`: from each stream's tallies to its alarms, and on to its weights."""

from typing import Any

import numpy as np

from streamfuse.consensus.alarms import COPY, DISPUTED, NONE, STALE
from streamfuse.consensus.blindness import TRACKS, Matches, follow, watch
from streamfuse.consensus.judging import copies, judge, note_vanishing
from streamfuse.consensus.jury import (
    FEW_SOURCES,
    choose_pairs,
    dismiss,
    outranks_jury,
    pool,
    trace_copies,
)
from streamfuse.consensus.ledger import ALARM, TRUST, Panel, State, enter, follow_reports
from streamfuse.consensus.probes import reports_of, tally_probes
from streamfuse.core.arrays import F64, I32, I64, Bools
from streamfuse.core.timeline import SETTLED, SLOT
from streamfuse.fusion.clusters import NEGLIGIBLE
from streamfuse.fusion.groups import Groups
from streamfuse.jit.kernel import kernel, step

# The most that trust, or similarity, moves in one sampled frame.
STEP = 0.34
# Fusion leaves out a source of this weight, except in a frame or label that has no better one.
FLOOR = round(NEGLIGIBLE / 10, 12)


@kernel
def weigh_by_trust(
    given: Any, sent: Any, timeline: I64, settings: Any, parts: Any
) -> tuple[F64, I64, I32 | None]:
    """Each frame's weights, from the frames before it, and the frames that it stands for. Then the
    changes, as `Changes.note` takes them.

    `sent` is for `reports_of`. `parts` has the fields of all streams' `State`, their counts and
    probes, and their next weights.
    """
    groups, panel, slots = Groups(*given), Panel(*settings), timeline[SLOT]  # passed sooner plain
    reports = reports_of(sent, panel.prior, timeline[SETTLED])
    ledger, standing, similar, seats, suspects, tracks, counts, held, latest = parts
    tallies, spans, vanishing = tally_probes(groups, reports, slots, counts, held)
    frames, count = reports.present.shape
    weights, everyone, sampled = np.empty((frames, count)), np.ones(count, np.bool_), 0
    seated, scratch = np.empty(count, np.bool_), np.empty(count, np.int64)
    matches = Matches(np.empty(TRACKS, np.int64), np.empty(TRACKS))
    changes, changed = np.zeros((frames, count), np.int32), False
    for frame in range(frames):
        at, present, span = slots[frame], reports.present[frame], spans[frame]
        state = State(ledger[at], standing[at], similar[at], seats[at], suspects[at], tracks[at])
        share_out(panel, state, present, weights[frame])
        if not reports.settled[frame]:
            continue
        follow(groups, frame, panel, state, present, matches)
        if span:
            watch(groups, frame, panel, state, tallies[sampled], span, present, matches.rows)
        follow_reports(reports, frame, state.standing)
        # Among many sources, most keep no probes.
        if count <= FEW_SOURCES:
            note_vanishing(panel, state, vanishing[frame])
        if span:
            for source in range(count):
                changes[frame, source] = _cause(panel, state, source)
            _relate(panel, state, tallies[sampled], span, present, scratch)
            _move_trust(panel, state, seated, scratch)
            share_out(panel, state, everyone, latest[at])
            for source in range(count):
                changes[frame, source] = _change(
                    changes[frame, source], _cause(panel, state, source)
                )
                changed |= changes[frame, source] != NONE
            sampled += 1
    return weights, spans, changes if changed else None


@step
def _cause(panel: Panel, state: State, a: int) -> int:
    """Why a source has less weight than the settings give it: an alarm, COPY or NONE."""
    if not panel.prior[a]:
        return NONE
    if state.standing[a, ALARM] > DISPUTED:
        return int(state.standing[a, ALARM])
    for b in range(len(panel.prior)):
        found = state.similarities[a, b] > 0.5 and not panel.family[a, b]
        if found and panel.prior[b] and panel.modelled[a] <= panel.modelled[b]:
            return COPY
    return NONE


@step
def _change(before: int, after: int) -> int:
    """A change from one alarm to another is none, since the weight stays lost."""
    if before == after or not (before in (NONE, COPY) or after in (NONE, COPY)):
        return NONE
    return after if before == NONE or after not in (NONE, COPY) else -before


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
                alarm, before = judge(panel, state, source), state.standing[source, ALARM]
                # Jurors that all break at once still agree for a moment, against everyone else.
                doubtful = len(seated) > FEW_SOURCES and alarm == STALE and before <= DISPUTED
                scratch[source] = before if doubtful and outranks_jury(state, source) else alarm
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
