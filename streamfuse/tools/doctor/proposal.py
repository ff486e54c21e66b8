"""Proposes the `paths` of the format `custom`, from the names and values in some messages."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from streamfuse.wire.formats.custom import time_of

Place = tuple[str | int, ...]
# By place: the values found there, in all messages or in all objects.
Columns = dict[Place, list[Any]]

DEEPEST = 6
# The names of a box's four numbers, in lower case without separators, and what they then are.
_EDGES = {
    "x1 y1 x2 y2": "xyxy",
    "x0 y0 x1 y1": "xyxy",
    "xmin ymin xmax ymax": "xyxy",
    "minx miny maxx maxy": "xyxy",
    "left top right bottom": "xyxy",
    "topleftx toplefty bottomrightx bottomrighty": "xyxy",
    "l t r b": "xyxy",
    **{
        f"{corner} {sides}": form
        for form, corners in {
            "cxcywh": ("cx cy", "xc yc", "centerx centery", "centrex centrey", "xcenter ycenter"),
            "xywh": ("left top", "xmin ymin", "originx originy", "x1 y1", "x y"),
        }.items()
        for corner in corners
        for sides in ("w h", "width height")
    },
}
# Patterns for a place's name, the likeliest first.
_BOX = "box|xyxy", "rect|xywh|tlwh|ltrb|coord|loc|roi", ""
# TensorFlow's and Gemini's names, among others.
_Y_FIRST = "yxyx|detection_boxes|box_2d"
_SCORE = "score|conf", "prob|certain|likeli|^p$"
_LABEL = "label|class|cls|categ", "name|type|kind|tag|object$"
_STREAM = "stream|cam|sensor", "device|channel|video|feed|source"
_FRAME = r"frame_?(id|n|ind|idx|count|seq|uuid|$)", "seq", "(image|img)_?(id|n|uuid)", "^(n|id)$"
_TIME = "captur|frame|pts", "time|ts$", ""
_WIDTH, _HEIGHT = ("width$|(^|_)w$",), ("height$|(^|_)h$",)


class Proposal(NamedTuple):
    """`form` is for `geometry.boxes`."""

    paths: dict[str, Any]
    form: str


def propose(documents: Sequence[Any]) -> Proposal | None:
    fields = _columns(documents)
    lists = {at: _joined(values) for at, values in fields.items() if _all(values, list)}
    lists = {at: entries for at, entries in lists.items() if entries}
    tables = [(at, _table(lists[at])) for at in sorted(lists, key=len, reverse=True)]
    read = [(at, _detections(table, at is None)) for at, table in [*tables, (None, lists)]]
    found = [(at, its) for at, its in read if its]
    if not found:
        return None
    # A list of zones has boxes too, but no scores.
    objects, (paths, form) = max(found, key=lambda each: len(each[1].paths))
    everywhere = {at: its for at, its in fields.items() if len(its) == len(documents)}
    outside = {at: its for at, its in everywhere.items() if objects is None or not _in(at, objects)}
    listed = {} if objects is None else {"objects": _expression(objects)}
    return Proposal(_about(outside) | listed | paths, form)


def _in(place: Place, outer: Place) -> bool:
    return place[: len(outer)] == outer


def _all(values: Sequence[Any], *kinds: type) -> bool:
    return all(type(value) in kinds for value in values)


def _joined(lists: Sequence[list[Any]]) -> list[Any]:
    return [entry for each in lists for entry in each]


def _columns(documents: Sequence[Any]) -> Columns:
    columns: Columns = defaultdict(list)
    for document in documents:
        for at, value in _walk(document, ()):
            columns[at].append(value)
    # A list is looked into only if it always has one entry, as that of a batch of one image does.
    batches = {at for at, values in columns.items() if all(map(_is_batch, values))}
    return {
        at: values
        for at, values in columns.items()
        if all(at[:depth] in batches for depth, step in enumerate(at) if step == 0)
    }


def _is_batch(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict)


def _walk(value: Any, at: Place) -> Iterator[tuple[Place, Any]]:
    if value is not None:
        yield at, value
    if len(at) < DEEPEST and isinstance(value, dict):
        for name in filter(lambda name: isinstance(name, str), value):
            yield from _walk(value[name], (*at, name))
    elif len(at) < DEEPEST and _is_batch(value):
        yield from _walk(value[0], (*at, 0))


def _table(entries: list[Any]) -> Columns:
    if _all(entries, list) and len({*map(len, entries)}) == 1:
        return {(at,): [*column] for at, column in enumerate(zip(*entries, strict=True))}
    return _columns(entries) if _all(entries, dict) else {}


def _detections(table: Columns, parallel: bool) -> Proposal | None:
    if table and all(at and isinstance(at[0], int) for at in table):
        return _by_position(table)
    if not (box := _named_edges(table) or _listed_edges(table)):
        return None
    places, form = box
    count = len(table[places[0]])
    rest = {at: its for at, its in table.items() if at not in places and len(its) == count}
    score = _best(rest, _SCORE, lambda its: _all(its, int, float))
    rest.pop(score or ("",), None)
    # A name serves better than an id, which means nothing to another source.
    label = _best(rest, _LABEL, lambda its: _all(its, str)) or _best(rest, _LABEL[:1], _are_ids)
    paths = _box(places) | _expressions(score=score, label=label)
    if len(places) == 1 and re.search(_Y_FIRST, _name(places[0])):
        edge = paths["box"] + "[*]" * parallel
        paths["box"] = tuple(f"{edge}[{at}]" for at in (1, 0, 3, 2))
    return Proposal(paths, form)


def _named_edges(table: Columns) -> tuple[list[Place], str] | None:
    numbers = [at for at, values in table.items() if at and _all(values, int, float)]
    # Such as top_left.x, which is known by two steps.
    for steps in 1, 2:
        named = {(at[:-steps], _name(at[-steps:]).replace("_", "")): at for at in numbers}
        for names, form in _EDGES.items():
            for parent in dict.fromkeys(parent for parent, _ in named):
                if all((parent, name) in named for name in names.split()):
                    return [named[parent, name] for name in names.split()], form
    return None


def _listed_edges(table: Columns) -> tuple[list[Place], str] | None:
    def are_boxes(values: list[Any]) -> bool:
        return _all(values, list) and all(len(x) == 4 and _all(x, int, float) for x in values)

    if (at := _best(table, _BOX, are_boxes)) is None:
        return None
    return [at], "cxcywh" if re.search("cxcy|cent", _name(at)) else _form(table[at])


def _by_position(table: Columns) -> Proposal | None:
    """Rows of a box and a score, and perhaps a label, if their values show which is which."""
    numbers = [at for at, its in table.items() if _all(its, int, float)]
    texts = [at for at, its in table.items() if _all(its, str)]
    scores = [at for at in numbers if not _are_ids(table[at]) and max(table[at]) <= 1]
    edges = [at for at in numbers if at not in scores]
    if len(edges) == 5 and not texts:
        ends = [at for at in (edges[0], edges[-1]) if _are_ids(table[at])]
        texts = sorted(ends, key=lambda at: max(table[at]))[:1]
        edges = [at for at in edges if at not in texts]
    if len(scores) != 1 or len(edges) != 4 or len(texts) > 1:
        return None
    form = _form(list(zip(*(table[at] for at in edges), strict=True)))
    label = next(iter(texts), None)
    return Proposal(_box(edges) | _expressions(score=scores[0], label=label), form)


def _are_ids(values: list[Any]) -> bool:
    return _all(values, int, float) and all(value % 1 == 0 for value in values)


def _form(boxes: Sequence[Sequence[float]]) -> str:
    ordered = sum(x2 >= x1 and y2 >= y1 for x1, y1, x2, y2 in boxes)
    return "xyxy" if ordered > 0.95 * len(boxes) else "xywh"


def _about(fields: Columns) -> dict[str, str]:
    def repeats(values: list[Any]) -> bool:
        return _all(values, str, int) and len({*values}) <= max(len(values) // 2, 1)

    def counts(values: list[Any]) -> bool:
        return _all(values, str, int) and (len(values) == 1 or len({*values}) > 1)

    def are_sides(values: list[Any]) -> bool:
        return _are_ids(values) and min(values) > 0

    time = _best(fields, _TIME, lambda values: all(time_of(each, None) for each in values))
    width, height = _best(fields, _WIDTH, are_sides), _best(fields, _HEIGHT, are_sides)
    rest = {at: values for at, values in fields.items() if at not in (time, width, height)}
    frame = _best(rest, _FRAME, counts)
    stream = _best({at: its for at, its in rest.items() if at != frame}, _STREAM, repeats)
    size = _expressions(width=width, height=height) if width and height else {}
    return _expressions(stream=stream, frame=frame, time=time) | size


def _best(
    columns: Columns, patterns: Sequence[str], fits: Callable[[list[Any]], bool]
) -> Place | None:
    for pattern in patterns:
        named = [at for at in columns if re.search(pattern, _name(at)) and fits(columns[at])]
        if named:
            return min(named, key=_plainness)
    return None


def _plainness(at: Place) -> tuple[int, ...]:
    """camera.id comes before camera.vendor, score before top_score, and a setting last."""
    name = _name(at)
    is_setting = re.search(r"thresh|(^|_)min_", name) is not None
    return is_setting, not re.search("id$|name$", name), len(at), name.count("_")


def _name(at: Place) -> str:
    return re.sub(r"[\W_]+", "_", "_".join(step for step in at if isinstance(step, str))).lower()


def _expression(at: Place) -> str:
    def step(each: str | int) -> str:
        if isinstance(each, int):
            return f"[{each}]"
        return f".{each}" if each.isascii() and each.isidentifier() else f".{json.dumps(each)}"

    return "".join(map(step, at)).removeprefix(".") or "@"


def _expressions(**places: Place | None) -> dict[str, Any]:
    return {setting: _expression(at) for setting, at in places.items() if at is not None}


def _box(places: list[Place]) -> dict[str, Any]:
    expressions = tuple(map(_expression, places))
    return {"box": expressions if len(places) > 1 else expressions[0]}
