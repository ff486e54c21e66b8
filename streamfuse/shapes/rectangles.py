"""Turned rectangles, which oriented boxes are and 3D boxes stand on."""

from typing import Any

import numpy as np

from streamfuse.jit.kernel import step, subroutine

QUARTER = np.pi / 2


@step
def wrapped(angle: Any, period: Any) -> Any:
    """The same direction, within half a period of 0."""
    return angle - period * np.floor(angle / period + 0.5)


@step
def turned(along: Any, across: Any, angle: Any, towards: Any) -> tuple[Any, Any, Any]:
    """The sides and angle of the same rectangle, with the angle that is nearest to `towards`."""
    quarters = np.floor((towards - angle) / QUARTER + 0.5)
    odd = quarters - 2 * np.floor(quarters / 2)
    even = 1 - odd
    return even * along + odd * across, even * across + odd * along, angle + quarters * QUARTER


@subroutine
def shared_area(x: float, y: float, angle: float, ours: Any, theirs: Any) -> float:
    """Of an upright rectangle around 0 and one at `x`, `y` and `angle`. Each is given by its sides.

    The second's outline, pressed into the first, encloses just what they share. So Green's theorem
    gives the area edge by edge, with no list of corners and no special case where edges coincide.
    """
    cos, sin, area = np.cos(angle), np.sin(angle), 0.0
    along_x, along_y, across_x, across_y = (
        theirs[0] * cos,
        theirs[0] * sin,
        -theirs[1] * sin,
        theirs[1] * cos,
    )
    x, y = x - (along_x + across_x) / 2, y - (along_y + across_y) / 2
    for _ in range(4):
        area -= _area_under(x, y, along_x, along_y, ours[0] / 2, ours[1] / 2)
        x, y = x + along_x, y + along_y
        along_x, along_y, across_x, across_y = across_x, across_y, -along_x, -along_y
    return min(max(area, 0.0), ours[0] * ours[1], theirs[0] * theirs[1])


@step
def _area_under(x: float, y: float, run: float, rise: float, right: float, top: float) -> float:
    """The integral of y dx along an edge, with x held within ±`right` and y within ±`top`."""
    start, end = min(max(x, -right), right), min(max(x + run, -right), right)
    if start == end:
        return 0.0
    first, last = y + (start - x) / run * rise, y + (end - x) / run * rise
    low, high = min(first, last), max(first, last)
    least, most = min(max(low, -top), top), min(max(high, -top), top)
    if least == most:
        return (end - start) * least
    below, within, above = least - low, most - least, high - most
    return (end - start) * (top * (above - below) + within * (least + most) / 2) / (high - low)
