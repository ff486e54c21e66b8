"""The last stage: turns clusters into published boxes: calibrated, best first, in float32."""

from typing import Any, NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, Bools
from streamfuse.core.batch import Batch, Columns
from streamfuse.fusion.clusters import DISCARDED, Clusters
from streamfuse.fusion.gathering import Said, gather
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.method import Method
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.jit.kernel import kernel, step
from streamfuse.jit.sorting import sort_rows
from streamfuse.model.curves import NO_CURVE, Curves, look_up
from streamfuse.shapes.shape import put

# What the tracker says of a box, in a row of `Tracked.motion` and from CARRIED_TRACK in another.
# TRACK_LABEL is the short key of its track's label if that is not its own, and otherwise -1.
TRACK_ID, TRACK_LABEL, VELOCITY, MOTION = 0, 1, 2, 4
CARRIED_VALUE, CARRIED_QUALITY, CARRIED_LABEL, CARRIED_TRACK = range(4)
CARRIED_BOX = CARRIED_TRACK + MOTION
BY_SCORE, BY_VALUE = range(KEYS := 2)
NO_GROUP = -1


class Tracked(NamedTuple):
    """What the tracker adds to the clusters."""

    motion: F64  # by row of the clusters
    carried: F64  # boxes that no source supports, in the columns CARRIED_VALUE and on
    spans: I64  # by frame: its first carried row and the end of those
    relabelled: bool  # whether any box has a TRACK_LABEL


class Unranked(NamedTuple):
    """The fused boxes of one frame."""

    keys: F64
    hints: F64  # for `sort_rows`
    group: I64  # or NO_GROUP for a carried box
    row: I64  # of the clusters, or of the carried boxes


def rank(
    groups: Groups,
    clusters: Clusters,
    tracked: Tracked,
    method: Method,
    space: LabelSpace,
    said: Said | None = None,
) -> Batch:
    traced = tracked.relabelled or said is not None
    scoring = method.plan.curves, space.calibration, method.plan.quality_curves, space.places
    boxes, scores, quality, labels, members, carried, ids, velocities, rows, offsets = _rank(
        tuple(groups),
        tuple(clusters),
        tracked.motion,
        tracked.carried,
        tracked.spans,
        *scoring,
        traced,
    )
    columns: Columns = {
        "members": members,
        "carried": carried,
        "track_ids": ids,
        "velocities": velocities,
    }
    if method.graded:
        columns["quality"] = quality
    if tracked.relabelled:
        columns["track_label"] = np.where(rows < 0, -1, tracked.motion[rows, TRACK_LABEL])
    if said is not None:
        columns |= gather(rows, offsets, groups, clusters, said, method.plan)
    return Batch(boxes, scores, labels, space.names, columns, offsets)


