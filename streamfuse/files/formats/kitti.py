"""KITTI tracking text: one file a sequence, one row an object. Only its image box is read."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Table
from streamfuse.core.digits import shortened
from streamfuse.files import sequences
from streamfuse.files.contents import Contents, Numbering, Request, boxes_table
from streamfuse.files.formats.interface import Format
from streamfuse.files.naming import label_name, name_of
from streamfuse.files.printer import lines
from streamfuse.files.rows import Layout, read_rows

_OBJECT = ("class", "truncated", "occluded", "alpha", "left", "top", "right", "bottom")
_IN_3D = ("h", "w", "l", "x", "y", "z", "ry")
TRACKING = Layout("KITTI tracking", ("frame", "id", *_OBJECT, *_IN_3D, "score"), needed=17, word=2)

# The rule of KITTI's 2D benchmarks. Each class has a like type that is neither right nor wrong.
_LIKE = {"car": ("van",), "pedestrian": ("person", "person_sitting"), "cyclist": ()}
_DONT_CARE = "dontcare"
_TYPES = {*_LIKE, "van", "person", "person_sitting", "truck", "tram", "misc", _DONT_CARE}
_LEAST_HEIGHT, _MOST_OCCLUDED = 25, 2


def read(request: Request) -> Contents:
    types: Numbering[str] = Numbering()
    images, table = sequences.join(_videos(request, types), first_frame=0)
    contents = Contents("kitti", images, table, list(types), sequences=True)
    return _as_source(contents) if request.role == "source" else _as_truth(contents)


def _videos(request: Request, types: Numbering[str]) -> Iterator[sequences.Video]:
    for path in request.each(request.files):
        rows = read_rows(path, TRACKING)
        if request.role != "source":
            rows.require_finite("left", "top", "right", "bottom")
        table = boxes_table(
            rows.whole("frame"),
            rows.columns("left", 4),
            rows.column("score", 1.0),
            types.of(map(label_name, rows.words))[rows.whole("class")],
            track_ids=rows.track_ids(),
            ignored=(rows.column("truncated") > 0) | (rows.column("occluded") > _MOST_OCCLUDED),
        )
        yield sequences.Video(path, name_of(path), table, np.ones(len(table), np.bool_))


def _as_source(contents: Contents) -> Contents:
    names = [str(name) for name in contents.labels if str(name).lower() != _DONT_CARE]
    return _as_labels(contents, {name: [name] for name in names}, names)


def _as_truth(contents: Contents) -> Contents:
    """Other data sets borrow the format. KITTI's rule holds only where the types are its own."""
    table, types = contents.table, list(map(str, contents.labels))
    spelt = {name.lower(): name for name in types}
    if spelt.keys() <= _TYPES and spelt.keys() & _LIKE:
        classes = {spelt.get(name, name.title()): like for name, like in _LIKE.items()}
        small = table.boxes[:, 3] - table.boxes[:, 1] < _LEAST_HEIGHT
        ignored, contents = table.ignored | small, replace(contents, least_height=_LEAST_HEIGHT)
    else:
        classes = {name: () for name in types if name.lower() != _DONT_CARE}
        ignored = np.zeros(len(table), np.bool_)
    counted = {name.lower() for name in classes}
    ignored |= np.array([name.lower() not in counted for name in types], np.bool_)[table.labels]
    meant = {
        name: [
            each
            for each, like in classes.items()
            if name.lower() in (each.lower(), *like, _DONT_CARE)
        ]
        for name in types
    }
    contents = replace(contents, table=table.with_columns(ignored=ignored))
    return _as_labels(contents, meant, list(classes))


def _as_labels(contents: Contents, meant: dict[str, list[str]], labels: list[str]) -> Contents:
    """Each row once for each of the labels that its type is `meant` for."""
    if labels == contents.labels:
        return contents
    fits = [[label in meant.get(str(name), ()) for label in labels] for name in contents.labels]
    by_type = np.array(fits, np.bool_).reshape(len(contents.labels), len(labels))
    rows, label = np.nonzero(by_type[contents.table.labels])
    return replace(
        contents, table=replace(contents.table.select(rows), labels=label), labels=labels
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
    "KITTI", read, write=partial(sequences.write, _text), check=partial(sequences.check, "KITTI")
)
