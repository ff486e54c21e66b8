"""From the details of a fused box's members to its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from streamfuse.core import runs
from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import (
    SOURCE_TRACK_IDS,
    TRACK_ID,
    Attributes,
    Details,
    Extent,
    Keypoints,
    Mask,
    only_present,
)
from streamfuse.core.errors import InputError
from streamfuse.core.masks import warped_edges
from streamfuse.details.moving import moved_points, stretching
from streamfuse.details.voting import QUORUM, Ballot, voted

# The masks of so many boxes are unpacked at a time.
AT_ONCE = 256
# Once resampling has given a frame's masks so many edges, those that still need it are lost.
MOST_EDGES = 1 << 23


@dataclass(slots=True)
class Member:
    """One box of a report.

    If it is held, `motion` is the matrix that took it to this frame, in pixels or `in_fractions`.
    """

    source: str
    details: Details
    position: int
    pull: float
    motion: F64 | None = None
    in_fractions: bool = False


# Those of one fused box, surest first.
Members = Sequence[Member]


class Canvas:
    """What one frame's masks are laid on: its image, or else the largest that they cover."""

    def __init__(self, reports: Iterable[Details]) -> None:
        masked = [each for each in reports if each.masks and any(each.masks)]
        sizes = [(each, {mask.size for mask in each.masks or () if mask}) for each in masked]
        stated = [each.image for each in masked if each.image]
        plain = [size[::-1] for each, its in sizes if not each.extent for size in its]
        self.image = max(
            stated or plain, key=lambda size: (size[0] * size[1], size), default=(1, 1)
        )
        extents = [each.extent for each in masked if each.extent and not stated]
        width, height = map(max, zip(self.image, *extents, strict=True))
        self.extent: Extent = width, height
        # An image that is too large for a mask gets a coarser one.
        fits = (
            runs.LONGEST_SIDE / max(width, height),
            (runs.MOST_PIXELS / 2 / width / height) ** 0.5,
        )
        scale = 1 if runs.can_hold((ceil(height), ceil(width))) else min(fits)
        self.size = max(round(height * scale), 1), max(round(width * scale), 1)
        self._edges = 0

    def has_in_place(self, member: Member, mask: Mask) -> bool:
        extent = member.details.extent or self.image
        return mask.size == self.size and extent == self.extent and member.motion is None

    def placed(self, member: Member, mask: Mask, edges: I64) -> I64:
        if self.has_in_place(member, mask):
            return edges
        if self._edges >= MOST_EDGES:
            return edges[:0]
        # Boxes in fractions have their masks on an image of 1 by 1.
        image, whole = [(1, 1)] * 2 if member.in_fractions else (self.image, self.extent)
        matrix = stretching(mask.size, member.details.extent or image)
        if member.motion is not None:
            matrix = member.motion @ matrix
        matrix[:2] *= [[self.size[1] / whole[0]], [self.size[0] / whole[1]]]
        try:
            edges = warped_edges(edges, mask.size[0], matrix, self.size)
        except InputError:
            return edges[:0]
        self._edges += len(edges)
        return edges


def merged_attributes(members: Members) -> Attributes:
    """The union. Of two values the surer member's stands, unless it is null."""
    merged: Attributes = {}
    ids = {}
    for member in members:
        own = member.details.attributes and member.details.attributes[member.position]
        for name, value in own.items() if own else ():
            if name == TRACK_ID:
                # It means nothing apart from its source, and the surest source changes.
                ids[member.source] = value
            elif merged.get(name) is None:
                merged[name] = value
    if ids:
        merged[SOURCE_TRACK_IDS] = dict(sorted(ids.items()))
    return merged


def merged_keypoints(members: Members) -> Keypoints | None:
    """Of the members whose skeleton has as many points as the surest's."""
    skeletons: list[Keypoints] = []
    pulls = []
    for member in members:
        own = member.details.keypoints and member.details.keypoints[member.position]
        if own and (not skeletons or len(own) == len(skeletons[0])):
            skeletons.append(own if member.motion is None else moved_points(own, member.motion))
            pulls.append([member.pull])
    if not skeletons:
        return None
    points = only_present(np.array(skeletons, np.float64))
    says = points[..., 2] * pulls
    points[..., :2] *= says[..., None]
    points[..., 2] = says
    sums = points.sum(axis=0)
    heard = np.column_stack([sums[:, 2], sums[:, 2], ((says > 0) * pulls).sum(axis=0)])
    return list(map(tuple, (sums / np.where(heard > 0, heard, 1)).tolist()))


def merged_masks(boxes: Sequence[Members], canvases: Sequence[Canvas]) -> list[Mask | None]:
    """`canvases` go by box."""
    parts = (slice(at, at + AT_ONCE) for at in range(0, len(boxes), AT_ONCE))
    return [mask for part in parts for mask in _merged_masks(boxes[part], canvases[part])]


def _merged_masks(boxes: Sequence[Members], canvases: Sequence[Canvas]) -> list[Mask | None]:
    sent = [
        [(m, mask) for m in members if m.details.masks and (mask := m.details.masks[m.position])]
        for members in boxes
    ]
    unpacked = iter(runs.edges_of([mask for pairs in sent for _, mask in pairs]))
    masks: list[Mask | None] = [None] * len(boxes)
    polls: dict[int, list[Ballot]] = {}
    for box, (pairs, canvas) in enumerate(zip(sent, canvases, strict=True)):
        voters = [(*pair, e) for pair in pairs if (e := next(unpacked)) is not None and len(e)]
        if not voters:
            continue
        surest, mask, _ = voters[0]
        # If the others together have no quorum, it decides every pixel.
        if surest.pull >= (1 - QUORUM) * sum(member.pull for member, _, _ in voters):
            if canvas.has_in_place(surest, mask):
                masks[box] = mask
                continue
            voters = voters[:1]
        placed = ((canvas.placed(*voter), voter[0].pull) for voter in voters)
        if ballots := [ballot for ballot in placed if len(ballot[0])]:
            polls[box] = ballots
    # Where masks share no pixel, the surest is better than none.
    won = zip(voted([*polls.values()]), polls.values(), strict=True)
    edges = [each if len(each) else ballots[0][0] for each, ballots in won]
    for box, mask in zip(
        polls, runs.masks_of(edges, [canvases[at].size for at in polls]), strict=True
    ):
        masks[box] = mask
    return masks
