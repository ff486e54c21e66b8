"""Each source's box convention: how far its edges lie from the others'.

An offset is by number of a box, in the shape's `units`. It goes by label: a LiDAR's boxes may fit
cars and be too wide for people. Agreement tells only the differences between sources, so `centre`
says which convention is right.
"""

import numpy as np

from streamfuse.core.arrays import F32, F64, Bools
from streamfuse.jit.kernel import step
from streamfuse.learning.partners import NOBODY, Paired, partner
from streamfuse.learning.vocabulary import MATCHES, OFFSET, first_column
from streamfuse.model.format import MOST_BIAS, MOST_GROWTH
from streamfuse.shapes.shape import Shape

# A running mean starts as if from so many boxes, and follows so many in the end.
PRIOR_BOXES, LATEST_BOXES, LATEST_SPREADS = 5.0, 1000.0, 100.0
# A spread is a source's mean distance from its partners. A box counts as no further off than so
# many spreads, since it may be of another object.
FIRST_SPREAD, MOST_SPREADS = 0.2, 0.7
GAIN = 1.5  # makes up for that clipping
# An offset of less than about this is mostly noise, and is hardly applied.
NOISE = 0.02
# In a crowd any box has a partner, but by chance not even one edge has a spread below these.
CHANCE = 0.1, 0.16
# Where a model has measured a source against the truth, that holds up to about this offset. A
# smaller difference between sources is as likely to be the others' fault.
TOLERANCE = 0.1
# Two conventions are one, and are averaged, unless they differ by about ALIKE beyond so many
# spreads. Padding is the common artefact, so the looser of the two gets less allowance.
ALIKE, LOOSER_SPREADS, TIGHTER_SPREADS = 0.07, 1.0, 2.0
ONE_CONVENTION = 0.2
# A source's padding counts against it by this much, which only settles near ties.
TIE = 0.05


@step
def read_offsets(label: F32, offsets: F64) -> None:
    for source in range(len(offsets)):
        first = first_column(source, offsets.shape[1]) + OFFSET
        for number in range(offsets.shape[1]):
            offsets[source, number] = label[first + number]


@step
def believe_offsets(label: F32, meeting: F64, offsets: F64) -> None:
    """As `read_offsets`, but each only as far as it is more than noise or chance.

    `meeting` is, by source, how far its partners are boxes of the same objects.
    """
    read_offsets(label, offsets)
    for source in range(len(offsets)):
        squared = 0.0
        for number in range(offsets.shape[1]):
            squared += offsets[source, number] ** 2
        share = _consistency(label, source, offsets.shape[1]) * squared / (squared + NOISE**2)
        for number in range(offsets.shape[1]):
            offsets[source, number] *= share * meeting[source]


@step
def _consistency(label: F32, source: int, numbers: int) -> float:
    """1 if a source's partners are of the same objects, and nearly 0 if they lie near by chance."""
    first, calmest = first_column(source, numbers) + OFFSET + numbers, np.inf
    for number in range(numbers):
        calmest = min(calmest, np.float64(label[first + number]))
    return min(max((CHANCE[1] - calmest) / (CHANCE[1] - CHANCE[0]), 1e-3), 1.0)


@step
def tolerate(offsets: F64, measured: Bools) -> None:
    for source in range(len(offsets)):
        squared = 0.0
        for number in range(offsets.shape[1]):
            squared += offsets[source, number] ** 2
        for number in range(offsets.shape[1] * measured[source]):
            offsets[source, number] *= squared**2 / (squared**2 + TOLERANCE**4)


@step
def correct(box: Shape, offsets: F64, source: int, out: F64, row: int) -> None:
    units = box.units()
    for number in range(len(box)):
        out[row, number] = box[number] - offsets[source, number] * units[number]


