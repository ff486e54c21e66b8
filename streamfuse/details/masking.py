"""From the masks of a fused box's members to its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from streamfuse.core import runs
from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import Details, Extent, Mask
from streamfuse.core.errors import InputError
from streamfuse.core.masks import warped_edges
from streamfuse.details.moving import stretching
from streamfuse.details.voting import QUORUM, Ballot, voted

# The masks of so many boxes are unpacked at a time.
AT_ONCE = 256
# Once resampling has given a frame's masks so many edges, those that still need it are lost.
MOST_EDGES = 1 << 23
# An unstated image is measured by so many masks. They fit their boxes only to within this factor.
MEASURED, LOOSE = 5, 1.2


@dataclass(slots=True)
class Member:
    """The mask of one box of a report.

    Attributes:
        extent: as in its report's `Details`.
        motion: if it is held, the matrix that took its box to this frame.
        image: the image in the unit of that matrix, if that is not the canvas's pixels.
    """

    mask: Mask
    pull: float
    extent: Extent | None = None
    motion: F64 | None = None
    image: Extent | None = None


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
        self._edges, self._guessed = 0, not (stated or extents)

    def image_by(self, members: Members, boxes: F64) -> Extent | None:
        """The image's size, if nobody stated it and these masks' `boxes` show it to be another.

        A mask ends about where its box does, so the two ends are as far apart as their units.
        """
        masks = [member.mask for member in members[:MEASURED]] if self._guessed else []
        sizes = []
        for mask, edges, box in zip(masks, runs.edges_of(masks), boxes, strict=False):
            if edges is not None and len(edges := runs.united(edges[::2], edges[1::2])):
                columns, _, bottoms = runs.by_column(edges, mask.size[0])
                sizes.append(box[2:] / (columns[-1] + 1, bottoms.max()) * mask.size[::-1])
        if not sizes or not (size := np.median(sizes, axis=0)).min() > 0:
            return None
        ratio = size / self.image
        return tuple(size.tolist()) if max(*ratio, *1 / ratio) > LOOSE else None

    def has_in_place(self, member: Member) -> bool:
        extent = member.extent or self.image
        return member.mask.size == self.size and extent == self.extent and member.motion is None

    def placed(self, member: Member, edges: I64) -> I64:
        if self.has_in_place(member):
            return edges
        if self._edges >= MOST_EDGES:
            return edges[:0]
        mask, whole = member.mask, member.image or self.extent
        matrix = stretching(mask.size, member.extent or member.image or self.image)
        if member.motion is not None:
            matrix = member.motion @ matrix
        matrix[:2] *= [[self.size[1] / whole[0]], [self.size[0] / whole[1]]]
        try:
            edges = warped_edges(edges, mask.size[0], matrix, self.size)
        except InputError:
            return edges[:0]
        self._edges += len(edges)
        return edges


def merged_masks(boxes: Sequence[Members], canvases: Sequence[Canvas]) -> list[Mask | None]:
    """`canvases` go by box."""
    parts = (slice(at, at + AT_ONCE) for at in range(0, len(boxes), AT_ONCE))
    return [mask for part in parts for mask in _merged_masks(boxes[part], canvases[part])]


def _merged_masks(boxes: Sequence[Members], canvases: Sequence[Canvas]) -> list[Mask | None]:
    unpacked = iter(runs.edges_of([member.mask for members in boxes for member in members]))
    masks: list[Mask | None] = [None] * len(boxes)
    polls: dict[int, list[Ballot]] = {}
    for box, (members, canvas) in enumerate(zip(boxes, canvases, strict=True)):
        voters = [(each, e) for each in members if (e := next(unpacked)) is not None and len(e)]
        if not voters:
            continue
        surest = voters[0][0]
        # If the others together have no quorum, it decides every pixel.
        if surest.pull >= (1 - QUORUM) * sum(member.pull for member, _ in voters):
            if canvas.has_in_place(surest):
                masks[box] = surest.mask
                continue
            voters = voters[:1]
        placed = ((canvas.placed(member, edges), member.pull) for member, edges in voters)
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
