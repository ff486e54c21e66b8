"""From the masks of a fused box's members to its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from streamfuse.core import runs
from streamfuse.core.arrays import F64, I64
from streamfuse.core.details import Details, Extent, Mask
from streamfuse.details.voting import QUORUM, voted

# The masks of so many boxes are unpacked at a time.
AT_ONCE = 128
# Once resampling has given a frame's masks so many edges, those that still need it are lost.
MOST_EDGES = 1 << 23
# An unstated image is measured by so many masks. They fit their boxes only to within this factor.
MEASURED, LOOSE = 5, 1.2
# The motion of a box that stays where it is.
STILL = 1.0, 1.0, 0.0, 0.0


class Canvas:
    """What one frame's masks are laid on: its image, or else the largest that they cover.

    Attributes:
        edges: how many resampling has made so far.
    """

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
        self.edges, self._guessed = 0, not (stated or extents)

    def image_by(self, masks: Sequence[Mask], boxes: F64) -> Extent | None:
        """The image's size, if nobody stated it and these masks' `boxes` show it to be another.

        A mask ends about where its box does, so the two ends are as far apart as their units.
        """
        masks = masks[:MEASURED] if self._guessed else []
        sizes = []
        for mask, edges, box in zip(masks, runs.edges_of(masks), boxes, strict=False):
            if edges is not None and len(edges := runs.united(edges[::2], edges[1::2])):
                columns, _, bottoms = runs.by_column(edges, mask.size[0])
                sizes.append(box[2:] / (columns[-1] + 1, bottoms.max()) * mask.size[::-1])
        if not sizes or not (size := np.median(sizes, axis=0)).min() > 0:
            return None
        ratio = size / self.image
        return tuple(size.tolist()) if max(*ratio, *1 / ratio) > LOOSE else None


class Layer:
    """How the masks of one report lie on their canvas.

    Attributes:
        extent: as in its `Details`.
        image: if it is held, the image in the unit of its boxes, unless that is the canvas's.
        in_place: the size of those that need no resampling, if there can be any.
    """

    def __init__(
        self, canvas: Canvas, extent: Extent | None, held: bool = False, image: Extent | None = None
    ) -> None:
        self.canvas, self.extent, self.image = canvas, extent, image
        fits = not held and (extent or canvas.image) == canvas.extent
        self.in_place = canvas.size if fits else None

    def scales(self, size: runs.Size) -> tuple[float, ...]:
        """In x and y: from a mask's pixels to the boxes' unit, and from that to the canvas."""
        canvas = self.canvas
        covered, whole = self.extent or self.image or canvas.image, self.image or canvas.extent
        to_canvas = canvas.size[1] / whole[0], canvas.size[0] / whole[1]
        return covered[0] / size[1], covered[1] / size[0], *to_canvas


@dataclass(slots=True)
class Members:
    """Those that have masks. `boxes` has each one's fused box, which rises, with its surest first.

    A row of `motions` scales a member's x and y, and then shifts them.
    """

    masks: list[Mask]
    layers: list[Layer]
    boxes: I64
    pulls: F64
    motions: F64 | None = None

    def part(self, at: slice) -> "Members":
        motions = None if self.motions is None else self.motions[at]
        return Members(self.masks[at], self.layers[at], self.boxes[at], self.pulls[at], motions)


def merged_masks(count: int, members: Members) -> list[Mask | None]:
    """For each of `count` fused boxes."""
    found: dict[int, Mask] = {}
    bounds = members.boxes.searchsorted(np.arange(0, count + AT_ONCE, AT_ONCE)).tolist()
    for start, stop in pairwise(bounds):
        if start < stop:
            found |= _merged_masks(members.part(slice(start, stop)))
    return [*map(found.get, range(count))]


def _merged_masks(members: Members) -> dict[int, Mask]:
    masks, layers, boxes, pulls = members.masks, members.layers, members.boxes, members.pulls
    edges, starts, stops = runs.unpacked(masks)
    astray = np.array([m.size != layer.in_place for m, layer in zip(masks, layers, strict=True)])
    [voters] = (starts < stops).nonzero()
    places = boxes[voters].searchsorted(boxes[voters])
    surest, totals = voters[places], np.bincount(places, pulls[voters])[places]
    # If the others together have no quorum, it decides every pixel.
    decided = pulls[surest] >= (1 - QUORUM) * totals
    alone = voters[decided & (voters == surest)]
    kept = alone[~astray[alone]]
    found = dict(zip(boxes[kept].tolist(), [masks[at] for at in kept.tolist()], strict=True))
    voters = voters[~decided | (voters == surest) & astray[voters]]
    if len(moving := voters[astray[voters]]):
        placed = runs.Edges.of(_placed(members, moving, edges, starts, stops))
        bounds, edges = len(edges) + placed.bounds, np.concatenate([edges, placed.flat])
        starts[moving], stops[moving] = bounds[:-1], bounds[1:]
        voters = voters[starts[voters] < stops[voters]]
    if len(voters):
        firsts = np.flatnonzero(np.diff(boxes[voters], prepend=-1, append=-1))
        won = voted(edges, starts[voters], stops[voters], pulls[voters], firsts)
        surest = voters[firsts[:-1]]
        sizes = [layers[at].canvas.size for at in surest.tolist()]
        found.update(zip(boxes[surest].tolist(), runs.packed(won, sizes), strict=True))
    return found


@np.errstate(all="ignore")
def _placed(members: Members, which: I64, edges: I64, starts: I64, stops: I64) -> list[I64]:
    """The edges of some members on their canvases. One that cannot follow has none."""
    sizes = [members.masks[at].size for at in which.tolist()]
    layers = [members.layers[at] for at in which.tolist()]
    scales = np.array([*map(Layer.scales, layers, sizes)])
    motions = np.tile(STILL, (len(which), 1)) if members.motions is None else members.motions[which]
    stretches = np.hstack([motions[:, :2] * scales[:, :2], motions[:, 2:]])
    stretches *= np.tile(scales[:, 2:], 2)
    able = np.isfinite(stretches).all(axis=1) & (stretches[:, :2].min(axis=1) > 0)
    stretches[~able], ends = STILL, np.where(able, stops[which], 0).tolist()
    given = [edges[start:stop] for start, stop in zip(starts[which].tolist(), ends, strict=True)]
    heights, placed = [height for height, _ in sizes], [edges[:0]] * len(given)
    for group in runs.in_groups([*map(runs.most_runs, given, heights, stretches[:, 0].tolist())]):
        alike = defaultdict(list)
        for at, layer in enumerate(layers[group], group.start):
            if layer.canvas.edges < MOST_EDGES:
                alike[heights[at], layer.canvas.size].append(at)
        for (height, size), some in alike.items():
            own = runs.Edges.of([given[at] for at in some])
            moved, _ = runs.resampled(own, height, stretches[some], size)
            for at, its in zip(some, moved, strict=True):
                if (canvas := layers[at].canvas).edges < MOST_EDGES:
                    placed[at], canvas.edges = its, canvas.edges + len(its)
    return placed
