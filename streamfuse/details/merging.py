"""From the attributes and key points of fused boxes' members to their own.

The arguments go by member. `boxes` has each one's fused box, of which there are `count`. It rises,
and a box's surest member comes first.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import (
    SOURCE_TRACK_IDS,
    TRACK_ID,
    Attributes,
    Keypoints,
    Skeletons,
    only_present,
)
from streamfuse.core.runs import ramps


def merged_attributes(
    count: int, boxes: I64, sources: I64, names: Sequence[str], frames: Iterable[list[Attributes]]
) -> list[Attributes]:
    """The union. Of two values the surer member's stands, unless it is null.

    `sources` are positions in `names`. `frames` gives the attributes of one frame's members at a
    time, so that no others need be unpacked.
    """
    merged: list[Any] = [None] * count
    by_name = np.argsort(np.array(names, object)).argsort()[sources]
    order = (boxes * len(names) + by_name).argsort(kind="stable").tolist()
    box_of, source_of, start = boxes.tolist(), np.array(names, object)[sources].tolist(), 0
    for given in frames:
        stop, unions = start + len(given), []
        for box, own in zip(box_of[start:stop], given, strict=True):
            if (union := merged[box]) is None:
                merged[box] = union = own.copy()
                unions.append(union)
            else:
                for name in own:
                    if union.get(name) is None:
                        union[name] = own[name]
        # An id means nothing apart from its source, and the surest source changes.
        tracked = [union for union in unions if TRACK_ID in union]
        for union in tracked:
            del union[TRACK_ID]
            union[SOURCE_TRACK_IDS] = {}
        for at in order[start:stop] if tracked else ():
            if TRACK_ID in (own := given[at - start]):
                merged[box_of[at]][SOURCE_TRACK_IDS][source_of[at]] = own[TRACK_ID]
        start = stop
    return [{} if union is None else union for union in merged]


@np.errstate(all="ignore")
def merged_keypoints(
    count: int, boxes: I64, pulls: F64, given: Skeletons, own: I64, motions: F64 | None
) -> list[Keypoints | None]:
    """Of the members whose skeleton has as many points as the surest's.

    `own` has each member's place in `given`. A row of `motions` scales its x and y, and then
    shifts them.
    """
    lengths = np.array(given.lengths, np.int64)
    starts, lengths = (lengths.cumsum() - lengths)[own], lengths[own]
    [posed], sizes = lengths.nonzero(), np.zeros(count, np.int64)
    surest = posed[boxes[posed].searchsorted(boxes[posed])]
    sizes[boxes[surest]] = lengths[surest]
    lengths *= lengths == sizes[boxes]
    points = only_present(given.points.take(ramps(starts, lengths), axis=0))
    if motions is not None:
        motions = motions.repeat(lengths, axis=0)
        points[:, :2] = points[:, :2] * motions[:, :2] + motions[:, 2:]
        points = only_present(points)
    ends, pulls = sizes.cumsum(), pulls.repeat(lengths)
    places, says = ramps((ends - sizes)[boxes], lengths), points[:, 2] * pulls
    terms = points[:, 0] * says, points[:, 1] * says, says, (says > 0) * pulls
    x, y, said, heard = (np.bincount(places, each, sizes.sum()) for each in terms)
    means = np.where(said > 0, [x / said, y / said, said / heard], 0.0).T
    return Skeletons(sizes.tolist(), means.tobytes()).lists()
