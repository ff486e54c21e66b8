"""Finds the source that is clearly worse with the others than they are with each other."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from streamfuse.consensus.ledger import (
    ABSENT,
    ALARM,
    ENOUGH,
    EVIDENCE,
    FROZEN,
    GRADED,
    SETTLED,
    TIED,
    TRUST,
    UNBACKED,
    Panel,
    State,
)
from streamfuse.consensus.probes import AFTER, BACKED, BEFORE, DOUBTS, ECHOED, PLACED, SPENT
from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step


class Alarm(IntEnum):
    """What is wrong with a source. Each but DISPUTED takes its weight."""

    NONE = 0
    DISPUTED = 1  # it agrees with no other source, and there is no third to say which is wrong
    ASTRAY = 2  # the others agree, and its boxes are elsewhere, or it has none
    STALE = 3  # its boxes do not move when the objects do
    MISLABELLED = 4  # its boxes are in the right places, under other labels
    FLAT = 5  # all its scores are the same


NONE, DISPUTED, ASTRAY, STALE, MISLABELLED, FLAT = map(int, Alarm)

# A source's measure over that of the others among themselves: it loses its weight below the first
# limit, and has it back above the second.
LOSE, REGAIN = range(2)
OVERLAP, LABELS = (0.3, 0.42), (0.45, 0.65)
# On a floor all boxes have one size, so in a crowd many more of them meet by chance.
FLOOR_OVERLAP = (0.5, 0.62)
STILL_OVERLAP = 0.7
# Two sources whose overlap is below this do not agree, so they can judge nobody.
AGREEING = 0.25
# The overlap that a source is held to, to come back while the others are too few to compare with.
TYPICAL = 0.8
# A few lucky boxes are no overlap: a source counts as having this share of the other's mass more.
LEAST_MASS = 0.05
# Motion is the share of their fit that a source's boxes lose at the places that objects have left.
# A source is stale below this share of the others' motion, beyond the noise in so few boxes.
MOTION, NOISE = 0.55, 0.75
# It is judged only where the others show so much motion, over so much mass.
LEAST_MOTION, LEAST_MOVED = 0.1, 6.0
# A source that repeats its last result between detections stays well below so many frames. Past
# that it is stale, unless its overlap is still this share of the others'.
FROZEN_RUN, FROZEN_BUT_SOUND = 64.0, 0.95
# Scores are flat after so many tied boxes, an unbacked one counting as several. Some must be
# unbacked: a sound detector gives its top score to each of a few clear objects.
FLAT_RUN, UNBACKED_WORTH, LEAST_UNBACKED = 240.0, 4.0, 4.0
# A source whose scores never varied may be made so. It keeps its weight at this share of the
# others' agreement.
FLAT_BUT_SOUND = 0.9
# Near-copies echo this share of each other's least sure boxes, over at least so many.
COPYING, LEAST_DOUBTS = 0.7, 12.0
# Near-copies are peers for each other only where there are no better ones.
COPIES_WEIGHT = 1e-3


class Agreement(NamedTuple):
    """Means of the ledger's kinds, and of `overlap`, over pairs that count by `credibility`."""

    weight: float  # of all those pairs
    spent: float
    placed: float
    backed: float
    before: float
    after: float
    overlap: float


@step
def overlap(sums: F64, a: int, b: int) -> float:
    """The share of one source's mass that the other backs, whichever way round is greater.

    So neither is blamed because the other sees more.
    """
    spent, back = sums[a, b, SPENT], sums[b, a, SPENT]
    if not spent + back:
        return 0.0
    one = sums[a, b, BACKED] / (spent + LEAST_MASS * back)
    return float(max(one, sums[b, a, BACKED] / (back + LEAST_MASS * spent)))


@step
def copies(sums: F64, a: int, b: int) -> bool:
    """Unrelated sources share the clear objects. Only a copy shares the doubtful boxes too."""
    there, back = sums[a, b, DOUBTS], sums[b, a, DOUBTS]
    echoing = sums[a, b, ECHOED] >= COPYING * there and sums[b, a, ECHOED] >= COPYING * back
    return bool(a != b and min(there, back) >= LEAST_DOUBTS and echoing)


@step
def heard(panel: Panel, state: State, source: int) -> bool:
    """Whether a source is fused, and has reported lately."""
    return bool(panel.prior[source] > 0 and state.standing[source, ABSENT] <= panel.patience)


@step
def credibility(panel: Panel, state: State, source: int, peer: int) -> float:
    """How much it counts what a peer says of a source."""
    known = state.ledger[source, peer, EVIDENCE] >= ENOUGH
    counts = known and heard(panel, state, peer) and not panel.family[source, peer]
    return float(state.standing[peer, TRUST]) if counts else 0.0


