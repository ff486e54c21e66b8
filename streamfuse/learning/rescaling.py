"""Tells a source whose coordinates are of another image size from one with a region of its own.

Neither is confirmed, and both lie off the others' ground. But the first one's boxes are the others'
once they are scaled about the origin. One that has them in place, under other labels, is found too.
"""

from streamfuse.core.arrays import F64
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.jit.kernel import step
from streamfuse.learning.ground import CONFIRMED, RESCALED
from streamfuse.learning.partners import BACKING_IOU, MOST_ROWS, SURE
from streamfuse.shapes.box import Box

# Only a source that is confirmed less often than this is tested.
SELDOM = 0.3
# So many of its boxes are tried. This share must fit, and at least two, since one may by chance.
MOST_TRIED, FITTING_SHARE, LEAST_FITTING = 8, 0.6, 2
# So many scales are tried, of those that stretch one axis at most so much more than the other.
MOST_SCALES, MOST_STRETCH = 16, 2.0
# What one frame adds to the running share of those that look so, and the share that is believed.
UPTAKE, BELIEVED = 0.15, 0.3


@step
def is_rescaled(grounds: F64, source: int) -> bool:
    return bool(grounds[source, RESCALED] > BELIEVED)


@step
def try_scales(groups: Groups, frame: int, grounds: F64) -> None:
    start = groups.starts[groups.frames[frame]]
    rows = start, min(groups.starts[groups.frames[frame + 1]], start + MOST_ROWS)
    for source in range(len(grounds)):
        own, first, tried = grounds[source], start, 0
        for row in range(rows[0], rows[1] if own[CONFIRMED] < SELDOM else 0):
            if _is_sure(groups, row, source):
                first, tried = first if tried else row, tried + 1
        if own[CONFIRMED] >= SELDOM or tried >= LEAST_FITTING:
            enough = max(FITTING_SHARE * min(tried, MOST_TRIED), LEAST_FITTING)
            fits = tried > 0 and _has_scale(groups, rows, first, enough)
            own[RESCALED] += UPTAKE * (fits - own[RESCALED])


@step
def _has_scale(groups: Groups, rows: tuple[int, int], first: int, enough: float) -> bool:
    """Each other box that the source's `first` could be gives a scale to try."""
    own, source, scales = _envelope(groups, first), groups.source[first], 0
    for row in range(rows[0], rows[1]):
        theirs = _envelope(groups, row)
        across, down = theirs.centre()[0] / own.centre()[0], theirs.centre()[1] / own.centre()[1]
        even = across < MOST_STRETCH * down and down < MOST_STRETCH * across
        free = groups.source[row] != source and even and scales < MOST_SCALES
        if free and _scaled(own, across, down).similarity(theirs) > BACKING_IOU:
            scales += 1
            if _fitting(groups, rows, source, across, down) >= enough:
                return True
    return False


@step
def _fitting(groups: Groups, rows: tuple[int, int], source: int, across: float, down: float) -> int:
    tried = fitting = 0
    for row in range(rows[0], rows[1]):
        if _is_sure(groups, row, source) and tried < MOST_TRIED:
            box, fits = _scaled(_envelope(groups, row), across, down), False
            for other in range(rows[0], rows[1]):
                close = box.similarity(_envelope(groups, other)) > BACKING_IOU
                fits |= close and groups.source[other] != source
            tried, fitting = tried + 1, fitting + fits
    return fitting


@step
def _is_sure(groups: Groups, row: int, source: int) -> bool:
    return bool(groups.source[row] == source and groups.values[row, CONFIDENCE] >= SURE)


@step
def _envelope(groups: Groups, row: int) -> Box:
    return groups.shape.at(groups.boxes, row).envelope()


@step
def _scaled(box: Box, across: float, down: float) -> Box:
    return Box(across * box.x1, down * box.y1, across * box.x2, down * box.y2)
