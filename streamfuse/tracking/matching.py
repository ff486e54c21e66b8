"""Matches a frame's boxes to the tracks: of all pairs that may be one object, the best first."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I64, Bools
from streamfuse.jit.kernel import kernel, step
from streamfuse.shapes.box import BOX, Box
from streamfuse.shapes.index import Index, full_tree, new_index, overlapping_pairs
from streamfuse.shapes.shape import Shape, put
from streamfuse.tracking.motion import ERROR, FORM, KEY, PLACE, STRENGTH, doubt

# A box is tried with so many tracks at most, of those that reach about this share of it.
CHOICES, NEAR = 4, 0.4
# A track reaches so many of its standard deviations beyond its box.
DEVIATIONS = 2.0
# A track that accepts another label does so for a box that lies as closely as this.
SAME_IOU = 0.7
# What a pair of another shape is worth with no overlap of its own, beside 1 more for a whole one.
APART = 0.15


class Gate(NamedTuple):
    """Which pairs may be one object. Their likeness is their IoU, less for unlike heights."""

    sure: float  # the score of a box that may lie further off,
    reach: float  # by at most this share of a side, if its track is `reaching`
    loose: float  # the least likeness of such a pair, with both widened by the reach
    tight: float  # and of any other


class Matches(NamedTuple):
    """One frame's tracks and boxes. The caller fills in the fields down to `source`."""

    predicted: F64  # by track, as are the next four: its box
    claim: F64  # it goes before other tracks by this factor
    reaching: Bools  # it may take a sure box that lies further off
    any_label: Bools  # it may take a sure box of another label
    favourite: I64  # a source whose boxes it prefers
    boxes: F64  # by box, as are the rest
    key: I64  # of its label
    score: F64
    quality: F64
    source: I64  # its number, or for a fused box a bit for each member's
    row: I64  # for the caller's own use,
    label: I64  # likewise
    track: I64  # or -1
    overlap: F64  # with that track
    box: I64  # by track: the inverse of `track`
    cover: F64  # by track: its most overlap with a box of its label
    search: Index  # The rest is scratch space.
    reaches: F64
    margin: F64
    choices: I64
    suits: F64
    taken: F64


@kernel
def new_matches(tracks: int, boxes: int) -> Matches:
    counts, whole = np.empty((2, tracks), np.int64), np.empty((5, boxes), np.int64)
    by_track, by_box = np.empty((4, tracks)), np.empty((3, boxes))
    flags = np.empty((2, tracks), np.bool_)
    return Matches(
        predicted=np.empty((tracks, len(BOX))),
        claim=by_track[0],
        reaching=flags[0],
        any_label=flags[1],
        favourite=counts[0],
        boxes=np.empty((boxes, len(BOX))),
        key=whole[0],
        score=by_box[0],
        quality=by_box[1],
        source=whole[1],
        row=whole[2],
        label=whole[3],
        track=whole[4],
        overlap=by_box[2],
        box=counts[1],
        cover=by_track[1],
        search=new_index(BOX, tracks),
        reaches=np.empty((tracks, len(BOX))),
        margin=by_track[2],
        choices=np.empty((boxes, CHOICES), np.int64),
        suits=np.empty((boxes, CHOICES)),
        taken=by_track[3],
    )


@step
def copy_row(source: F32 | F64, row: int, target: F32 | F64, to: int) -> None:
    for column in range(source.shape[1]):
        target[to, column] = source[row, column]


@step
def _widened(box: Box, across: float, down: float) -> Box:
    return Box(box.x1 - across, box.y1 - down, box.x2 + across, box.y2 + down)


