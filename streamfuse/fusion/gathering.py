"""Gives each ranked box the details of its members, held ones too."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I32, I64
from streamfuse.core.batch import Columns
from streamfuse.core.details import KINDS, Details, Mask, Skeletons, column_of
from streamfuse.details.joining import JOINED
from streamfuse.details.masking import STILL, Canvas, Layer, Members, merged_masks
from streamfuse.details.merging import merged_attributes, merged_ids, merged_keypoints
from streamfuse.fusion.clusters import TINY, Clusters
from streamfuse.fusion.groups import QUALITY, Groups
from streamfuse.fusion.plan import Plan
from streamfuse.shapes.catalog import envelopes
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
    if not (kinds := _kinds(reports, in_image=plan.shape_name != "floor")):
        return {}
    members = _members(rows, offsets, groups, clusters, said.weights * heard)
    pieces = _pieces(groups, said.unmoved, members.row) if plan.shape_name == "box" else {}
    motions = None
    # A 3D box does not move in the image that its mask or its key points are of.
    if len(groups.ages) and kinds != ["attributes"] and plan.shape_name != "box3d":
        motions = _motions(members, said.unmoved, groups)
    columns: dict[str, list[Any]] = {}
    count, box = len(rows), members.box
    sent = _Sent(reports, said.weights.shape[1], members, groups.position[members.row], pieces)
    named = count, box, members.source, [*plan.sources]
    if any(each and each.kept_attributes for each in reports):
        columns["attributes"] = merged_attributes(*named, sent.by_frame("attributes", {}))
    elif "attributes" in kinds:
        columns["attributes"] = merged_ids(*named, sent.entries("track_ids"))
    if "masks" in kinds:
        masks = column_of(sent.entries("masks"))
        columns["masks"] = _masks(count, members, masks, reports, said, groups, motions)
    if "keypoints" in kinds:
        columns["keypoints"] = merged_keypoints(count, box, members.pull, *sent.points(), motions)
    return {kind: column_of(column) for kind, column in columns.items()}


def _kinds(reports: list[Details | None], in_image: bool) -> list[str]:
    given = [*filter(None, reports)]
    found = (
        any(each.kept_attributes or each.track_ids for each in given),
        in_image and any(each.masks for each in given),
        in_image and any(each.kept_keypoints for each in given),
    )
    return [*compress(KINDS, found)]


@dataclass(slots=True)
class _Sent:
    """Finds what each member was sent with. `reports` has an entry for each frame and source."""

    reports: list[Details | None]
    sources: int
    members: _Members
    positions: I32  # by member: its own in its report
    pieces: dict[int, list[int]]

    def by_frame(self, kind: str, blank: Any) -> Iterator[list[Any]]:
        """The entries of each frame's members."""
        firsts = range(0, len(self.reports) + 1, self.sources)
        bounds = (self.members.report // self.sources).searchsorted(np.arange(len(firsts)))
        sources, positions = self.members.source.tolist(), self.positions.tolist()
        for first, (start, stop) in zip(firsts, pairwise(bounds.tolist()), strict=False):
            lists = [
                each and getattr(each, kind) for each in self.reports[first : first + self.sources]
            ]
            places = zip(sources[start:stop], positions[start:stop], strict=True)
            entries = [its[at] if (its := lists[source]) else blank for source, at in places]
            for member in self.pieces.keys() & range(start, stop) if self.pieces else ():
                if its := lists[sources[member]]:
                    entries[member - start] = self._joined(kind, member, its)
            yield entries

    def entries(self, kind: str) -> list[Any]:
        """By member, or None."""
        return [*chain.from_iterable(self.by_frame(kind, None))]

    def points(self) -> tuple[Skeletons, I64]:
        """All key points, after a box that has none; and each member's place among them."""
        parts = [(each and each.skeletons) or Skeletons([], b"") for each in self.reports]
        ends, report = np.cumsum([1, *(len(each.lengths) for each in parts)]), self.members.report
        places = (ends[report] + self.positions) * (ends[1:] > ends[:-1])[report]
        lists, joined = cache(lambda report: parts[report].lists()), list[Any]()
        for member in self.pieces:
            if its := lists(report.item(member)):
                places[member] = ends[-1] + len(joined)
                joined.append(self._joined("keypoints", member, its))
        parts.append(Skeletons.of_lists(joined))
        lengths = [0, *chain.from_iterable([each.lengths for each in parts])]
        return Skeletons(lengths, b"".join([each.data for each in parts])), places

    def _joined(self, kind: str, member: int, entries: list[Any]) -> Any:
        pieces = [entries[at] for at in self.pieces[member] if entries[at] is not None]
        return JOINED[kind](pieces) if pieces else None


def _members(rows: I64, offsets: I64, groups: Groups, clusters: Clusters, weights: F64) -> _Members:
    [seen] = (rows >= 0).nonzero()
    rows, frames = rows[seen], offsets.searchsorted(seen, side="right") - 1
    within, starts = clusters.members.take(rows, axis=0), groups.starts[: groups.frames[-1] + 1]
    row = starts[starts.searchsorted(rows, side="right") - 1, None] + within
    row %= max(len(groups.position), 1)
    pull, sources = weights.take(frames, axis=0), weights.shape[1]
    counts = (within >= 0) & (pull > 0)
    pull[counts] *= np.maximum(groups.values[row[counts], QUALITY], TINY)
    # The order of the rows breaks ties, and goes by the boxes before it goes by their sources.
    order = (np.lexsort([row, -pull]) + sources * np.arange(len(seen))[:, None]).ravel()
    order = order[counts.take(order)]
    at, source = np.divmod(order, sources)
    return _Members(
        seen[at], source, frames[at] * sources + source, row.take(order), pull.take(order)
    )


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
    return np.where(groups.ages.take(members.report)[:, None], motions, STILL)


def _masks(
    count: int,
    members: _Members,
    masks: NDArray[np.object_],
    reports: list[Any],
    said: Said,
    groups: Groups,
    motions: F64 | None,
) -> list[Mask | None]:
    sources = said.weights.shape[1]
    canvases = [
        Canvas(filter(None, reports[at : at + sources])) for at in range(0, len(reports), sources)
    ]
    [having] = masks.astype(np.bool_).nonzero()
    masks, sent_in, rows = masks[having], members.report[having], members.row[having]
    layers = np.full(len(reports), None)
    for report in set(sent_in.tolist()):
        canvas, image = canvases[report // sources], None
        if held := motions is not None and bool(groups.ages.item(report)):
            own = sent_in == report
            before = envelopes(said.unmoved[rows[own]])
            in_fractions = abs(before).max() < REACH
            image = (1, 1) if in_fractions else canvas.image_by(masks[own].tolist(), before)
        layers[report] = Layer(canvas, reports[report].extent, held, image)
    boxes, pulls = members.box[having], members.pull[having]
    motions = None if motions is None else motions[having]
    return merged_masks(
        count, Members(masks.tolist(), layers[sent_in].tolist(), boxes, pulls, motions)
    )
