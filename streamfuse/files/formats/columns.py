"""Text in any order of columns, which the user or a header names."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from streamfuse.core.errors import InputError
from streamfuse.files import boxes, headings
from streamfuse.files.assembly import assemble, read_files
from streamfuse.files.contents import Contents, Request
from streamfuse.files.formats.interface import Format
from streamfuse.files.names import Listing, name_file
from streamfuse.files.rows import Layout, Rows
from streamfuse.shapes.units import REACH

# The orders of the formats that have a reader of their own, whose headers may say more.
_USUAL = (
    ("frame", "id", *boxes.SIZED, "score"),
    ("frame", "id", "class", "truncated", "occluded", "alpha", *boxes.CORNERS),
    ("class", "truncated", "occluded", "alpha", *boxes.CORNERS),
    ("class", *boxes.CENTRED, "score"),
)
_BY_CLASS = ["image", "score", *boxes.CORNERS]


def recognise(request: Request) -> bool:
    """Whether a header gives the columns another order than any format's."""
    words = request.first.header
    if not words or len(words) < len(request.first.fields) or {"x3", "y3"} <= {*words}:
        return False
    if "class" in headings.columns_of(words)[8:]:
        return True
    by_class = (
        len(words) == 6 and request.path.is_dir() and headings.misplaced(words, _BY_CLASS) is None
    )
    return not by_class and all(headings.misplaced(words, usual) is not None for usual in _USUAL)


def read(request: Request) -> Contents:
    names = request.format.split(",") if "," in request.format else _from_header(request)
    layout = layout_of(request, names)
    return contents_of(request, read_files(request, layout), layout)


def layout_of(request: Request, names: Sequence[str]) -> Layout:
    used = [name for name in names if name != headings.SKIPPED]
    cause = None
    if unknown := [name for name in used if name not in headings.NAMES]:
        cause = f"{unknown[0]!r} is none of {', '.join(sorted(headings.NAMES))}"
    elif len({*used}) < len(used):
        cause = f"one comes twice; write {headings.SKIPPED} for a column that is not read"
    elif not (boxes.kind_of(used) or {*used} >= {*boxes.QUADRILATERAL}):
        cause = f"a box needs {' or '.join(map(','.join, boxes.KINDS))}"
    elif {"frame", "image"} <= {*used}:
        cause = "rows go by frame or by image, and not by both"
    if cause:
        raise InputError(f"{request.path}: of the columns {','.join(names)}, {cause}")
    needed = max(map(names.index, used)) + 1
    text = "image", "class", headings.SKIPPED
    # Two words that open a row may be one name, unless the user has counted further columns.
    counted = needed < len(names) or not request.first.opens("ww")
    extra = counted and len(request.first.fields) > needed
    return Layout("these", tuple(names[:needed]), needed, text, extra)


def contents_of(request: Request, parts: Iterable[Rows], layout: Layout) -> Contents:
    """Files like MOTChallenge's or YOLO's but for their order count as those."""
    contents = replace(assemble(request, "columns", parts), reader="columns")
    if contents.sequences:
        return replace(contents, format="mot")
    edges = contents.table.boxes
    if "image" in layout.columns or not len(edges) or np.mean(edges.max(axis=1) > REACH) > 0.5:
        return contents
    numbered = all(isinstance(label, int) for label in contents.labels)
    contents = replace(contents, format="yolo", normalised=True)
    return Listing(request, name_file(request.path) if numbered else None).applied(contents)


def _from_header(request: Request) -> list[str]:
    words = request.first.header
    names = headings.columns_of(words)
    if None in names or not names:
        unclear = ", ".join(repr(word) for word, name in zip(words, names, strict=True) if not name)
        guess = {"x": "left", "y": "top"}
        example = (name or guess.get(word, "_") for word, name in zip(words, names, strict=True))
        request.ask(
            f"its header leaves open what {unclear or 'a row'} means",
            ",".join(example) or "COLUMN,COLUMN,...",
        )
    return [name for name in names if name]


FORMAT = Format("text with a header", read, recognise)
