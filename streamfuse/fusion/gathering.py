"""Gives each ranked box the details of its members, held ones too."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Columns
from streamfuse.core.details import KINDS, column_of
from streamfuse.details.merging import (
    Canvas,
    Member,
    merged_attributes,
    merged_keypoints,
    merged_masks,
)
from streamfuse.fusion.clusters import TINY, Clusters
from streamfuse.fusion.groups import QUALITY, Groups
from streamfuse.fusion.plan import Plan
from streamfuse.shapes.catalog import envelopes
from streamfuse.shapes.planes import affine
from streamfuse.shapes.units import REACH


class Said(NamedTuple):
    """What a batch has of details."""

    details: NDArray[np.object_]  # by frame and source
    weights: F64  # likewise
    unmoved: F64  # by row of the groups: its box before any forecast


def gather(
    rows: I64, offsets: I64, groups: Groups, clusters: Clusters, said: Said, plan: Plan
) -> Columns:
    """The columns of details. `rows` has each fused box's among the clusters, or -1."""
    weights = said.weights
    details = np.where(weights > 0, said.details, np.array(None))
    reports = [[each for each in frame if each] for frame in details.tolist()]
    kinds = {kind for kind in KINDS if any(getattr(d, kind) for each in reports for d in each)}
    if plan.shape_name == "floor":  # Its members lie in the images of different cameras.
        kinds &= {"attributes"}
    frames = np.arange(len(weights)).repeat(np.diff(offsets))
    canvases = [*map(Canvas, reports)] if "masks" in kinds else []
    # A 3D box does not move in the image that its mask or its key points are of.
    moves = kinds - {"attributes"} and len(groups.ages) and plan.shape_name != "box3d"
    ends = (envelopes(said.unmoved), envelopes(groups.boxes)) if moves else None

    names, boxes = tuple(plan.sources), [list[Member]() for _ in range(len(rows))]
    for box, frame, source, row, position, pull in _surest_first(
        rows, frames, groups, clusters, weights
    ):
        if its := details[frame, source]:
            boxes[box].append(member := Member(names[source], its, position, pull))
            if ends and groups.ages[frame, source]:
                member.motion = _motion(ends[0][row], ends[1][row])
                member.in_fractions = abs(ends[0][row]).max() < REACH
    columns: Columns = {}
    if "attributes" in kinds:
        columns["attributes"] = column_of([*map(merged_attributes, boxes)])
    if "masks" in kinds:
        columns["masks"] = column_of(merged_masks(boxes, [canvases[at] for at in frames.tolist()]))
    if "keypoints" in kinds:
        columns["keypoints"] = column_of([*map(merged_keypoints, boxes)])
    return columns


def _surest_first(
    rows: I64, frames: I64, groups: Groups, clusters: Clusters, weights: F64
) -> "zip[tuple[int, int, int, int, int, float]]":
    """Each member's fused box, frame, source, row of the groups, position and pull."""
    box, source = np.nonzero((clusters.members[rows] >= 0) & (rows >= 0)[:, None])
    starts, cluster, frame = groups.starts[: groups.frames[-1] + 1], rows[box], frames[box]
    row = starts[starts.searchsorted(cluster, side="right") - 1] + clusters.members[cluster, source]
    row %= len(groups.position)
    pull = weights[frame, source] * np.maximum(groups.values[row, QUALITY], TINY)
    # The order of the rows breaks ties, and goes by the boxes before it goes by their sources.
    order = np.lexsort([row, -pull])
    columns = box, frame, source, row, groups.position[row], pull
    return zip(*(column[order].tolist() for column in columns), strict=True)


def _motion(before: F64, after: F64) -> F64:
    """The matrix that takes one upright box to another."""
    scale = (after[2:] - after[:2]) / (before[2:] - before[:2])
    return affine(*scale, *(after[:2] - scale * before[:2]))
