"""Finds the source that is clearly worse with the others than they are with each other."""

from enum import IntEnum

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
)
from streamfuse.consensus.probes import AFTER, BACKED, BEFORE, DOUBTS, ECHOED, PLACED, SPENT
from streamfuse.core.arrays import F64, I64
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

# What peers say is a tally's first kinds, then their overlap, and how much their word counts:
# in all, and on motion, of which only jurors can tell.
OWN, REST = range(2)
SHARED, SQUARED, JURORS_SAY, SAY = range(AFTER + 1, AFTER + 5)

# A source's measure over that of the others among themselves: it loses its weight below the first,
# and has it back above the second.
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
COPIES_WORD = 1e-3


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
def word_of(panel: Panel, sums: F64, sources: F64, a: int, peer: int) -> float:
    """How much it counts what a peer says of source `a`."""
    heard = panel.prior[peer] > 0 and sources[peer, ABSENT] <= panel.patience
    if not heard or panel.family[a, peer] or sums[a, peer, EVIDENCE] < ENOUGH:
        return 0.0
    return float(sources[peer, TRUST])


@step
def _hear(
    panel: Panel, sums: F64, sources: F64, kin: F64, seats: I64, source: int, heard: F64
) -> None:
    """The mean sums between a source and its peers (OWN), and among those (REST)."""
    for side in range(2):
        for kind in range(SAY + 1):
            heard[side, kind] = 0.0
    for a in range(len(sources)):
        word = word_of(panel, sums, sources, source, a) * (1 - kin[source, a])
        for b in range(len(sources) if word else 0):
            side, say = OWN, word
            if b != source:
                side = REST
                say *= word_of(panel, sums, sources, a, b) * max(1 - kin[a, b], COPIES_WORD)
                say *= (1 - kin[source, b]) * (word_of(panel, sums, sources, source, b) > 0)
            if say:
                for kind in range(AFTER + 1):
                    heard[side, kind] += say * (
                        sums[a, b, kind] + sums[b, a, kind] * (kind < BEFORE)
                    )
                shared = min(overlap(sums, a, b) / panel.allowance[a, b], 1.0)
                heard[side, SHARED] += say * shared
                heard[side, SQUARED] += say * shared * shared
                heard[side, JURORS_SAY] += say * (seats[a] == SETTLED)
                heard[side, SAY] += say
    for side in range(2):
        for kind in range(JURORS_SAY):
            say = heard[side, JURORS_SAY if BEFORE <= kind <= AFTER else SAY]
            heard[side, kind] /= say if say else 1.0
    # The standard is set by the pairs that agree, so that a second broken source cannot lower it.
    if heard[REST, SHARED]:
        heard[REST, SHARED] = heard[REST, SQUARED] / heard[REST, SHARED]


@step
def judge(
    panel: Panel, sums: F64, sources: F64, kin: F64, seats: I64, source: int, heard: F64
) -> int:
    """A source's alarm from now on. `heard` is scratch space, of shape (2, SAY + 1)."""
    alarm = int(sources[source, ALARM])
    out = alarm > DISPUTED
    _hear(panel, sums, sources, kin, seats, source, heard)
    own, rest = heard[OWN], heard[REST]
    if not own[SAY]:
        return alarm if out else NONE
    found = NONE
    if rest[SHARED] >= AGREEING:
        found = _outlier(own, rest, panel.overlap[int(out)], int(out))
        if found == NONE and sources[source, FROZEN] >= FROZEN_RUN:
            found = STALE * (out or own[SHARED] < FROZEN_BUT_SOUND * rest[SHARED])
    elif own[SHARED] < OVERLAP[int(out)] * TYPICAL:
        # A source that is out already casts no doubt on the others.
        found = alarm if out else DISPUTED * _alone(panel, sums, sources, source)
    if _flat(panel, sources, source, own, rest):
        found = FLAT
    elif alarm == FLAT:
        return found
    # The first cause stands until the source is back.
    return alarm if out and found > DISPUTED else found


@step
def _outlier(own: F64, rest: F64, least: float, out: int) -> int:
    placed = own[PLACED] * rest[SPENT] > OVERLAP[0] * rest[PLACED] * own[SPENT]
    if placed and own[BACKED] * rest[PLACED] < LABELS[out] * rest[BACKED] * own[PLACED]:
        return MISLABELLED
    if own[SHARED] < least * rest[SHARED]:
        return ASTRAY
    seen, usual = own[BEFORE] + own[AFTER], rest[BEFORE] + rest[AFTER]
    motion = (rest[BEFORE] - rest[AFTER]) / usual if usual else 0.0
    ahead, doubt = own[BEFORE] - own[AFTER] - MOTION * motion * seen, NOISE * np.sqrt(seen)
    moving = (motion - LEAST_MOTION) * usual > NOISE * np.sqrt(usual)
    if moving and usual >= LEAST_MOVED and abs(ahead) > doubt:
        return STALE if ahead < 0 else NONE
    # Where little moves, stale boxes are half right, so it takes more overlap to come back.
    lagging = ahead < 0 and motion > 0 and usual >= LEAST_MOVED
    return STALE * (out > 0 and (lagging or own[SHARED] < STILL_OVERLAP * rest[SHARED]))


@step
def _alone(panel: Panel, sums: F64, sources: F64, source: int) -> bool:
    """Whether a source has trusted peers, and agrees with none of them."""
    best = -1.0
    for other in range(len(sources)):
        if word_of(panel, sums, sources, source, other) and sources[other, ALARM] <= DISPUTED:
            best = max(best, overlap(sums, source, other) / panel.allowance[source, other])
    return 0 <= best < OVERLAP[0] * TYPICAL


@step
def _flat(panel: Panel, sources: F64, source: int, own: F64, rest: F64) -> bool:
    tied, unbacked = sources[source, TIED], sources[source, UNBACKED]
    if unbacked < LEAST_UNBACKED or tied + UNBACKED_WORTH * unbacked < FLAT_RUN:
        return False
    if panel.ungraded[source]:
        return False
    if sources[source, GRADED] or sources[source, ALARM] == FLAT:
        return True
    return bool(own[BACKED] * rest[SPENT] < FLAT_BUT_SOUND * rest[BACKED] * own[SPENT])
