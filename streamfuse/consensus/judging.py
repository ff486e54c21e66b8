"""Finds the source that is clearly worse with the others than they are with each other."""

from typing import NamedTuple

import numpy as np

from streamfuse.consensus.alarms import ASTRAY, BLIND, DISPUTED, FLAT, MISLABELLED, NONE, STALE
from streamfuse.consensus.alarms import Alarm as Alarm
from streamfuse.consensus.ledger import (
    ABSENT,
    ALARM,
    ENOUGH,
    ERRATIC,
    EVIDENCE,
    FROZEN,
    GRADED,
    MOSTLY,
    SCORE,
    SETTLED,
    TIED,
    TRUST,
    UNBACKED,
    UNSEEN,
    USUAL_RUN,
    Panel,
    State,
    shares_ground,
)
from streamfuse.consensus.probes import (
    AFTER,
    BACKED,
    BEFORE,
    DOUBTS,
    ECHOED,
    LASTED,
    PLACED,
    SOUGHT,
    SPENT,
    VANISHED,
)
from streamfuse.core.arrays import F64
from streamfuse.jit.kernel import step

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
# It takes more, the more the others flicker and the further the source's overlap is above this
# share of theirs.
SUSPECT, CAUTION = 0.7, 20.0
# A source that repeats its last result between detections stays well below so many frames. Past
# that it is stale, unless its overlap is still this share of the others'.
FROZEN_RUN, FROZEN_BUT_SOUND = 64.0, 0.95
# A source's boxes do not last if the share that vanishes at once is so far above twice its peers',
# and at least so much mass. Beyond the second limit, the frame counts twice.
VANISHING, GLARING, LEAST_VANISHED = 0.1, 0.25, 2.0
# After so many more such frames than others it is astray, unless its overlap is still this share
# of the others', or it is about as well backed as they are.
ERRATIC_RUN, ERRATIC_BUT_SOUND = 3.0, 0.9
# Scores are flat after so many tied boxes, an unbacked one counting as several. Some must be
# unbacked: a sound detector gives its top score to each of a few clear objects.
FLAT_RUN, UNBACKED_WORTH, LEAST_UNBACKED = 120.0, 4.0, 4.0
# The run must also be so many times as long as the source's usual one.
UNUSUAL = 40.0
# A source whose scores never varied may be made so. It keeps its weight at this share of the
# others' agreement, or at the second if its score is not the 1 that stands in for a lost one.
FLAT_BUT_SOUND, FLAT_BY_CHOICE = (0.9, 1.0), (0.5, 0.65)
# Near-copies echo this share of each other's least sure boxes, over at least so many.
COPYING, LEAST_DOUBTS = 0.7, 20.0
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
    support: float  # the share of the source's own mass that is backed, or of each peer's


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
    counts = _is_peer(panel, state, source, peer) and shares_ground(state, source, peer)
    return float(state.standing[peer, TRUST]) if counts else 0.0


@step
def _is_peer(panel: Panel, state: State, source: int, other: int) -> bool:
    known = state.ledger[source, other, EVIDENCE] >= ENOUGH
    return bool(known and heard(panel, state, other) and not panel.family[source, other])


@step
def note_vanishing(panel: Panel, state: State, vanishing: F64) -> None:
    """Boxes from other frames fit a nearly still crowd often enough, but they make no tracks.

    That proves nothing where most of the peers' boxes do not last either, as in stills.
    """
    for source in range(len(vanishing)):
        sought, vanished = vanishing[source, SOUGHT], vanishing[source, VANISHED]
        peers = usual = lasting = 0.0
        for peer in range(len(vanishing) if sought else 0):
            theirs = vanishing[peer]
            if theirs[SOUGHT] and panel.prior[peer] and not panel.family[source, peer]:
                trust = state.standing[peer, TRUST]
                peers += trust
                usual += trust * 2 * theirs[VANISHED] / theirs[SOUGHT]
                lasting += trust * theirs[LASTED] / theirs[SOUGHT]
        if peers:
            excess, own = vanished / sought - usual / peers, state.standing[source]
            if excess > VANISHING and vanished >= LEAST_VANISHED and 2 * lasting > peers:
                own[ERRATIC] = min(own[ERRATIC] + 1 + (excess > GLARING), ERRATIC_RUN + 1)
            else:
                own[ERRATIC] = max(own[ERRATIC] - 1, 0.0)


@step
def judge(panel: Panel, state: State, source: int) -> int:
    """A source's alarm from now on."""
    alarm = int(state.standing[source, ALARM])
    unseen = state.standing[source, UNSEEN]
    if alarm == BLIND and unseen:
        return BLIND
    found = _compare(panel, state, source, NONE if alarm == BLIND else alarm)
    return BLIND if found <= DISPUTED and unseen >= panel.blindness else found


