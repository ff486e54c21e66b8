"""From the attributes and key points of fused boxes' members to their own.

The arguments go by member. `boxes` has each one's fused box, of which there are `count`. It rises,
and a box's surest member comes first.
"""

from collections.abc import Sequence
from itertools import chain, compress

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import (
    SOURCE_TRACK_IDS,
    TRACK_ID,
    Attributes,
    Keypoints,
    as_tuples,
    only_present,
)
from streamfuse.core.runs import ramps


def merged_attributes(
    count: int, boxes: Sequence[int], sources: Sequence[str], given: Sequence[Attributes | None]
) -> list[Attributes]:
    """The union. Of two values the surer member's stands, unless it is null."""
    merged: list[Attributes] = [{} for _ in range(count)]
    ids: dict[int, Attributes] = {}
    for box, source, own in zip(boxes, sources, given, strict=True):
        if own:
            union = merged[box]
            for name in own:
                if name == TRACK_ID:
                    # It means nothing apart from its source, and the surest source changes.
                    ids.setdefault(box, {})[source] = own[name]
                elif union.get(name) is None:
                    union[name] = own[name]
    for box, its in ids.items():
        merged[box][SOURCE_TRACK_IDS] = dict(sorted(its.items())) if len(its) > 1 else its
    return merged


@np.errstate(all="ignore")
def merged_keypoints(
    count: int, boxes: I64, pulls: F64, given: Sequence[Keypoints | None], motions: F64 | None
) -> list[Keypoints | None]:
    """Of the members whose skeleton has as many points as the surest's.

    A row of `motions` scales a member's x and y, and then shifts them.
    """
    lengths = np.array([len(each) if each else 0 for each in given], np.int64)
    [posed], sizes = lengths.nonzero(), np.zeros(count, np.int64)
    surest = posed[boxes[posed].searchsorted(boxes[posed])]
    sizes[boxes[surest]] = lengths[surest]
    lengths *= lengths == sizes[boxes]
    numbers = chain.from_iterable(chain.from_iterable(compress(given, lengths.tolist())))  # type: ignore[arg-type]
    points = only_present(np.fromiter(numbers, np.float64, 3 * lengths.sum()).reshape(-1, 3))
    if motions is not None:
        motions = motions.repeat(lengths, axis=0)
        points[:, :2] = points[:, :2] * motions[:, :2] + motions[:, 2:]
        points = only_present(points)
    ends, pulls = sizes.cumsum(), pulls.repeat(lengths)
    places, says = ramps((ends - sizes)[boxes], lengths), points[:, 2] * pulls
    terms = points[:, 0] * says, points[:, 1] * says, says, (says > 0) * pulls
    x, y, said, heard = (np.bincount(places, each, sizes.sum()) for each in terms)
    means = as_tuples(np.where(said > 0, [x / said, y / said, said / heard], 0.0).T)
    spans = zip(ends.tolist(), sizes.tolist(), strict=True)
    return [means[end - size : end] or None for end, size in spans]