@step
def judge(panel: Panel, state: State, source: int) -> int:
    """A source's alarm from now on."""
    alarm = int(state.standing[source, ALARM])
    out = alarm > DISPUTED
    own, rest = _agreement(panel, state, source, False), _agreement(panel, state, source, True)
    if not own.weight:
        return alarm if out else NONE
    found = NONE
    if _flat(panel, state, source, own, rest):
        found = FLAT
    elif rest.overlap >= AGREEING:
        found = _outlier(panel, own, rest, state.standing[source, FROZEN], out)
    elif own.overlap < OVERLAP[REGAIN if out else LOSE] * TYPICAL:
        # A source that is out already casts no doubt on the others.
        found = alarm if out else DISPUTED if _alone(panel, state, source) else NONE
    # The first cause stands until the source is back, but for flat scores, which end at once.
    return alarm if out and alarm != FLAT and found > DISPUTED else found


@step
def _agreement(panel: Panel, state: State, source: int, among_peers: bool) -> Agreement:
    """That of a source's peers with it, or among themselves."""
    sums, similarity = state.ledger, state.similarities
    total = jurors = spent = placed = backed = before = after = shared = squared = 0.0
    for a in range(len(sums)):
        peer = credibility(panel, state, source, a) * (1 - similarity[source, a])
        for b in range(len(sums) if peer else 0):
            if among_peers and credibility(panel, state, source, b):
                pair = credibility(panel, state, a, b) * max(1 - similarity[a, b], COPIES_WEIGHT)
                weight = peer * pair * (1 - similarity[source, b])
            elif not among_peers and b == source:
                weight = peer
            else:
                continue
            total += weight
            spent += weight * (sums[a, b, SPENT] + sums[b, a, SPENT])
            placed += weight * (sums[a, b, PLACED] + sums[b, a, PLACED])
            backed += weight * (sums[a, b, BACKED] + sums[b, a, BACKED])
            # Only jurors can tell of motion.
            jurors += weight * (state.seats[a] == SETTLED)
            before += weight * sums[a, b, BEFORE]
            after += weight * sums[a, b, AFTER]
            share = min(overlap(sums, a, b) / panel.allowance[a, b], 1.0)
            shared += weight * share
            squared += weight * share * share
    pairs, jurors = total or 1.0, jurors or 1.0
    mean = shared / pairs
    # The standard is set by the pairs that agree, so that a second broken source cannot lower it.
    if among_peers and mean:
        mean = squared / pairs / mean
    return Agreement(
        total, spent / pairs, placed / pairs, backed / pairs, before / jurors, after / jurors, mean
    )


@step
def _outlier(panel: Panel, own: Agreement, rest: Agreement, frozen: float, out: bool) -> int:
    """The alarm of a source whose peers agree."""
    limit = REGAIN if out else LOSE
    placed = own.placed * rest.spent > OVERLAP[LOSE] * rest.placed * own.spent
    if placed and own.backed * rest.placed < LABELS[limit] * rest.backed * own.placed:
        return MISLABELLED
    if own.overlap < panel.overlap[limit] * rest.overlap:
        return ASTRAY
    stuck = frozen >= FROZEN_RUN and (out or own.overlap < FROZEN_BUT_SOUND * rest.overlap)
    return STALE if stuck or _lags(own, rest, out) else NONE


@step
def _lags(own: Agreement, rest: Agreement, out: bool) -> bool:
    """Whether a source's boxes show too little of the motion that its peers' show."""
    seen, usual = own.before + own.after, rest.before + rest.after
    motion = (rest.before - rest.after) / usual if usual else 0.0
    ahead = own.before - own.after - MOTION * motion * seen
    moving = (motion - LEAST_MOTION) * usual > NOISE * np.sqrt(usual)
    if moving and usual >= LEAST_MOVED and abs(ahead) > NOISE * np.sqrt(seen):
        return ahead < 0
    # Where little moves, stale boxes are half right, so it takes more overlap to come back.
    behind = ahead < 0 and motion > 0 and usual >= LEAST_MOVED
    return out and (behind or own.overlap < STILL_OVERLAP * rest.overlap)


@step
def _alone(panel: Panel, state: State, source: int) -> bool:
    """Whether a source has trusted peers, and agrees with none of them."""
    best = -1.0
    for peer in range(len(state.standing)):
        if credibility(panel, state, source, peer) and state.standing[peer, ALARM] <= DISPUTED:
            best = max(best, overlap(state.ledger, source, peer) / panel.allowance[source, peer])
    return 0 <= best < OVERLAP[LOSE] * TYPICAL


@step
def _flat(panel: Panel, state: State, source: int, own: Agreement, rest: Agreement) -> bool:
    standing = state.standing[source]
    run = standing[TIED] + UNBACKED_WORTH * standing[UNBACKED]
    if panel.ungraded[source] or standing[UNBACKED] < LEAST_UNBACKED or run < FLAT_RUN:
        return False
    if standing[GRADED] or standing[ALARM] == FLAT:
        return True
    return own.backed * rest.spent < FLAT_BUT_SOUND * rest.backed * own.spent
