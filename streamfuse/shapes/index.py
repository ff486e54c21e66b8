"""The spatial index: finds the boxes that overlap a box, at much the same cost however they lie.

It is an R-tree. A leaf holds up to LANES boxes, and a node the bounds of up to LANES leaves or
nodes, so a few vector instructions search either. Few boxes fill the leaves in turn, with no nodes.
Any shape is filed by its envelope, and matched by its own similarity.

Only in a heap, where every box overlaps a great many, is the exact answer costly. So the searches
of one filling share a budget of comparisons. They are exact while it lasts, and short after that.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.jit.kernel import kernel, step, unsigned
from streamfuse.jit.simd import LANES, lanes_between, trailing_zeros
from streamfuse.shapes.box import Box
from streamfuse.shapes.leaves import SMALLEST_LEAF, assign_leaves
from streamfuse.shapes.shape import Shape

# Up to this many boxes, trying every leaf is quicker than building nodes.
FEW = 512
# The comparisons that each search adds to the budget. Below LOOSE_IOU more boxes match in any
# frame, and it adds more in proportion, down to LOOSEST_IOU.
COMPARISONS, LOOSE_IOU, LOOSEST_IOU = 48, 0.3, 0.02
SHORT_SEARCH = 16  # the comparisons that a search may always make
UNLIMITED = 1 << 40  # searches, for a budget that cannot run out
SPARE_PAIRS = 1024
ROUNDING = 1e-6  # a margin, as a share of a box's side

LANE_BITS = LANES.bit_length() - 1
ALL_LANES = np.uint64((1 << LANES) - 1)
EDGES, MEASURES = 4, 6  # a box's measures are its edges, its width and its height
LEAST, MOST = range(2)
Measures = tuple[float, float, float, float, float, float]
Window = tuple[Measures, Measures]  # the LEAST and the MOST that a match can have


class Index(NamedTuple):
    """The index's memory. A slot is a lane of a leaf; an item is the number of a filed box."""

    shape: Shape
    edges: F32  # by leaf, edge and lane
    bounds: F32  # by node, measure, LEAST or MOST, and lane: the branches, then the roots
    leaf_of: I64  # by row
    filled: I64  # by leaf: its lanes in use
    item_in: I64  # by slot
    slot_of: I64  # by item
    budget: I64  # one number: the comparisons that are left
    found: I64  # the answer to a search: items,
    asked: I64  # the rows that found them,
    ious: F64  # and their overlaps


class Tree(NamedTuple):
    """One filling of the index."""

    above: float  # the similarity that a match exceeds
    rows: int
    branches: int  # the nodes over leaves, or 0 for FEW boxes. Roots are the nodes over those.


@step
def _holding(lanes: int) -> int:
    """How many leaves or nodes so many lanes take."""
    return (lanes + LANES - 1) >> LANE_BITS


