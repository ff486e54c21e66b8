"""Pairs the sure boxes of one group across sources, loosely enough for any box convention."""

from typing import NamedTuple

from streamfuse.core.arrays import F64, I32, I64
from streamfuse.jit.kernel import step
from streamfuse.shapes.index import Index, full_tree, overlapping_pairs
from streamfuse.shapes.shape import Shape

# Only boxes of this confidence teach anything, and only so many of a group.
SURE, MOST_ROWS = 0.25, 256
# A box of twice the width and height has an IoU of 0.25; a face in a person has far less.
LOOSE_IOU, BACKING_IOU = 0.15, 0.5
NOBODY = -1


class Paired(NamedTuple):
    """The sure rows of one group."""

    shape: Shape
    boxes: F64  # corrected
    source: I32
    closest: I32  # by row and source: that source's closest box, or NOBODY
    overlap: F64  # with that
    say: F64  # by source: 0 for a shadow. A source's partners have a say, and no less than it has
    steadiness: F64  # by source and number
    copies: I64  # by source: its near-copy, or NOBODY


@step
def pair(paired: Paired, index: Index) -> None:
    """Fill in `closest` and `overlap`."""
    _, boxes, source, closest, overlap, say, _, _ = paired
    for row in range(len(boxes)):
        for other in range(len(say)):
            closest[row, other], overlap[row, other] = NOBODY, 0.0
    tree, done = full_tree(index, boxes, LOOSE_IOU, len(boxes)), 0
    while done < len(boxes):
        done, pairs = overlapping_pairs(index, tree, boxes, boxes, done, True)
        for at in range(pairs):
            one, other, shared = index.asked[at], index.found[at], index.ious[at]
            for a, b in ((one, other), (other, one)):
                if source[a] != source[b] and shared > overlap[a, source[b]]:
                    closest[a, source[b]], overlap[a, source[b]] = b, shared


@step
def partner(paired: Paired, row: int, other: int) -> int:
    """The `other` source's box that is closest to this one and has it as its closest, or NOBODY."""
    found = int(paired.closest[row, other])
    mutual = found != NOBODY and paired.closest[found, paired.source[row]] == row
    heeded = paired.say[other] > 0 and paired.say[other] >= paired.say[paired.source[row]]
    return found if mutual and heeded else NOBODY


@step
def is_backed(paired: Paired, row: int) -> bool:
    backed = False
    for other in range(len(paired.say)):
        backed |= paired.say[other] > 0 and paired.overlap[row, other] > BACKING_IOU
    return backed
