"""KITTI's text: a file for each sequence or for each image.

Its 3D boxes are in the camera's frame: x points right, y down and z ahead, and a position is the
centre of the bottom face. In a table, x points ahead, y left and z up, from the same origin.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isnan

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table
from streamfuse.core.details import column_of
from streamfuse.core.digits import shortened
from streamfuse.core.errors import InputError
from streamfuse.files import sequences
from streamfuse.files.assembly import assemble, read_files, relabelled
from streamfuse.files.boxes import CORNERS
from streamfuse.files.contents import Contents, FirstRow, Id, Request
from streamfuse.files.dataset import Dataset
from streamfuse.files.formats.interface import Format
from streamfuse.files.naming import file_name
from streamfuse.files.printer import blocks, groups, lines
from streamfuse.files.rows import Layout, Rows
from streamfuse.shapes.units import REACH

_IN_3D = ("h", "w", "l", "x", "y", "z", "ry")
_OBJECT = ("class", "truncated", "occluded", "alpha", *CORNERS, *_IN_3D, "score")
_OBJECTS = Layout("KITTI object", _OBJECT, needed=15, text=("class",))
_TRACKING = Layout("KITTI tracking", ("frame", "id", *_OBJECT), needed=17, text=("class",))
# What DeepStream's tracker writes for each frame.
_DEEPSTREAM = Layout("DeepStream", ("class", "id", *_OBJECT[1:]), 16, text=("class",), extra=True)
# The detections that come with the AB3DMOT tracker, and with many that followed it.
_AB3DMOT = Layout("AB3DMOT", ("frame", "class", *CORNERS, "score"), needed=7, extra=True)
_AB3DMOT_TYPES: dict[Id, Id] = {1: "Pedestrian", 2: "Car", 3: "Cyclist"}

# The rule of KITTI's benchmarks. Each class has a like type that is neither right nor wrong.
_LIKE: dict[Id, tuple[str, ...]] = {
    "Car": ("Van",),
    "Pedestrian": ("Person", "Person_sitting"),
    "Cyclist": (),
}
_TYPES = {*_LIKE, "Van", "Person", "Person_sitting", "Truck", "Tram", "Misc", "DontCare"}
# Tracking files give truncation as 0, 1 or 2, and object files as a share.
_LEAST_HEIGHT, _MOST_OCCLUDED, _MOST_TRUNCATED = 25, 2, 0.5
# What KITTI's kit has for a position that is not known, and the decimals of its labels.
_NOWHERE, _DECIMALS = -1000, 6
_IMAGE_BOX = "image_box"


def recognise(request: Request) -> bool:
    return _layout(request.first) is not None


def _layout(first: FirstRow) -> Layout | None:
    if first.opens("wn{15,}$") and first.numbers[8] > 0 and not any(first.numbers[9:16]):
        return _DEEPSTREAM
    for layout, before in (_OBJECTS, 0), (_TRACKING, 2):
        if first.opens(f"n{{{before}}}.n{{14,15}}$"):
            type, truncated, occluded, _, *edges = first.numbers[before : before + 8]
            # Some converters number the types.
            if isnan(type) or (
                -1 <= truncated <= 2 and occluded in range(-1, 4) and _is_box(edges)
            ):
                return layout
    if first.opens("n{15}$") and first.numbers[1] in _AB3DMOT_TYPES and _is_box(first.numbers[2:6]):
        return _AB3DMOT
    return None


def _is_box(edges: Sequence[float]) -> bool:
    left, top, right, bottom = edges
    return left <= right and top <= bottom and right > REACH


def read(request: Request) -> Contents:
    layout = _layout(request.first) or (_OBJECTS if request.first.opens("w") else _TRACKING)
    layout = _AB3DMOT if request.format == "ab3dmot" else layout
    whole = replace(layout, columns=(*layout.columns, *_IN_3D)) if layout is _AB3DMOT else layout
    if request.shape == "box3d":
        parts = (_in_3d(rows, request) for rows in read_files(request, whole))
    else:
        parts = (_with_difficulty(rows) for rows in read_files(request, layout))
    contents = replace(assemble(request, "kitti", parts, first_frame=0), form=None)
    first = dict(zip(whole.columns, request.first.numbers, strict=False))
    if all(first.get(side, 0) > 0 for side in "hwl"):
        contents = replace(contents, shape="box3d")
    if request.shape == "box3d" and len(sides := contents.table.boxes[:, 3:6]) and not sides.any():
        raise InputError(
            f"{request.path}: holds no 3D boxes, only placeholders for them; leave it out, or give "
            "--shape box for its image boxes"
        )
    if layout is _AB3DMOT:
        return replace(contents, labels=[_AB3DMOT_TYPES.get(x, x) for x in contents.labels])
    if request.role != "source":
        return _as_truth(contents, request)
    labels = [label for label in contents.labels if not _is_unwanted(label)]
    return relabelled(contents, {label: [label] for label in labels}, labels)


def _with_difficulty(rows: Rows) -> Rows:
    if "truncated" not in rows.columns:
        return rows
    truncated, occluded = rows.columns["truncated"], rows.columns["occluded"]
    return rows.having(difficult=(truncated > _MOST_TRUNCATED) | (occluded > _MOST_OCCLUDED))


def _in_3d(rows: Rows, request: Request) -> Rows:
    """A placeholder becomes a box of no size, which the fuser drops and counts."""
    numbers = rows.stacked(_IN_3D) if "ry" in rows.columns else np.zeros((len(rows), len(_IN_3D)))
    height, width, length, x, y, z, ry = numbers.T
    boxes = np.column_stack([z, -x, height / 2 - y, length, width, height, _turned(ry)])
    boxes[(numbers[:, :3] <= 0).any(axis=1) | (z == _NOWHERE)] = 0
    if "attributes" in request.details:
        edges = rows.stacked(CORNERS).tolist()
        rows = rows.having(attributes=column_of([{_IMAGE_BOX: x} for x in edges]))
    return rows.having(boxes=boxes)


def _turned(angle: F64) -> F64:
    """KITTI's ry as a yaw, and a yaw as ry."""
    return _wrapped(-angle - np.pi / 2)


