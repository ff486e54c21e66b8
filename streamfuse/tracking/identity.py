"""Which tracks have an id, and in which frames it is published."""

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.jit.kernel import step
from streamfuse.shapes.box import BOX
from streamfuse.shapes.shape import Shape
from streamfuse.tracking.matching import CHOICES, Matches
from streamfuse.tracking.motion import BELIEF, ID_HIGH, ID_LOW, SEEN

NO_ID = -1
# A float32 holds whole numbers up to this, so an id takes two.
WORD = 1 << 24
# A track's belief is a running mean of its scores, which begins at a share of the first.
UPTAKE, FIRST_SHARE = 0.5, 0.7
# The belief at which it gets an id. Scores that no model has calibrated run low for hard objects,
# so with age such a belief counts for up to so much more, half of that after so many frames.
CONFIRMING, LASTING, SOON = 0.58, 1.1, 40.0
# Each further source adds this share to the odds of such a score.
BACKING = 0.8
# The least mean of its belief and a box's score at which the box shows the id.
SHOWING = 0.18
# A box that overlaps one with an id by more than this is more often a second guess at that object
# than a new one, unless some source has both, or its track's belief is as high as this.
DUPLICATE_IOU, BEYOND_DOUBT = 0.4, 0.9


@step
def id_of(tracks: F32, row: int) -> int:
    return int(tracks[row, ID_HIGH]) * WORD + int(tracks[row, ID_LOW]) or NO_ID


@step
def give_id(tracks: F32, row: int, number: int) -> None:
    tracks[row, ID_HIGH], tracks[row, ID_LOW] = divmod(max(number, 0), WORD)


@step
def presumed(score: float, support: int) -> float:
    """The chance of an object, from a mean of scores that no model has calibrated.

    Many sources that might see it lower the mean, though each that does makes it likelier.
    """
    return float(score * (1 + BACKING * (support - 1)) / (1 + score * BACKING * (support - 1)))


@step
def shown_id(tracks: F32, row: int, score: float) -> int:
    return id_of(tracks, row) if tracks[row, BELIEF] + score >= 2 * SHOWING else NO_ID


@step
def believe(
    tracks: F32,
    box: int,
    score: float,
    calibrated: bool,
    matches: Matches,
    shape: Shape,
    fused: F64,
    issued: I64,
) -> None:
    """Take in a box's score, and give its track an id if it is time. `issued` counts the ids."""
    row = matches.track[box]
    own = tracks[row]
    own[BELIEF] += UPTAKE * (score - own[BELIEF]) if own[SEEN] > 1 else FIRST_SHARE * score
    lasting = 1.0 if calibrated else 1 + LASTING * own[SEEN] / (own[SEEN] + SOON)
    if own[BELIEF] * lasting >= CONFIRMING and id_of(tracks, row) == NO_ID:
        if own[BELIEF] < BEYOND_DOUBT and _is_duplicate(tracks, box, matches, shape, fused):
            return
        issued[0] += 1
        give_id(tracks, row, issued[0])


@step
def _is_duplicate(tracks: F32, box: int, matches: Matches, shape: Shape, fused: F64) -> bool:
    """Whether a track with an id, which it might have joined, took another box at its place."""
    seen = _seen(matches, box, shape, fused)
    for at in range(CHOICES):
        track = matches.choices[box, at]
        if matches.suits[box, at] and id_of(tracks, track) != NO_ID:
            other = matches.box[track]
            alike = other >= 0 and matches.key[other] == matches.key[box]
            alike = alike and not matches.source[other] & matches.source[box]
            if (
                alike
                and seen.similarity(_seen(matches, other, shape, fused))
                > DUPLICATE_IOU ** shape.looseness()
            ):
                return True
    return False


@step
def _seen(matches: Matches, box: int, shape: Shape, fused: F64) -> Shape:
    """Where it was before smoothing. Turned boxes side by side would overlap as upright ones."""
    return shape.moved(fused, matches.row[box], BOX.at(matches.boxes, box))
