"""Kaggle's submissions: a row for each image, with all its boxes in one `PredictionString`."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from streamfuse.core.errors import InputError
from streamfuse.files import boxes
from streamfuse.files.contents import Contents, Numbering, Request
from streamfuse.files.disk import TEXT_SUFFIXES, read_bytes, read_text
from streamfuse.files.formats import columns
from streamfuse.files.formats.interface import Format
from streamfuse.files.rows import Rows, as_numbers

_HEADER = re.compile(
    r"^(?:.*([,;\t]))?[ \"]*prediction[ _]?string[ \"]*(?:([,;\t]).*)?$", re.I | re.M
)
# Each competition sets its own order. These are the two that most have used.
_ONE_CLASS, _CLASSES = ("score", *boxes.SIZED), ("class", "score", *boxes.CORNERS)


def recognise(request: Request) -> bool:
    if request.path.is_dir() or request.path.suffix.lower() not in TEXT_SUFFIXES:
        return False
    return bool(
        _HEADER.search(read_bytes(request.path, 1000).decode(errors="replace").replace("\r", "\n"))
    )


def read(request: Request) -> Contents:
    cells = _cells(request)
    names = request.format.split(",") if "," in request.format else _order(cells, request)
    layout = columns.layout_of(request, ["image", *names])
    words: Numbering[str] = Numbering()
    values, images, counts = array("d"), array("q"), array("q")
    texts = [at for at, name in enumerate(names) if name in layout.text]
    for line, image, string in cells:
        if len(fields := string.split()) % len(names):
            cause = f"{len(fields)} values are no whole number of boxes: {' '.join(names)}"
            raise InputError(f"{request.path}, line {line}: {cause}")
        for at in texts:
            fields[at :: len(names)] = [str(words[word]) for word in fields[at :: len(names)]]
        numbers: list[Any] = as_numbers(fields)
        try:
            values.fromlist(numbers)
        except TypeError:
            at = numbers.index(None)
            cause = f"{names[at % len(names)]} is {fields[at][:40]!r}, not a plain number"
            raise InputError(f"{request.path}, line {line}: {cause}") from None
        if fields:
            images.append(words[image])
            counts.append(len(fields) // len(names))
    table = np.column_stack([np.repeat(images, counts), np.reshape(values, (-1, len(names)))])
    named = dict(zip(["image", *names], table.T, strict=True))
    rows = Rows([request.path], np.zeros(len(table), np.int64), named, layout.text, [*words], 0)
    return replace(columns.contents_of(request, [rows], layout), format="kaggle", reader="")


def _cells(request: Request) -> list[tuple[int, str, str]]:
    """Each row's line, its image, and the values of its boxes."""
    if not (header := _HEADER.search(text := read_text(request.path))):
        raise InputError(f"{request.path}: has no header such as image_id,PredictionString")
    # The string holds no delimiter, and may be longer than the longest field that `csv` takes.
    delimiter, cells = header[1] or header[2] or ",", []
    words = [re.sub(r"\W|_", "", word.lower()) for word in header[0].split(delimiter)]
    string = next(at for at, word in enumerate(words) if word.endswith("predictionstring"))
    name = next((at for at, word in enumerate(words) if word and at != string), len(words))
    lines = text[header.end() :].split("\n")
    for number, line in enumerate(lines, text.count("\n", 0, header.end()) + 1):
        fields = [field.strip(' "') for field in line.split(delimiter)] + [""] * len(words)
        if any(fields[len(words) :]) or (fields[string] and not fields[name]):
            raise InputError(f"{request.path}, line {number}: not an image and its boxes")
        if fields[name] and not line.startswith("#") and line != header[0]:
            cells.append((number, fields[name], fields[string]))
    return cells


def _order(cells: Sequence[tuple[int, str, str]], request: Request) -> Sequence[str]:
    """The one of the usual orders that the values fit."""
    fitting, counts = [], [len(string.split()) for *_, string in cells]
    for names in _ONE_CLASS, _CLASSES:
        if any(count % len(names) for count in counts):
            continue
        fields = islice((x for *_, string in cells for x in string.split()), 2000 * len(names))
        numbers = np.array(as_numbers([*fields]), np.float64).reshape(-1, len(names))
        scores, four = numbers[:, -5], numbers[:, -4:]
        if not len(numbers):
            return names
        # A fraction where the class should be, or a score out of range, is another order.
        if not ((scores >= 0) & (scores <= 1)).all() or (numbers[:, :-5] % 1 > 0).any():
            continue
        if boxes.could_be_corners(four):
            sure = names == _CLASSES or len(four) >= boxes.ENOUGH
            fitting += [(*names[:-4], *boxes.CORNERS)] * sure
        elif names == _ONE_CLASS and four.max() > 2:
            fitting.append(names)
    if len(fitting) != 1:
        cause = "the order of the values in its PredictionString cannot be told"
        request.ask(cause, ",".join(_ONE_CLASS), ",".join(_CLASSES))
    return fitting[0]


FORMAT = Format("Kaggle", read, recognise)
