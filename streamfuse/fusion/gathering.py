"""Gives each ranked box the details of its members, held ones too."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Columns
from streamfuse.core.details import KINDS, Details, Mask, column_of
from streamfuse.details.joining import JOINED
from streamfuse.details.masking import Canvas, Member, merged_masks
from streamfuse.details.merging import merged_attributes, merged_keypoints
from streamfuse.fusion.clusters import TINY, Clusters
from streamfuse.fusion.groups import QUALITY, Groups
from streamfuse.fusion.plan import Plan
from streamfuse.shapes.catalog import envelopes
from streamfuse.shapes.planes import affine
from streamfuse.shapes.units import REACH

# More equal boxes than this are placeholders, and joining each to all would take long.
MOST_PIECES = 16


@dataclass(slots=True)
class Said:
    """What a batch has of details."""

    details: NDArray[np.object_]  # by frame and source
    weights: F64  # likewise
    unmoved: F64  # by row of the groups: its box before any forecast


@dataclass(slots=True)
class _Members:
    """The members that have details, with each fused box's together and its surest first."""

    box: I64
    source: I64
    report: I64  # counts the sources of each frame in turn
    row: I64  # of the groups
    pull: F64


def gather(
    rows: I64, offsets: I64, groups: Groups, clusters: Clusters, said: Said, plan: Plan
) -> Columns:
    """The columns of details. `rows` has each fused box's among the clusters, or -1."""
    heard = said.details.astype(np.bool_) & (said.weights > 0)
    reports = np.where(heard, said.details, np.array(None)).ravel().tolist()
    # On a floor, members lie in the images of different cameras.
    kinds = ("attributes",) if plan.shape_name == "floor" else KINDS
    lists = {kind: [each and getattr(each, kind) for each in reports] for kind in kinds}
    if not (lists := {kind: by_report for kind, by_report in lists.items() if any(by_report)}):
        return {}
    members = _members(rows, offsets, groups, clusters, said.weights * heard)
    pieces = _pieces(groups, said.unmoved, members.row) if plan.shape_name == "box" else {}
    sent_in, sent_at = members.report.tolist(), groups.position[members.row].tolist()
    entries: dict[str, list[Any]] = {}
    for kind, by_report in lists.items():
        places = zip(sent_in, sent_at, strict=True)
        entries[kind] = [(its := by_report[report]) and its[at] for report, at in places]
        for member, positions in pieces.items():
            if its := by_report[sent_in[member]]:
                entries[kind][member] = JOINED[kind]([its[at] for at in positions if its[at]])

    motions = None
    # A 3D box does not move in the image that its mask or its key points are of.
    if len(groups.ages) and lists.keys() - {"attributes"} and plan.shape_name != "box3d":
        motions = _motions(members, said.unmoved, groups)
    columns: dict[str, list[Any]] = {}
    if "attributes" in entries:
        names = np.array([*plan.sources], object)[members.source].tolist()
        own = entries["attributes"]
        columns["attributes"] = merged_attributes(len(rows), members.box.tolist(), names, own)
    if "masks" in entries:
        columns["masks"] = _masks(
            len(rows), members, entries["masks"], reports, said, groups, motions
        )
    if "keypoints" in entries:
        own = entries["keypoints"]
        columns["keypoints"] = merged_keypoints(len(rows), members.box, members.pull, own, motions)
    return {kind: column_of(column) for kind, column in columns.items()}


def _members(rows: I64, offsets: I64, groups: Groups, clusters: Clusters, weights: F64) -> _Members:
    [seen] = (rows >= 0).nonzero()
    frames, within = offsets.searchsorted(seen, side="right") - 1, clusters.members[rows[seen]]
    at, source = np.nonzero((within >= 0) & (weights[frames] > 0))
    starts = groups.starts[: groups.frames[-1] + 1]
    row = starts[starts.searchsorted(rows[seen], side="right") - 1][at] + within[at, source]
    row %= max(len(groups.position), 1)
    box, report = seen[at], frames[at] * weights.shape[1] + source
    pull = weights.take(report) * np.maximum(groups.values[row, QUALITY], TINY)
    # The order of the rows breaks ties, and goes by the boxes before it goes by their sources.
    order = np.lexsort([row, -pull, box])
    return _Members(box, source[order], report[order], row[order], pull[order])


def _pieces(groups: Groups, boxes: F64, rows: I64) -> dict[int, list[int]]:
    """For each of `rows` that is one piece of an object, its own position and then the others'.

    Learning has given all of a source's pieces the same box, and only one can be the member.
    """
    starts = groups.starts[: groups.frames[-1] + 1]
    group = np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])
    source, boxes = groups.source[: len(group)], boxes[: len(group)]
    # Sorting one number that equal rows share is quick, and shows that most frames have none.
    mixed = boxes[:, 0] + np.pi * boxes[:, 3] + np.e * source + np.euler_gamma * group
    ascending = np.sort(mixed)
    if not len(repeated := ascending[1:][ascending[1:] == ascending[:-1]]):
        return {}
    suspect = np.isin(mixed, repeated)
    keys = np.column_stack([group, source, boxes])
    alike = defaultdict(list)
    for key, at in zip(keys[suspect], groups.position[: len(group)][suspect].tolist(), strict=True):
        alike[key.tobytes()].append(at)
    found = {}
    for member in np.flatnonzero(suspect[rows]).tolist():
        own, positions = int(groups.position[rows[member]]), alike[keys[rows[member]].tobytes()]
        if 1 < len(positions) <= MOST_PIECES:
            found[member] = [own, *(at for at in positions if at != own)]
    return found


def _motions(members: _Members, unmoved: F64, groups: Groups) -> F64:
    """By member: the scales and then the shifts, in x and y, that took its box to this frame."""
    before, after = envelopes(unmoved[members.row]), envelopes(groups.boxes[members.row])
    scale = (after[:, 2:] - after[:, :2]) / (before[:, 2:] - before[:, :2])
    motions = np.hstack([scale, after[:, :2] - scale * before[:, :2]])
    return np.where(groups.ages.take(members.report)[:, None], motions, (1.0, 1.0, 0.0, 0.0))


def _masks(
    count: int,
    members: _Members,
    masks: list[Mask | None],
    reports: list[Details],
    said: Said,
    groups: Groups,
    motions: F64 | None,
) -> list[Mask | None]:
    sources = said.weights.shape[1]
    canvases = [
        Canvas(filter(None, reports[at : at + sources])) for at in range(0, len(reports), sources)
    ]
    boxes, laid_on = [list[Member]() for _ in range(count)], canvases[:1] * count
    held = defaultdict[int, list[tuple[Member, int]]](list)
    columns = members.box.tolist(), members.report.tolist(), members.pull.tolist(), masks
    for at, (box, report, pull, mask) in enumerate(zip(*columns, strict=True)):
        if mask:
            boxes[box].append(member := Member(mask, pull, reports[report].extent))
            laid_on[box] = canvases[report // sources]
            if motions is not None and groups.ages.item(report):
                member.motion = affine(*motions[at])
                held[report].append((member, members.row[at]))
    for report, pairs in held.items():
        its, before = [member for member, _ in pairs], said.unmoved[[row for _, row in pairs]]
        before, canvas = envelopes(before), canvases[report // sources]
        image = (1, 1) if abs(before).max() < REACH else canvas.image_by(its, before)
        for member in its:
            member.image = image
    return merged_masks(boxes, laid_on)
