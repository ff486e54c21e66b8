"""From the attributes and key points of fused boxes' members to their own.

The arguments go by member. `boxes` has each one's fused box, of which there are `count`. It rises,
and a box's surest member comes first.
"""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec import UNSET

from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import (
    SOURCE_TRACK_IDS,
    TRACK_ID,
    Attributes,
    Keypoints,
    Skeletons,
    column_of,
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
    box_of, ids, start = boxes.tolist(), None, 0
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
        if [union.pop(TRACK_ID) for union in unions if TRACK_ID in union]:
            ids = ids or [UNSET] * len(boxes)
            ids[start:stop] = [own.get(TRACK_ID, UNSET) for own in given]
        start = stop
    merged = [{} if union is None else union for union in merged]
    if ids:
        for union, its in zip(merged, _ids(count, boxes, sources, names, ids, UNSET), strict=True):
            if its:
                union[SOURCE_TRACK_IDS] = its
    return merged


def merged_ids(
    count: int, boxes: I64, sources: I64, names: Sequence[str], ids: list[int | None]
) -> list[Attributes]:
    """As `merged_attributes`, of members that have no attribute but a track id."""
    by_box = _ids(count, boxes, sources, names, ids, None)
    return [{SOURCE_TRACK_IDS: its} if its else its for its in by_box]


def _ids(
    count: int, boxes: I64, sources: I64, names: Sequence[str], ids: list[Any], absent: Any
) -> list[Attributes]:
    """By source, since an id means nothing apart from that, and the surest source changes."""
    found: list[Attributes] = [{} for _ in range(count)]
    column = column_of(ids)
    for source, name in sorted(enumerate(names), key=itemgetter(1)):
        [own] = (sources == source).nonzero()
        for box, id in zip(boxes[own].tolist(), column[own].tolist(), strict=True):
            if id is not absent:
                found[box][name] = id
    return found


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