@np.errstate(invalid="ignore")
def _wrapped(angle: F64) -> F64:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def _is_unwanted(type: Id) -> bool:
    return str(type).lower() == "dontcare"


def _as_truth(contents: Contents, request: Request) -> Contents:
    """Other data sets borrow the format. KITTI's rule holds only where the types are its own."""
    table, types = contents.table, {*contents.labels}
    # Those have no 3D boxes, and their "Person" is no pedestrian who happens to sit.
    flat = all(number <= 0 for number in request.first.numbers[-7:-4])
    if (
        types <= _TYPES
        and types & _LIKE.keys()
        and not (flat and types <= {"Car", "Person", "Truck"} and "Person" in types)
    ):
        classes, ignored = _LIKE, table.ignored
        if request.shape == "box":
            ignored = ignored | (table.boxes[:, 3] - table.boxes[:, 1] < _LEAST_HEIGHT)
            contents = replace(contents, least_height=_LEAST_HEIGHT)
    else:
        classes = {type: () for type in contents.labels if not _is_unwanted(type)}
        ignored = np.zeros(len(table), np.bool_)
    ignored |= np.array([type not in classes for type in contents.labels], np.bool_)[table.labels]
    table = table.with_columns(ignored=ignored)
    if request.shape == "box3d":
        # A DontCare region has only an image box.
        table = table.select(table.boxes[:, 3] > 0)
    meant = {
        type: [
            each for each, like in classes.items() if type in (each, *like) or _is_unwanted(type)
        ]
        for type in types
    }
    return relabelled(replace(contents, table=table), meant, [*classes])


def _objects(table: Table) -> list[bytes]:
    """Each box's row, from its type on. What is not known has the values of KITTI's kit."""
    types = [name.replace(" ", "_").encode() for name in table.names]
    numbers, scores = shortened(table.boxes), lines([table.scores.tolist()], b" ").splitlines()
    row = b"%b -1 -1 -10 %b -1 -1 -1 -1000 -1000 -1000 -10 %b\n"
    if "image_boxes" in table.columns:
        ahead, left, up, length, width, height, yaw = numbers.T
        ry = _turned(yaw)
        # Rounding must not take an angle past a half turn.
        alpha, ry = np.clip([_wrapped(ry - np.arctan2(-left, ahead)), ry], -3.141592, 3.141592)
        in_3d = height, width, length, -left, height / 2 - up, ahead, ry
        numbers = np.column_stack([alpha, table.columns["image_boxes"], *in_3d]).round(_DECIMALS)
        row = b"%b -1 -1 %b %b\n"
    labels = map(types.__getitem__, table.labels.tolist())
    fields = zip(labels, lines(numbers.T.tolist(), b" ").splitlines(), scores, strict=True)
    return [row % each for each in fields]


def _tracking(frames: I64, track_ids: I64, table: Table) -> bytes:
    rows = zip(frames.tolist(), track_ids.tolist(), _objects(table), strict=True)
    return b"".join(b"%d %d %b" % row for row in rows)


def _image_boxes(dataset: Dataset, table: Table) -> F64:
    """The files do not say where the camera looks, so each box has that of its surest member.

    One that is only carried has its track's last.
    """
    boxes = np.full((len(table), len(CORNERS)), -1.0)
    ids = table.columns.get("track_ids", np.full(len(table), -1)).tolist()
    tracks = zip(dataset.frames.stream[table.frames].tolist(), ids, strict=True)
    last: dict[tuple[int, int], int] = {}
    for at, (track, own) in enumerate(
        zip(tracks, table.columns.get("attributes", ()), strict=False)
    ):
        try:
            boxes[at], last[track] = own[_IMAGE_BOX], at
        except (KeyError, TypeError, ValueError):
            boxes[at] = boxes[last.get(track, at) if track[1] >= 0 else at]
    return boxes


def check(dataset: Dataset) -> str | None:
    if any(dataset.frames.video) or dataset.normalised:
        return sequences.check("KITTI", dataset)
    return None


def write(dataset: Dataset, table: Table) -> Iterator[tuple[str, bytes]]:
    if dataset.shape == "box3d":
        table = table.with_columns(image_boxes=_image_boxes(dataset, table))
    if any(dataset.frames.video):
        return sequences.write(_tracking, dataset, table)
    objects = column_of(
        [row for some in blocks(np.arange(len(table))) for row in _objects(table.select(some))]
    )
    images = zip(dataset.names(), groups(table.frames, len(dataset.frames)), strict=True)
    return ((file_name(name), b"".join(objects[rows])) for name, rows in images)


FORMAT = Format(
    "KITTI", read, recognise, ("ab3dmot",), write=write, check=check, shapes=("box", "box3d")
)