@step
def _compare(panel: Panel, state: State, source: int, alarm: int) -> int:
    """The alarm that follows this one, by how the source and its peers agree."""
    out = alarm > DISPUTED
    own, rest = _agreement(panel, state, source, False), _agreement(panel, state, source, True)
    found = NONE
    if _flat(panel, state, source, own, rest):
        found = FLAT
    elif not own.weight:
        # With no peers it stays out. If it has only left their ground, nothing speaks against it.
        found = alarm if out and alarm != FLAT else NONE
        for peer in range(len(state.standing)):
            found = NONE if _is_peer(panel, state, source, peer) else found
    elif rest.overlap >= AGREEING:
        found = _outlier(panel, own, rest, state.standing[source], out)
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
    offered = supported = 0.0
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
            offered += weight * sums[b, a, SPENT]
            supported += weight * sums[b, a, BACKED]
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
    before, after, support = before / jurors, after / jurors, supported / (offered or 1.0)
    spent, placed, backed = spent / pairs, placed / pairs, backed / pairs
    return Agreement(total, spent, placed, backed, before, after, mean, support)


@step
def _outlier(panel: Panel, own: Agreement, rest: Agreement, standing: F64, out: bool) -> int:
    """The alarm of a source whose peers agree."""
    limit = REGAIN if out else LOSE
    placed = own.placed * rest.spent > OVERLAP[LOSE] * rest.placed * own.spent
    if placed and own.backed * rest.placed < LABELS[limit] * rest.backed * own.placed:
        return MISLABELLED
    if own.overlap < panel.overlap[limit] * rest.overlap:
        return ASTRAY
    erratic = standing[ERRATIC] >= ERRATIC_RUN
    # The less the others overlap, the more of a difference in support is chance.
    unsupported = own.support < ERRATIC_BUT_SOUND * rest.overlap * rest.support
    if erratic and (out or (unsupported and own.overlap < ERRATIC_BUT_SOUND * rest.overlap)):
        return ASTRAY
    frozen = standing[FROZEN] >= FROZEN_RUN
    stuck = frozen and (out or own.overlap < FROZEN_BUT_SOUND * rest.overlap)
    return STALE if stuck or _lags(own, rest, out) else NONE


@step
def _lags(own: Agreement, rest: Agreement, out: bool) -> bool:
    """Whether a source's boxes show too little of the motion that its peers' show."""
    seen, usual = own.before + own.after, rest.before + rest.after
    motion = (rest.before - rest.after) / usual if usual else 0.0
    ahead = own.before - own.after - MOTION * motion * seen
    # Boxes that flicker look like motion by chance, which says little of a source that agrees well.
    doubt = (1 - rest.overlap) * max(own.overlap / rest.overlap - SUSPECT, 0.0)
    moving = (motion - LEAST_MOTION) * usual > NOISE * (1 + CAUTION * doubt) * np.sqrt(usual)
    if moving and min(usual, 2 * seen) >= LEAST_MOVED and abs(ahead) > NOISE * np.sqrt(seen):
        return ahead < 0
    # Where little moves, stale boxes are half right, so it takes more overlap to come back.
    behind = ahead < 0 and motion > 0 and usual >= LEAST_MOVED
    return out and (behind or own.overlap < STILL_OVERLAP * rest.overlap)


@step
def _alone(panel: Panel, state: State, source: int) -> bool:
    """Whether a source has trusted peers, and agrees with none of them."""
    best = -1.0
    for peer in range(len(state.standing)):
        sound = state.standing[peer, ALARM] <= DISPUTED and not state.standing[peer, UNSEEN]
        if sound and credibility(panel, state, source, peer) and shares_ground(state, peer, source):
            best = max(best, overlap(state.ledger, source, peer) / panel.allowance[source, peer])
    return 0 <= best < OVERLAP[LOSE] * TYPICAL


@step
def _flat(panel: Panel, state: State, source: int, own: Agreement, rest: Agreement) -> bool:
    standing = state.standing[source]
    run = standing[TIED] + UNBACKED_WORTH * standing[UNBACKED]
    if panel.ungraded[source] or standing[UNBACKED] < LEAST_UNBACKED or run < FLAT_RUN:
        return False
    sighted = graded = False
    for peer, theirs in enumerate(state.standing):
        if peer != source and heard(panel, state, peer) and theirs[ALARM] != BLIND:
            sighted, graded = True, graded or theirs[GRADED] > 0
    # Where all the others are blind, flat scores are better than none.
    if not sighted:
        return False
    out = standing[ALARM] == FLAT
    if standing[GRADED]:
        return bool(out or standing[TIED] > UNUSUAL * standing[USUAL_RUN])
    if not (graded and rest.weight):
        # A flood of unbacked boxes at the top score does too much harm to wait for the evidence.
        flood = UNBACKED_WORTH * standing[UNBACKED] >= FLAT_RUN and standing[SCORE] >= 1
        return bool(graded and flood and own.support < 1 - MOSTLY)
    limit = REGAIN if out else LOSE
    if standing[SCORE] < 1:
        return own.support < FLAT_BY_CHOICE[limit] * rest.support
    return own.backed * rest.spent < FLAT_BUT_SOUND[limit] * rest.backed * own.spent
