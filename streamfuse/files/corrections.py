"""Applies the `geometry` of the service's settings to a source's files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.errors import InputError
from streamfuse.core.labels import NO_NAMES
from streamfuse.core.records import Record
from streamfuse.details.moving import mapped
from streamfuse.files import details
from streamfuse.files.boxes import QUADRILATERAL
from streamfuse.files.contents import Image, Input, size_of
from streamfuse.files.shaping import held
from streamfuse.shapes.geometry import Geometry

_Size = tuple[float, float] | None


def corrected(
    given: Input, position: I64, frames: Sequence[Image], streams: Sequence[str], on_floor: bool
) -> Input:
    """The input with its boxes moved as the service would move them. `streams` go by frame."""
    contents = given.contents
    if given.geometry is None or contents.corrected or held(contents.table.boxes) == "floor":
        return given
    by_stream = {stream: _for_file(given, given.geometry(stream)) for stream in {*streams}}
    if all(geometry == Geometry() for geometry in by_stream.values()):
        return given
    # Only now, since it loads the compiler.
    from streamfuse.shapes.catalog import SHAPES
    from streamfuse.shapes.transforms import Correction

    alike: defaultdict[tuple[Geometry, _Size], list[int]] = defaultdict(list)
    for at, (image, frame) in enumerate(zip(contents.images, position.tolist(), strict=True)):
        if frame >= 0:
            geometry = by_stream[streams[frame]]
            geometry = replace(geometry, normalised=True) if contents.normalised else geometry
            borrows = not geometry.size and (geometry.normalised or geometry.letterbox)
            alike[geometry, image.size or (frames[frame].size if borrows else None)].append(at)
    table, images = contents.table, list(contents.images)
    table = replace(table, boxes=table.boxes.copy())
    matrices = np.tile(np.eye(3), (len(images), 1, 1))
    for (geometry, size), which in alike.items():
        rows = np.isin(table.frames, which)
        correction = Correction(geometry, SHAPES["floor" if on_floor else held(table.boxes)])
        width, height = map(round, size) if size else (None, None)
        try:
            matrix, *after = correction.for_size(width, height)
        except InputError as error:
            raise InputError(f"{given.title}, image {images[which[0]].id!r}: {error}") from None
        for at in which:
            images[at] = images[at]._replace(size=size_of(*after))
        if matrix is None:
            continue
        matrices[which], boxes = matrix, table.boxes[rows]
        if boxes.shape[1] == len(QUADRILATERAL):
            moved = mapped(boxes.reshape(-1, 2), matrix)
        else:
            with np.errstate(over="ignore"):
                packed = boxes.astype(np.float32).tobytes()
            record = Record(packed, b"", b"", NO_NAMES, width=width, height=height)
            correction.apply(record)
            moved = np.frombuffer(record.boxes, np.float32)
        table.boxes[rows] = moved.reshape(boxes.shape)
        if geometry.letterbox or geometry.matrix is not None:
            before = (1, 1) if geometry.normalised else geometry.letterbox or size or geometry.size
            table = details.with_masks_moved(table, rows, matrix, before, size_of(*after))
    table = details.with_points_moved(table, matrices)
    return given._replace(
        contents=replace(contents, images=images, table=table, normalised=False, form=None)
    )


def _for_file(given: Input, geometry: Geometry) -> Geometry:
    """Less what the file's own format has settled, and what moves no box."""
    contents = given.contents
    form = geometry.boxes if contents.format == "messages" else None
    normalised = None if contents.normalised else geometry.normalised or None
    return replace(geometry, boxes=form, normalised=normalised, area=None)
