"""Takes masks and key points along when their boxes change coordinates."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil

import msgspec
import numpy as np

from streamfuse.core import runs
from streamfuse.core.arrays import F64
from streamfuse.core.details import Details, Extent, Mask, Skeletons, only_present
from streamfuse.core.errors import InputError
from streamfuse.core.masks import all_warped, only_stretches

# An image that a homography lays out may reach to the horizon. Masks end here.
FARTHEST = 1 << 14


def moved(
    details: Details | None,
    matrix: F64,
    size: tuple[int, int] | None,
    before: Extent | None = None,
) -> Details | None:
    """The details of boxes that go through a homography. A mask that cannot follow is lost.

    `size` is the image's width and height afterwards, if known. `before` is what the masks cover
    in the coordinates as they are, such as a letterbox, or 1 by 1 for fractions. Without it, a
    matrix that only scales takes the whole image to `size`, and any other takes the masks' pixels.
    """
    if details is None:
        return None
    out = msgspec.structs.replace(details)
    if skeletons := details.skeletons:
        out.kept_keypoints = moved_points(skeletons, matrix)
    sizes = [mask.size for mask in details.masks or () if mask]
    scales = only_stretches(matrix) and not matrix[:2, 2].any()
    before = before or details.extent
    if not (details.masks and sizes) or (scales and size and not before):
        return out
    before = before or max(sizes)[::-1]
    if scales:
        out.extent = float(before[0] * matrix[0, 0]), float(before[1] * matrix[1, 1])
    else:
        out.extent = width, height = size or _reach(matrix, before)
        out.masks = [
            m if isinstance(m, Mask) else None
            for m in moved_masks(details.masks, matrix, before, (height, width))
        ]
    return out


def moved_points(skeletons: Skeletons, matrix: F64) -> Skeletons:
    """`matrix` may also have a homography for each point."""
    rows = only_present(skeletons.points)
    rows[:, :2] = mapped(rows[:, :2], matrix)
    return Skeletons.of_points(skeletons.lengths, rows)


@np.errstate(all="ignore")
def mapped(points: F64, matrix: F64) -> F64:
    """Shape (n, 2) through one homography, or through n."""
    x, y = points.T
    across, down, depth = (x * a + y * b + c for a, b, c in np.moveaxis(matrix, (-2, -1), (0, 1)))
    return np.column_stack([across / depth, down / depth])


def stretching(size: runs.Size, extent: Extent) -> F64:
    """From the pixels of a mask to the coordinates in which it covers `extent`."""
    return np.array([[extent[0] / size[1], 0, 0], [0, extent[1] / size[0], 0], [0, 0, 1]])


def moved_masks(
    masks: Sequence[Mask | None], matrix: F64, before: Extent, size: runs.Size
) -> list[Mask | InputError | None]:
    """From covering `before`, through `matrix`, to masks of `size`; or why one cannot follow."""
    found: dict[int, Mask | InputError] = {}
    alike = defaultdict(list)
    for at, mask in enumerate(masks):
        if mask:
            alike[mask.size].append((at, mask))
    for own, pairs in alike.items():
        places, given = zip(*pairs, strict=True)
        found.update(
            zip(places, all_warped(given, matrix @ stretching(own, before), size), strict=True)
        )
    return [*map(found.get, range(len(masks)))]


def _reach(matrix: F64, extent: Extent) -> tuple[int, int]:
    """How far right and down an image lies afterwards."""
    corners = np.array([[x, y, 1] for x in (0, extent[0]) for y in (0, extent[1])]) @ matrix.T
    if abs(np.sign(corners[:, 2]).mean()) < 1:
        return FARTHEST, FARTHEST
    right, bottom = (corners[:, :2] / corners[:, 2:]).max(axis=0).clip(1, FARTHEST)
    return ceil(right), ceil(bottom)