@kernel
def match(
    tracks: F32, count: int, boxes: int, gate: Gate, matches: Matches, shape: Shape, forms: F64
) -> None:
    """`forms` has each box, at its `row`, in the numbers of its `shape`."""
    for track in range(count):
        own, margin = BOX.at(matches.predicted, track), 0.0
        if matches.reaching[track]:
            margin = min(
                DEVIATIONS * ERROR * np.sqrt(doubt(tracks, track, PLACE, False)), gate.reach
            )
        width, height, _, _ = own.units()
        put(matches.reaches, track, _widened(own, 2 * margin * width, 2 * margin * height))
        matches.margin[track], matches.box[track] = margin, -1
        matches.cover[track] = matches.taken[track] = 0.0
    for box in range(boxes):
        matches.track[box], matches.overlap[box] = -1, 0.0
        for choice in range(CHOICES):
            matches.suits[box, choice] = 0.0
    index, reaches, done = matches.search, matches.reaches[:count], 0
    # So loose a search gets a large budget, of which only a heap of boxes would use over a third.
    near = min(NEAR / (1 + 4 * gate.reach) ** 2, gate.tight)
    tree = full_tree(index, reaches, near, boxes // 3 + 8)
    while done < boxes:
        done, found = overlapping_pairs(index, tree, reaches, matches.boxes[:boxes], done, False)
        for at in range(found):
            box, track = index.asked[at], index.found[at]
            suit = _suit(tracks, track, box, gate, matches)
            # Turned boxes that lie side by side overlap as upright ones.
            if len(shape) != len(BOX) and suit:
                form = shape.moved(tracks[:, FORM:], track, BOX.at(matches.predicted, track))
                suit *= APART + form.similarity(shape.at(forms, matches.row[box]))
            _offer(matches, box, track, suit)
    for box in range(boxes):
        _propose(matches, box)
    for track in range(count):
        box = matches.box[track]
        if box >= 0:
            overlap = BOX.at(matches.boxes, box).similarity(BOX.at(matches.predicted, track))
            matches.track[box], matches.overlap[box] = track, overlap


@step
def _suit(tracks: F32, track: int, box: int, gate: Gate, matches: Matches) -> float:
    """How well a pair goes together, or 0."""
    seen, predicted = BOX.at(matches.boxes, box), BOX.at(matches.predicted, track)
    overlap, sure = seen.similarity(predicted), matches.score[box] >= gate.sure
    if tracks[track, KEY] != matches.key[box]:
        # Below any pair of one label.
        return float(1e-6 * overlap * (sure & matches.any_label[track] & (overlap > SAME_IOU)))
    matches.cover[track], least = max(matches.cover[track], overlap), gate.tight
    (width, height, _, _), own = predicted.units(), seen.y2 - seen.y1
    if sure and matches.reaching[track]:
        across, down, least = (
            matches.margin[track] * width,
            matches.margin[track] * height,
            gate.loose,
        )
        overlap = _widened(seen, across, down).similarity(_widened(predicted, across, down))
    # Height tells how far away an object is, and so parts those that cross.
    alike = min(own, height) / max(own, height)
    likeness = overlap * alike * alike * np.sqrt(alike)
    # A sure track takes a sure box, and leaves a second guess at the same object to another.
    suit = (0.25 + matches.score[box]) * (
        1 - 0.4 * abs(tracks[track, STRENGTH] - matches.quality[box])
    )
    favoured = 1.3 if matches.source[box] == matches.favourite[track] else 1.0
    suit *= likeness * matches.claim[track] * favoured
    return float(suit if likeness > least else 0.0)


@step
def _offer(matches: Matches, box: int, track: int, suit: float) -> None:
    """Keep a box's choices best first. Pairs come in no set order, so ties go by the track."""
    suits, choices = matches.suits[box], matches.choices[box]
    for at in range(CHOICES if suit else 0):
        if suit > suits[at] or (suit == suits[at] and track < choices[at]):
            suit, suits[at], track, choices[at] = suits[at], suit, choices[at], track


@step
def _propose(matches: Matches, box: int) -> None:
    """A box takes its best track that has no better one. One that loses its track looks again."""
    at = 0
    while box >= 0 and at < CHOICES and matches.suits[box, at]:
        track, suit = matches.choices[box, at], matches.suits[box, at]
        at += 1
        if suit > matches.taken[track]:
            matches.taken[track], matches.box[track], box, at = suit, box, matches.box[track], 0
