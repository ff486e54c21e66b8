"""Tells the fuser where each source can see, and puts boxes on the floor if there is one.

On a floor each box becomes a square around its foot point, so that the usual kernels fuse it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.core.batch import Batch
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.box import BOX, mapped
from streamfuse.shapes.geometry import Floor, Geometry
from streamfuse.shapes.planes import image_sides, polygon_sides
from streamfuse.shapes.shape import put

FLOOR_IOU = 0.55
# A box that ends this near the bottom of its image is cut off above the feet.
CUT_OFF = 0.01
ANYWHERE = (0.0, 0.0, 1.0)


@kernel
def _squares(boxes: F32, offsets: I64, matrices: F64, half: float) -> F32:
    """`matrices` goes by report."""
    out = np.empty((len(boxes), 4), np.float32)
    for report in range(len(matrices)):
        for row in range(offsets[report], offsets[report + 1]):
            box = BOX.at(boxes, row)
            x, y = mapped(matrices[report], box.centre()[0], np.float64(box.y2))
            x = x if box.is_valid() else np.nan
            put(out, row, (x - half, y - half, x + half, y + half))
    return out


class Scenes:
    """`geometries` gives a stream's geometry for each source; none has more than `corners`."""

    def __init__(
        self, geometries: Callable[[str], tuple[Geometry, ...]], corners: int, floor: Floor | None
    ) -> None:
        self._sides, self._floor = 4 + corners, floor
        lay_out = lru_cache(maxsize=None)(self._lay_out)
        self._of = lru_cache(maxsize=1 << 15)(lambda stream: lay_out(geometries(stream)))

    def _lay_out(self, geometries: tuple[Geometry, ...]) -> tuple[F64, F64]:
        views = np.tile(ANYWHERE, (len(geometries), self._sides, 1))
        for view, each in zip(views, geometries, strict=True):
            if each.matrix is not None and each.size:
                view[:4] = image_sides(each.matrix, each.size, CUT_OFF if self._floor else 0)
            if each.area:
                view[4 : 4 + len(each.area)] = polygon_sides(each.area)
        return views, np.array([np.eye(3) if g.matrix is None else g.matrix for g in geometries])

    def place(self, batch: Batch, streams: Sequence[str]) -> Batch:
        views, matrices = zip(*map(self._of, streams), strict=True)
        boxes = batch.boxes
        if self._floor:
            # Two squares that are a radius apart along a side have just the IoU that joins them.
            half = self._floor.radius * (1 + FLOOR_IOU) / (1 - FLOOR_IOU) / 2
            boxes = _squares(boxes, batch.offsets, np.concatenate(matrices), half)
        return replace(batch, boxes=boxes, by_frame=batch.by_frame | {"view": np.array(views)})

    def add_members(self, batch: Batch, fused: Batch) -> None:
        """`batch` is as it was before `place`."""
        if self._floor:
            firsts = batch.offsets[:-1].reshape(fused.by_frame["weights"].shape)
            rows = np.repeat(firsts, np.diff(fused.offsets), axis=0) + fused.columns["members"]
            boxes = np.vstack([batch.boxes, np.full((1, 4), np.nan, np.float32)])
            fused.columns["member_boxes"] = boxes[np.where(fused.columns["members"] < 0, -1, rows)]
            centres = fused.boxes[:, :2] / 2 + fused.boxes[:, 2:] / 2
            fused.columns["positions"] = centres.astype(np.float32)
