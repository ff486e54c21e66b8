"""Whether boxes are in pixels, or in fractions of the image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import Bools

# Detectors draw past the edge of the image, but not by this much of it.
REACH = 2.0


def fraction_votes(boxes: NDArray[Any]) -> tuple[Bools, Bools]:
    """The boxes that can only be fractions, and those that can only be pixels.

    A box such as 0, 0, 1, 1 is neither: it may be the whole image, or one pixel.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        side = np.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])
        valid, near = np.isfinite(side) & (side > 0), abs(boxes).max(axis=1) < REACH
        return valid & near & (side < 1), valid & ~near
