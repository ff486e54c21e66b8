"""Which boxes of the other sources overlap each box."""

import numpy as np

from streamfuse.core.arrays import I32
from streamfuse.fusion.groups import Groups
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.index import full_tree, new_index, overlapping_pairs

NOBODY = np.iinfo(np.int32).max
# Every source puts a box on an object, so each so many sources get a budget of their own.
SOURCES_A_BUDGET = 4


@kernel
def neighbours(groups: Groups, above: float) -> I32:
    """By row and source: its surest box with an IoU `above`, as a row of the group, or NOBODY.

    For a row's own source that is the row itself.
    """
    index, sources = new_index(groups.shape, groups.largest), groups.heard.shape[1]
    out = np.empty((len(groups.source), sources), np.int32)
    shares = (sources + SOURCES_A_BUDGET - 1) // SOURCES_A_BUDGET
    for group in range(groups.frames[-1]):
        start, stop = groups.starts[group], groups.starts[group + 1]
        boxes, source, found = groups.boxes[start:stop], groups.source[start:stop], out[start:stop]
        tree, done = full_tree(index, boxes, above, len(boxes) * shares), 0
        for row in range(stop - start):
            for other in range(sources):
                found[row, other] = NOBODY
        while done < len(boxes):
            done, pairs = overlapping_pairs(index, tree, boxes, boxes, done, True)
            for at in range(pairs):
                # Rows are surest first, so a source's lowest row is its best box.
                a, b = index.asked[at], index.found[at]
                found[a, source[b]] = min(found[a, source[b]], b)
                found[b, source[a]] = min(found[b, source[a]], a)
        for row in range(stop - start):
            found[row, source[row]] = row
    return out
