"""Whether boxes are in pixels, or in fractions of the image."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import Bools
from streamfuse.core.details import Skeletons
from streamfuse.core.detections import Detections
from streamfuse.core.errors import InputError
from streamfuse.details.moving import moved_points
from streamfuse.shapes.planes import affine

# Detectors draw past the edge of the image, but not by this much of it.
REACH = 2.0
_IN_IMAGE = "box", "oriented"


def fraction_votes(boxes: NDArray[Any]) -> tuple[Bools, Bools]:
    """The boxes that can only be fractions, and those that can only be pixels.

    A box such as 0, 0, 1, 1 is neither: it may be the whole image, or one pixel.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        side = np.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])
        valid, near = np.isfinite(side) & (side > 0), abs(boxes).max(axis=1) < REACH
        return valid & near & (side < 1), valid & ~near


def in_one_unit(
    frame: Mapping[str, Detections | None], size: tuple[int, int] | None
) -> Mapping[str, Detections | None]:
    """The frame with fractions made pixels. Without a `size` they stay, if none has pixels."""
    # One number of each settles nearly every frame.
    if all(abs(given.boxes.item(2)) >= REACH for given in frame.values() if given):
        return frame
    seen = {name: given for name, given in frame.items() if given and given.shape in _IN_IMAGE}
    # Here, since reading files needs this module and no compiler.
    from streamfuse.shapes import catalog, transforms

    votes = {name: fraction_votes(catalog.envelopes(given.boxes)) for name, given in seen.items()}
    pixels = [name for name, (near, far) in votes.items() if far.any() > near.any()]
    fractions = [name for name, (near, far) in votes.items() if near.any() > far.any()]
    if not fractions or (size is None and not pixels):
        return frame
    if size is None:
        raise InputError(
            f"source {fractions[0]!r} is in fractions of the image and {pixels[0]!r} is in pixels, "
            "so give the image's width and height as `size`"
        )
    matrix, scaled = affine(*checked_size(size)), {name: copy(seen[name]) for name in fractions}
    for given in scaled.values():
        if given.shape == "box":
            given.boxes = given.boxes * np.tile(np.array(size, np.float32), 2)
        else:
            warped = transforms.warp(
                given.boxes.tobytes(), matrix, shape=catalog.SHAPES["oriented"]
            )
            given.boxes = np.frombuffer(warped, np.float32).reshape(len(given), -1)
        if given.keypoints:
            given.keypoints = moved_points(Skeletons.of_lists(given.keypoints), matrix).lists()
    return {**frame, **scaled}


def checked_size(size: tuple[int, int]) -> tuple[int, int]:
    if np.shape(size) != (2,) or not 0 < min(size) <= max(size) < np.inf:
        raise InputError(f"size is {size!r}; give the image's width and height in pixels")
    return size
