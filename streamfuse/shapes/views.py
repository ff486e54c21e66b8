"""A source's silence counts only where it can see.

`views` has, by frame and source, lines (a, b, c) such that it sees where all ax + by + c >= 0.
"""

from collections.abc import Sequence

import numpy as np

from streamfuse.core.arrays import F64
from streamfuse.core.batch import ANYWHERE
from streamfuse.jit.kernel import step
from streamfuse.shapes.planes import polygon_sides
from streamfuse.shapes.shape import Shape

EVERYWHERE: F64 = np.empty((0, 0, 0, 3))


def views_of(areas: Sequence[Sequence[tuple[float, float]] | None]) -> F64:
    """One frame's views, from the corners of each source's area. None is the whole image."""
    given = {source: polygon_sides(area) for source, area in enumerate(areas) if area is not None}
    views = np.tile(ANYWHERE, (len(areas), max(map(len, given.values()), default=0), 1))
    for source, sides in given.items():
        views[source, : len(sides)] = sides
    return views


@step
def sees(views: F64, frame: int, source: int, box: Shape) -> bool:
    """Whether the centre of a box lies in the source's view."""
    inside, (x, y) = True, box.envelope().centre()
    for side in range(views.shape[2]):
        a, b, c = (
            views[frame, source, side, 0],
            views[frame, source, side, 1],
            views[frame, source, side, 2],
        )
        inside &= a * x + b * y + c >= 0
    return inside
