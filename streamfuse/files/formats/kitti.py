"""KITTI's text: a file for each sequence or for each image. Only the image boxes are read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isnan

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Table
from streamfuse.core.digits import shortened
from streamfuse.files import sequences
from streamfuse.files.assembly import assemble, read_files, relabelled
from streamfuse.files.boxes import CORNERS
from streamfuse.files.contents import Contents, FirstRow, Id, Request
from streamfuse.files.formats.interface import Format
from streamfuse.files.printer import lines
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

# The rule of KITTI's 2D benchmarks. Each class has a like type that is neither right nor wrong.
_LIKE: dict[Id, tuple[str, ...]] = {
    "Car": ("Van",),
    "Pedestrian": ("Person", "Person_sitting"),
    "Cyclist": (),
}
_TYPES = {*_LIKE, "Van", "Person", "Person_sitting", "Truck", "Tram", "Misc", "DontCare"}
# Tracking files give truncation as 0, 1 or 2, and object files as a share.
_LEAST_HEIGHT, _MOST_OCCLUDED, _MOST_TRUNCATED = 25, 2, 0.5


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
    parts = map(_with_difficulty, read_files(request, layout))
    contents = replace(assemble(request, "kitti", parts, first_frame=0), form=None)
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
        classes, small = _LIKE, table.boxes[:, 3] - table.boxes[:, 1] < _LEAST_HEIGHT
        ignored, contents = table.ignored | small, replace(contents, least_height=_LEAST_HEIGHT)
    else:
        classes = {type: () for type in contents.labels if not _is_unwanted(type)}
        ignored = np.zeros(len(table), np.bool_)
    ignored |= np.array([type not in classes for type in contents.labels], np.bool_)[table.labels]
    meant = {
        type: [
            each for each, like in classes.items() if type in (each, *like) or _is_unwanted(type)
        ]
        for type in types
    }
    return relabelled(
        replace(contents, table=table.with_columns(ignored=ignored)), meant, [*classes]
    )


def _text(frames: I64, track_ids: I64, table: Table) -> bytes:
    """What is not known has the values that KITTI's kit gives for it."""
    types = [name.replace(" ", "_").encode() for name in table.names]
    boxes = lines(shortened(table.boxes).T.tolist(), b" ").splitlines()
    scores = lines([table.scores.tolist()], b" ").splitlines()
    labels = map(types.__getitem__, table.labels.tolist())
    rows = zip(frames.tolist(), track_ids.tolist(), labels, boxes, scores, strict=True)
    return b"".join(b"%d %d %b -1 -1 -10 %b -1 -1 -1 -1000 -1000 -1000 -10 %b\n" % r for r in rows)


FORMAT = Format(
    "KITTI",
    read,
    recognise,
    variants=("ab3dmot",),
    write=partial(sequences.write, _text),
    check=partial(sequences.check, "KITTI"),
)
