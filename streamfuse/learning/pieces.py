"""Makes whole again the boxes that a source which runs on tiles has cut at their seams.

Each piece takes the shape of all of them together, and the method then finds them duplicates.
"""

from streamfuse.core.arrays import F64, I32, Bools
from streamfuse.jit.kernel import step
from streamfuse.shapes.box import BOX, Box
from streamfuse.shapes.index import Index, full_tree, overlapping
from streamfuse.shapes.shape import put

SMALLEST_PIECE = 0.1  # of the whole
# A piece lies within the whole, and shares two of its edges, each to within this share of a side.
NEAR = 0.1
WHOLE_IOU = 0.8
# Two people side by side, in another source's one box, are pieces too. So unless a source is
# declared as tiled, its pieces must fill their outline to within this share, without overlapping.
EXACT = 0.015


@step
def join_pieces(boxes: F64, source: I32, tiled: Bools, index: Index) -> bool:
    """Returns whether it found any."""
    tree, joined = full_tree(index, boxes, SMALLEST_PIECE, len(boxes)), False
    for row in range(len(boxes)):
        whole, count = BOX.at(boxes, row), 0
        for at in range(
            overlapping(index, tree, boxes, index.shape.at(boxes, row), row, len(boxes))
        ):
            item = index.found[at]
            edges, own = _shared_edges(BOX.at(boxes, item), whole), source[item] == source[row]
            if own and tiled[source[row]] and edges == len(BOX) - 1:
                put(boxes, item, whole)
            index.found[count] = item
            count += not own and edges >= 2
        for cutter in range(len(tiled) if count > 1 else 0):
            joined |= _join(boxes, source, cutter, tiled[cutter], whole, index, count)
    return joined


@step
def _shared_edges(piece: Box, whole: Box) -> int:
    """0 if it sticks out."""
    shared, sides = 0, whole.units()
    for edge in range(len(BOX)):
        inward = (piece[edge] - whole[edge]) / sides[edge] * (1 if edge < 2 else -1)
        if inward < -NEAR:
            return 0
        shared += inward < NEAR
    return shared


@step
def _join(
    boxes: F64, source: I32, cutter: int, tiled: bool, whole: Box, index: Index, count: int
) -> bool:
    outline, pieces, area = whole, 0, 0.0
    for item in index.found[:count]:
        if source[item] == cutter:
            x1, y1, x2, y2 = piece = BOX.at(boxes, item)
            left, top, right, bottom = outline if pieces else piece
            outline = Box(min(left, x1), min(top, y1), max(right, x2), max(bottom, y2))
            pieces, area = pieces + 1, area + piece.area()
    filled = area / outline.area()
    fits = filled > WHOLE_IOU if tiled else abs(filled - 1) < EXACT
    if pieces < 2 or not fits or outline.similarity(whole) <= WHOLE_IOU:
        return False
    for item in index.found[:count]:
        if source[item] == cutter:
            put(boxes, item, outline)
    return True