@kernel
def _rank(
    given: Any,
    arrays: Any,
    motion: F64,
    carried: F64,
    spans: I64,
    curves: Curves,
    calibration: I32,
    quality_curves: I32,
    places: I64,
    traced: bool,
) -> tuple[F32, F32, F32, I32, I32, Bools, I64, F32, I64, I64]:
    """The fields and columns of the batch, as `rank` names them. `calibration` goes by label.

    Only if boxes are to be `traced` to their clusters does it list their rows.
    """
    groups, clusters = Groups(*given), Clusters(*arrays)  # plain tuples are passed sooner
    shape, frames, size = groups.shape, len(groups.frames) - 1, groups.largest + len(carried)
    total = len(carried)
    for row in range(groups.starts[groups.frames[frames]]):
        total += clusters.value[row] != DISCARDED
    boxes, labels = np.empty((total, len(shape)), np.float32), np.empty(total, np.int32)
    scores, quality = np.empty(total, np.float32), np.empty(total, np.float32)
    members = np.empty((total, clusters.members.shape[1]), np.int32)
    ids, velocities = np.empty(total, np.int64), np.empty((total, 2), np.float32)
    unseen, rows = np.zeros(total, np.bool_), np.empty(total * traced, np.int64)
    offsets, order, spare = (
        np.zeros(frames + 1, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
    )
    found = Unranked(
        np.empty((size, KEYS)), np.empty(size), np.empty(size, np.int64), np.empty(size, np.int64)
    )
    for frame in range(frames):
        count, to = 0, offsets[frame]
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            label = groups.label[group]
            curve = calibration[label], quality_curves[places[label]]
            for row in range(groups.starts[group], groups.starts[group + 1]):
                if clusters.value[row] != DISCARDED:
                    values = clusters.value[row], clusters.quality[row]
                    count = _enter(found, count, group, row, values, curves, curve)
        if len(carried):
            for row in range(spans[frame, 0], spans[frame, 1]):
                label = np.int32(carried[row, CARRIED_LABEL])
                curve = calibration[label], quality_curves[places[label]]
                values = carried[row, CARRIED_VALUE], carried[row, CARRIED_QUALITY]
                count = _enter(found, count, NO_GROUP, row, values, curves, curve)
        sort_rows(found.keys, found.hints, count, order, spare)
        for at in range(count):
            group, row = found.group[order[at]], found.row[order[at]]
            scores[to] = -found.keys[order[at], BY_SCORE]
            if traced:
                rows[to] = -1 if group == NO_GROUP else row
            if group == NO_GROUP:
                for number in range(len(shape)):
                    boxes[to, number] = carried[row, CARRIED_BOX + number]
                quality[to], labels[to] = carried[row, CARRIED_QUALITY], carried[row, CARRIED_LABEL]
                for source in range(members.shape[1]):
                    members[to, source] = -1
                unseen[to] = True
                _name_track(carried[row, CARRIED_TRACK:], ids, velocities, to)
            else:
                put(boxes, to, shape.at(clusters.boxes, row))
                quality[to], labels[to] = clusters.quality[row], groups.label[group]
                _name_members(groups, group, clusters.members, row, members, to)
                if len(groups.ages):
                    unseen[to] = _leave_out_held(groups.ages[frame], members[to])
                _name_track(motion[row], ids, velocities, to)
            to += 1
        offsets[frame + 1] = to
    return boxes, scores, quality, labels, members, unseen, ids, velocities, rows, offsets


@step
def score_of(value: float, curves: Curves, curve: int) -> float:
    return value if curve == NO_CURVE else look_up(curves, curve, value)[0]


@step
def _enter(
    found: Unranked,
    at: int,
    group: int,
    row: int,
    values: tuple[float, float],
    curves: Curves,
    curve: tuple[int, int],
) -> int:
    """Add a box, and return the next place. The pairs are for its value and its quality.

    The quality ranks best, so the score is made of that wherever it has a curve.
    """
    value, chosen = (values[0], curve[0]) if curve[1] == NO_CURVE else (values[1], curve[1])
    score = score_of(value, curves, chosen)
    found.keys[at, BY_SCORE], found.keys[at, BY_VALUE], found.hints[at] = -score, -value, -score
    found.group[at], found.row[at] = group, row
    return at + 1


@step
def _name_members(groups: Groups, group: int, members: I32, row: int, out: I32, to: int) -> None:
    """Give each member as its position among its own source's detections."""
    first, rows = groups.starts[group], len(groups.position)
    for source in range(members.shape[1]):
        member = members[row, source]
        at = first + max(member, 0)
        # Without a branch: all bits are set where the member is -1.
        out[to, source] = groups.position[at - rows * (at >= rows)] | member >> 31


@step
def _leave_out_held(ages: F64, members: I32) -> bool:
    """Their positions are in an earlier frame's report. Returns whether no member is left."""
    unseen = True
    for source in range(len(members)):
        if ages[source]:
            members[source] = -1
        unseen &= members[source] < 0
    return unseen


@step
def _name_track(motion: F64, ids: I64, velocities: F32, to: int) -> None:
    ids[to] = int(motion[TRACK_ID])
    velocities[to, 0], velocities[to, 1] = motion[VELOCITY], motion[VELOCITY + 1]
