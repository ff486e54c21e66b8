"""From the details of the pieces that a tiled source saw of one object to those of the whole.

Each function takes the pieces that have any, with the member's own first.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from streamfuse.core import runs
from streamfuse.core.details import Attributes, Keypoints, Mask


def _attributes(pieces: Sequence[Attributes]) -> Attributes:
    joined: Attributes = {}
    for piece in pieces:
        joined |= {name: value for name, value in piece.items() if joined.get(name) is None}
    return joined


def _masks(pieces: Sequence[Mask]) -> Mask | None:
    alike = [mask for mask in pieces if mask.size == pieces[0].size]
    if not (sound := [edges for edges in runs.edges_of(alike) if edges is not None]):
        return None
    edges = np.concatenate(sound)
    return runs.masks_of([runs.united(edges[::2], edges[1::2])], [pieces[0].size])[0]


def _keypoints(pieces: Sequence[Keypoints]) -> Keypoints | None:
    """Each point is from the piece that is surest of it."""
    alike = [points for points in pieces if len(points) == len(pieces[0])]
    return [max(views, key=itemgetter(2)) for views in zip(*alike, strict=True)] or None


JOINED: dict[str, Callable[[Sequence[Any]], Any]] = {
    "attributes": _attributes,
    "track_ids": itemgetter(0),
    "masks": _masks,
    "keypoints": _keypoints,
}