@kernel
def new_index(shape: Shape, size: int) -> Index:
    crowd = size if size > FEW else 0
    leaves, answers = max(crowd // SMALLEST_LEAF, FEW // LANES), size + SPARE_PAIRS + 4
    nodes = _holding(leaves) + _holding(_holding(leaves))
    return Index(
        shape,
        np.empty((leaves, EDGES, LANES), np.float32),
        np.empty((nodes, MEASURES, 2, LANES), np.float32),
        np.empty(crowd, np.int64),
        np.empty(leaves, np.int64),
        np.empty(leaves * LANES, np.int64),
        np.empty(crowd, np.int64),
        np.empty(1, np.int64),
        np.empty(answers, np.int64),
        np.empty(answers, np.int64),
        np.empty(answers),
    )


@step
def empty_tree(index: Index, boxes: F64, above: float, searches: int) -> Tree:
    """Empty the index, for items that lie near the rows of `boxes`, and so many `searches`."""
    looseness = LOOSE_IOU / min(max(above, LOOSEST_IOU), LOOSE_IOU)
    index.budget[0] = int(searches * COMPARISONS * looseness)
    leaves, branches = _holding(len(boxes)), 0
    if len(boxes) > FEW:
        leaves = assign_leaves(index.shape, boxes, index.leaf_of)
        branches = _holding(leaves)
    for leaf in range(leaves):
        index.filled[leaf] = 0
        for lane in range(LANES):
            index.edges[leaf, 0, lane] = np.nan
    for node in range(branches + _holding(branches)):
        for measure in range(MEASURES):
            for lane in range(LANES):
                index.bounds[node, measure, LEAST, lane] = np.inf
                index.bounds[node, measure, MOST, lane] = -np.inf
    return Tree(above, len(boxes), branches)


@step
def full_tree(index: Index, boxes: F64, above: float, searches: int) -> Tree:
    """As `empty_tree`, with each row filed as the item of that number."""
    tree = empty_tree(index, boxes, above, searches)
    for row in range(len(boxes)):
        file_box(index, tree, index.shape.at(boxes, row), row, row)
    return tree


@step
def file_box(index: Index, tree: Tree, box: Shape, item: int, row: int) -> None:
    """File a new item in the leaf of a `row` that lies near it. A row serves only one item."""
    add_item(index, tree, item, row)
    move_item(index, tree, item, box)


@step
def add_item(index: Index, tree: Tree, item: int, row: int) -> None:
    """As `file_box`, for an item that gets its box from `move_item` before the next search."""
    if tree.branches:
        leaf = index.leaf_of[row]
        slot = LANES * leaf + index.filled[leaf]
        index.item_in[slot], index.slot_of[item] = item, slot
        index.filled[leaf] += 1


@step
def move_item(index: Index, tree: Tree, item: int, moved: Shape) -> None:
    box = moved.envelope()
    slot = index.slot_of[item] if tree.branches else item
    leaf = slot >> LANE_BITS
    for edge in range(EDGES):
        index.edges[unsigned(leaf), edge, slot & (LANES - 1)] = box[edge]
    if tree.branches:
        _widen(index.bounds, leaf, box)
        _widen(index.bounds, LANES * tree.branches + (leaf >> LANE_BITS), box)


@step
def _widen(bounds: F32, child: int, box: Box) -> None:
    """Make the bounds of a child, counted over the lanes of all nodes, take in `box`."""
    node, lane = unsigned(child >> LANE_BITS), child & (LANES - 1)
    measures = box[0], box[1], box[2], box[3], box[2] - box[0], box[3] - box[1]
    for measure in range(MEASURES):
        value = np.float32(measures[measure])
        least, most = bounds[node, measure, LEAST, lane], bounds[node, measure, MOST, lane]
        # Written so that NaN widens nothing.
        bounds[node, measure, LEAST, lane] = value if value < least else least
        bounds[node, measure, MOST, lane] = value if value > most else most


@step
def _window(box: Box, above: float) -> Window:
    """Rounding keeps the order of numbers, so it lets every match through in float32 too."""
    x1, y1, x2, y2 = box
    width, height = x2 - x1, y2 - y1
    # At that IoU, an edge lies at most this many of the box's own sides within its, or beyond.
    within, beyond = 1 - above + ROUNDING, 1 / max(above, 1e-100) - 1 + ROUNDING
    in_x, in_y, out_x, out_y = within * width, within * height, beyond * width, beyond * height
    return (
        (x1 - out_x, y1 - out_y, x2 - in_x, y2 - in_y, width - in_x, height - in_y),
        (x1 + in_x, y1 + in_y, x2 + out_x, y2 + out_y, width + out_x, height + out_y),
    )


@step
def _lanes_of_leaf(edges: F32, leaf: int, window: Window) -> np.uint64:
    """A bit for each box that lies in the window."""
    least, most = window
    return lanes_between(edges, LANES * EDGES * leaf, least[:EDGES], most[:EDGES])


@step
def _lanes_of_node(bounds: F32, node: int, window: Window) -> np.uint64:
    """A bit for each child whose bounds reach into the window."""
    lanes = ALL_LANES
    for measure in range(MEASURES):
        start = 2 * LANES * (MEASURES * node + measure)
        lows, highs = (-np.inf, window[LEAST][measure]), (window[MOST][measure], np.inf)
        lanes &= lanes_between(bounds, start, lows, highs)
    return lanes


@step
def _take_lane(lanes: np.uint64, parent: int) -> tuple[int, np.uint64]:
    """The first of the lanes, counted over those of all parents, and the others."""
    return LANES * parent + trailing_zeros(lanes), lanes & (lanes - np.uint64(1))


@step
def _search_in_turn(index: Index, window: Window, below: int, count: int, limit: int) -> int:
    for leaf in range(_holding(below)):
        lanes = _lanes_of_leaf(index.edges, leaf, window)
        lanes &= ALL_LANES >> np.uint64(max(LANES * (leaf + 1) - below, 0))
        while True:
            # Taking a few at a time, needed or not, spares the processor its wrong guesses.
            for _ in range(3):
                taken = lanes != 0
                index.found[unsigned(count)], lanes = _take_lane(lanes, leaf)
                count += taken
            if count >= limit:
                return limit
            if not lanes:
                break
    return count


@step
def _search_leaf(
    index: Index, leaf: int, window: Window, below: int, count: int, limit: int
) -> int:
    lanes = _lanes_of_leaf(index.edges, leaf, window)
    while lanes and count < limit:
        slot, lanes = _take_lane(lanes, leaf)
        item = index.item_in[unsigned(slot)]
        if item >= below:
            break
        index.found[unsigned(count)] = item
        count += 1
    return count


@step
def _search_tree(
    index: Index, tree: Tree, window: Window, row: int, below: int, count: int, limit: int
) -> tuple[int, int]:
    """Also returns how many leaves and nodes it opened, each of which costs a comparison."""
    # The closest boxes come first, in case the search is cut short.
    home, opened = index.leaf_of[min(row, tree.rows - 1)], 0
    count = _search_leaf(index, home, window, below, count, limit)
    for root in range(_holding(tree.branches) if count < limit else 0):
        branches = _lanes_of_node(index.bounds, tree.branches + root, window)
        while branches and count + opened < limit:
            branch, branches = _take_lane(branches, root)
            leaves = _lanes_of_node(index.bounds, branch, window)
            opened += 1
            while leaves and count + opened < limit:
                leaf, leaves = _take_lane(leaves, branch)
                if leaf != home:
                    count = _search_leaf(index, leaf, window, below, count, limit - opened)
                    opened += 1
    return count, opened


@step
def near_items(index: Index, tree: Tree, box: Shape, row: int, below: int, start: int) -> int:
    """List the items `below` that may match `box` in `found`, from `start`, and return the end.

    The search begins at the leaf of `row`. If `below` leaves items out, they were filed in order.
    """
    window = _window(box.envelope(), box.envelope_iou(tree.above))
    limit = start + max(index.budget[0], SHORT_SEARCH)
    if tree.branches:
        end, opened = _search_tree(index, tree, window, row, below, start, limit)
    else:
        end, opened = _search_in_turn(index, window, below, start, limit), 0
    index.budget[0] -= end - start + opened
    return end


@step
def overlapping(index: Index, tree: Tree, filed: F64, box: Shape, row: int, below: int) -> int:
    """Count the `near_items` that match. The index lists them and their IoUs, in no set order."""
    count = 0
    for at in range(near_items(index, tree, box, row, below, 0)):
        item = index.found[at]
        overlap = box.similarity(box.at(filed, item))
        index.found[unsigned(count)], index.ious[unsigned(count)] = item, overlap
        count += overlap > tree.above
    return count


@step
def overlapping_pairs(
    index: Index, tree: Tree, filed: F64, asking: F64, row: int, same: bool
) -> tuple[int, int]:
    """As `overlapping` for the rows of `asking` from `row` on, but much quicker than one by one.

    If they are the `same` boxes, each pair comes once. Returns the row to go on from, since the
    index has only so much room, and the number of pairs, which are in the order of `asked`.
    """
    near = count = 0
    while row < len(asking) and near < SPARE_PAIRS:
        before = near
        box = index.shape.at(asking, row)
        near = near_items(index, tree, box, row, row if same else len(filed), near)
        for at in range(4):
            index.asked[unsigned(before + at)] = row
        for at in range(before + 4, near):
            index.asked[unsigned(at)] = row
        row += 1
    for at in range(near):
        item, asker, to = index.found[at], index.asked[at], unsigned(count)
        overlap = index.shape.at(asking, asker).similarity(index.shape.at(filed, item))
        index.found[to], index.asked[to], index.ious[to] = item, asker, overlap
        count += overlap > tree.above
    return row, count
