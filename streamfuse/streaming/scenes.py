"""Tells the fuser where each source can see, and puts boxes on the floor if there is one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.core.batch import ANYWHERE, Batch, Frames, Table
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.box import BOX, mapped
from streamfuse.shapes.geometry import Floor, Geometry
from streamfuse.shapes.planes import image_sides, polygon_sides
from streamfuse.shapes.shape import put
from streamfuse.shapes.spot import SPOT, Spot

# A box that ends this near the bottom of its image is cut off above the feet.
CUT_OFF = 0.01


@kernel
def _feet(boxes: F32, offsets: I64, matrices: F64, radius: float) -> F32:
    """`matrices` goes by report."""
    out = np.empty((len(boxes), len(SPOT)), np.float32)
    for report in range(len(matrices)):
        for row in range(offsets[report], offsets[report + 1]):
            box = BOX.at(boxes, row)
            x, y = mapped(matrices[report], box.centre()[0], np.float64(box.y2))
            put(out, row, Spot(x if box.is_valid() else np.nan, y, radius))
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
            boxes = _feet(boxes, batch.offsets, np.concatenate(matrices), float(self._floor.radius))
        return replace(batch, boxes=boxes, by_frame=batch.by_frame | {"view": np.array(views)})

    def table_on_floor(self, table: Table, source: int, frames: Frames) -> Table:
        """As `place`, for the table of one source."""
        assert self._floor
        laid_out = map(self._of, frames.streams)
        views, matrices = (np.array(each)[:, source] for each in zip(*laid_out, strict=True))
        starts = table.frames.searchsorted(frames.stream.searchsorted(range(len(views) + 1)))
        with np.errstate(over="ignore"):
            boxes = np.ascontiguousarray(table.boxes, np.float32)
        feet = _feet(boxes, starts, matrices.copy(), float(self._floor.radius))
        return replace(table, boxes=feet.astype(np.float64), views=views[frames.stream])

    def add_members(self, batch: Batch, fused: Batch) -> None:
        """`batch` is as it was before `place`."""
        if self._floor:
            firsts = batch.offsets[:-1].reshape(fused.by_frame["weights"].shape)
            rows = np.repeat(firsts, np.diff(fused.offsets), axis=0) + fused.columns["members"]
            boxes = np.vstack([batch.boxes, np.full((1, 4), np.nan, np.float32)])
            fused.columns["member_boxes"] = boxes[np.where(fused.columns["members"] < 0, -1, rows)]
            fused.columns["positions"] = fused.boxes[:, :2].copy()