@step
def compare(paired: Paired, fitted: F64, sent: Shape, row: int, label: F32, errors: F64) -> bool:
    """Learn from how a box, which was `sent` so, differs from its partners.

    `fitted` has the boxes with their whole offsets taken out. Returns whether it has a partner, and
    then its mean difference from them is in `errors`.
    """
    box, units, settled = sent.at(fitted, row), sent.units(), 0.0
    for other in range(len(paired.say)):
        if partner(paired, row, other) != NOBODY:
            settled += np.float64(label[first_column(other, len(box)) + MATCHES]) + PRIOR_BOXES
            # A source with more of a say does not give way at all.
            settled += LATEST_BOXES * (paired.say[other] > paired.say[paired.source[row]])
    if not settled:
        return False
    own = label[first_column(paired.source[row], len(box)) :]
    matches = own[MATCHES] = min(np.float64(own[MATCHES]) + 1, LATEST_BOXES)
    # The less settled side gives way, so a source that starts late moves nobody else.
    rate = GAIN * settled / (settled + matches + PRIOR_BOXES) / (matches + PRIOR_BOXES)
    # The first errors are mostly the offset that is yet to be learned, so they are soon forgotten.
    spread_rate = max(2 / (matches + 3), 1 / LATEST_SPREADS)
    for number in range(len(box)):
        apart = total = 0.0
        for other in range(len(paired.say)):
            found, weight = partner(paired, row, other), paired.steadiness[other, number]
            if found != NOBODY:
                theirs = box.at(fitted, found).written_like(box)
                weight *= _consistency(label, other, len(box))
                # By the larger box, so that both sides of a pair find the same difference.
                unit = max(units[number], theirs.units()[number])
                apart, total = (
                    apart + weight * (box[number] - theirs[number]) / unit,
                    total + weight,
                )
        error = errors[number] = clipped(apart / total, 1.0)
        at = OFFSET + number
        spread = np.float64(own[at + len(box)]) if matches > 1 else FIRST_SPREAD
        own[at] = np.float64(own[at]) + rate * clipped(error, MOST_SPREADS * spread)
        own[at + len(box)] = spread + (abs(error) - spread) * spread_rate
    return True


@step
def clipped(value: float, most: float) -> float:
    return min(max(value, -most), most)


@step
def centre(paired: Paired, label: F32, anchors: F64, offsets: F64, rights: F64) -> None:
    """Shift a label's offsets alike, so that those of the right convention are 0 on average.

    `anchors` ranks the sources by their claim to be right. The last two are scratch space.
    """
    numbers, steadiness, top = offsets.shape[1], paired.steadiness, 0.0
    read_offsets(label, offsets)
    for source in range(len(rights)):
        rights[source] = anchors[source] * (label[first_column(source, numbers) + MATCHES] > 0)
        top = max(top, rights[source])
    for source in range(len(rights)):
        rights[source] = rights[source] == top
    usual = _most_usual(paired.shape, offsets, rights)
    for source in range(len(rights)):
        rights[source] *= _likeness(paired.shape, label, offsets, source, usual)
        rights[source] *= _consistency(label, source, numbers)
    for number, growth in enumerate(paired.shape.growth()):
        summed, total, most = 0.0, 0.0, MOST_BIAS if growth else MOST_GROWTH
        for source in range(len(rights)):
            # Related sources share their bias, so a convention counts once however many have it.
            alike = 0.0
            for other in range(len(rights)):
                near = np.exp(-_squared_distance(offsets, source, other) / ONE_CONVENTION**2)
                alike += near * rights[other] * steadiness[other, number] * _share(paired, other)
            weight = rights[source] ** 2 * steadiness[source, number] / (alike + 1e-12)
            weight *= _share(paired, source)
            summed, total = summed + weight * offsets[source, number], total + weight
        for source in range(len(rights)):
            first, offset = first_column(source, numbers), offsets[source, number] - summed / total
            if label[first + MATCHES]:
                label[first + OFFSET + number] = clipped(offset, most)


@step
def _share(paired: Paired, source: int) -> float:
    return 1.0 if paired.copies[source] == NOBODY else 0.5


@step
def _most_usual(shape: Shape, offsets: F64, counted: F64) -> int:
    """The source that is closest to the rest, or of two the tighter."""
    best, lowest = 0, np.inf
    for a in range(len(counted)):
        cost = TIE * _padding(shape, offsets, a)
        for b in range(len(counted)):
            cost += counted[b] * np.sqrt(_squared_distance(offsets, a, b))
        if counted[a] and cost < lowest:
            best, lowest = a, cost
    return best


@step
def _squared_distance(offsets: F64, a: int, b: int) -> float:
    squared = 0.0
    for number in range(offsets.shape[1]):
        squared += (offsets[a, number] - offsets[b, number]) ** 2
    return squared


@step
def _likeness(shape: Shape, label: F32, offsets: F64, source: int, usual: int) -> float:
    """1 for a source that has the `usual` one's convention, and 0 for one that clearly has not."""
    looser, numbers = (
        _padding(shape, offsets, source) > _padding(shape, offsets, usual),
        offsets.shape[1],
    )
    spreads, beyond = label[first_column(source, numbers) + OFFSET + numbers :], 0.0
    for number in range(numbers):
        allowed = (LOOSER_SPREADS if looser else TIGHTER_SPREADS) * np.float64(spreads[number])
        beyond += max(abs(offsets[source, number] - offsets[usual, number]) - allowed, 0.0) ** 2
    return float(np.exp(-((beyond / ALIKE**2) ** 2)))


@step
def _padding(shape: Shape, offsets: F64, source: int) -> float:
    padding = 0.0
    for number, usual in enumerate(shape.usual_offset()):
        padding += usual * offsets[source, number]
    return padding
