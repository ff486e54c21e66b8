"""From rows with named columns to an input's contents, for every format that is text.

A file is a video if its rows have a `frame`, and an image unless they have an `image`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table, table_of
from streamfuse.core.details import KINDS
from streamfuse.core.errors import InputError
from streamfuse.core.labels import DEFAULT_LABEL, as_given
from streamfuse.files import boxes, sequences
from streamfuse.files.contents import Contents, Id, Image, Numbering, Request
from streamfuse.files.details import POLYGONS
from streamfuse.files.naming import composed, folder_and_stem, label_name, name_of
from streamfuse.files.rows import Layout, Rows, is_whole, read_rows, read_together

CLASS_FILE = re.compile(r"(?:(?:^|_)det_[^_]+|^task[12])_(.+)", re.IGNORECASE | re.DOTALL)
_FILES_AT_ONCE = 256
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)


def read_files(request: Request, layout: Layout) -> Iterator[Rows]:
    files, layout = request.files, replace(layout, trusted=bool(request.format))
    if {"frame", "image"} & {*layout.columns}:
        yield from (read_rows(path, layout) for path in request.each(files))
    else:
        for start in request.each(range(0, len(files), _FILES_AT_ONCE)):
            yield from read_together(files[start : start + _FILES_AT_ONCE], layout)


def assemble(
    request: Request, format: str, parts: Iterable[Rows], first_frame: int = 1
) -> Contents:
    images: list[Image] = []
    named: Numbering[str] = Numbering()
    labels: Numbering[Id | None] = Numbering()
    seen: dict[Id | None, Path] = {}
    tables: list[Table] = []
    scored: dict[bool, Rows] = {}
    form, video = None, False
    for rows in parts:
        path, video = rows.files[0], "frame" in rows.columns
        form, edges = _boxes(rows, request)
        by_class = "image" in rows.columns and "class" not in rows.columns
        own = _class_of(path, request) if by_class else None
        scores, label = rows.columns.get("score", np.ones(len(rows))), _labels(rows, labels, own)
        table = table_of(rows.file + len(images), edges, scores, label, (), **_further(rows))
        if video:
            own = sequences.name(path)
            frames, table = sequences.place(
                path, table, rows.whole("frame"), first_frame, len(images)
            )
            images += frames
        elif "image" in rows.columns:
            table = table.with_columns(frame=_images(rows, named, request))
        else:
            images += [Image(name, name) for name in map(name_of, rows.files)]
        if own is not None and seen.setdefault(own, path) != path:
            kind = "sequence" if video else "class"
            raise InputError(f"{path}: {kind} {own!r} is also in {seen[own]}; remove one")
        if len(rows):
            tables.append(table)
            scored.setdefault("score" in rows.columns, rows)
    unscored = request.role == "source" and False in scored
    if unscored and True in scored:
        scored[False].refuse(0, "no score, though other files have them")
    return Contents(
        format,
        images or [Image(name, folder_and_stem(name)[1]) for name in named],
        _joined(tables),
        [(sequences.LABEL if video else DEFAULT_LABEL) if x is None else x for x in labels],
        sequences=video,
        unlabelled=[*labels] == [None],
        form=form,
        warnings=["has no column of scores, so every box scores 1"] * unscored,
    )


def relabelled(
    contents: Contents, meant: Mapping[Id, Sequence[Id]], labels: Sequence[Id]
) -> Contents:
    """Each row once for each of `labels` that its own label is `meant` for, which may be none."""
    fits = [[label in meant.get(own, ()) for label in labels] for own in contents.labels]
    by_label = np.array(fits, np.bool_).reshape(len(contents.labels), len(labels))
    table = contents.table
    if len(labels) and (by_label.sum(axis=1) == 1).all():
        table = replace(table, labels=by_label.argmax(axis=1)[table.labels])
    else:
        rows, label = np.nonzero(by_label[table.labels])
        table = replace(table.select(rows), labels=label)
    return replace(contents, table=table, labels=labels)


def _boxes(rows: Rows, request: Request) -> tuple[boxes.Form | None, F64]:
    """A reader may have put them in the column `boxes`, in any shape."""
    if "boxes" in rows.columns:
        form, numbers = None, rows.columns["boxes"]
    else:
        form = boxes.kind_of(rows.columns)
        numbers = rows.stacked(form or boxes.QUADRILATERAL)
    if request.role != "source":
        rows.require(np.isfinite(numbers.sum(axis=1)), "a true box is not finite")
    return form, boxes.corners(numbers, form) if form and form != boxes.CORNERS else numbers


def _class_of(path: Path, request: Request) -> str | None:
    """The class that a file's name gives, if the input is a file for each class."""
    found = CLASS_FILE.search(name_of(path))
    return (
        label_name(found[1] if found else name_of(path)) if found or request.path.is_dir() else None
    )


def _labels(rows: Rows, labels: Numbering[Id | None], otherwise: str | None) -> I64:
    if "class" not in rows.columns:
        return np.full(len(rows), labels[otherwise] if otherwise or len(rows) else 0)
    values, at = np.unique(rows.columns["class"], return_inverse=True)
    if "class" not in rows.text:
        rows.require(is_whole(values + 1)[at], "the class is not a whole number from 0 up")
        return labels.of(map(int, values))[at]
    words = [label_name(rows.words[int(value)]) for value in values]
    rows.require(np.array([*map(bool, words)], np.bool_)[at], "the class is empty")
    if "left" in rows.columns and any(summary := [*map(_SUMMARY.fullmatch, words)]):
        # On receipts, "total" is a class. So the row must also be the sum of those above it.
        left, before = rows.columns["left"], np.searchsorted(rows.file, rows.file)
        above = np.cumsum(left) - left
        is_sum = np.isclose(left, above - above[before], 1e-3) & np.array(summary, np.bool_)[at]
        rows.require(~is_sum, "a total of the rows above is no object; remove the row")
    return labels.of(as_given(word.removesuffix(".0")) for word in words)[at]


def _images(rows: Rows, named: Numbering[str], request: Request) -> I64:
    word = rows.columns["image"].astype(np.int64)
    used = np.flatnonzero(np.bincount(word)).tolist()
    number = np.zeros(len(rows.words), np.int64)
    number[used] = named.of(composed(rows.words[at]) for at in used)
    for at in used:
        if not (name := rows.words[at]) or (_SUMMARY.fullmatch(name) and not request.format):
            rows.require(word != at, f"{name!r} is no image's name; remove the row")
    return number[word]


def _further(rows: Rows) -> dict[str, NDArray[Any]]:
    columns = {name: rows.columns[name] for name in (*KINDS, POLYGONS) if name in rows.columns}
    if "difficult" in rows.columns:
        columns["ignored"] = rows.columns["difficult"] != 0
    if "id" in rows.columns and np.fmax.reduce(ids := rows.columns["id"], initial=-1) >= 0:
        columns["track_ids"] = np.where(is_whole(ids), ids, -1).astype(np.int64)
    return columns


def _joined(tables: list[Table]) -> Table:
    for name, otherwise in ("ignored", False), ("track_ids", -1):
        if any(name in table.columns for table in tables):
            for table in tables:
                table.columns.setdefault(name, np.full(len(table), otherwise))
    return tables[0] if len(tables) == 1 else Table.join(tables)
