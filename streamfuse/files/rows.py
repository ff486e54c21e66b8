"""Lines of numbers, as programs, people and spreadsheets save them.

numpy parses a tidy file in one call. Any other is read line by line, which either gives the same
result or finds the line at fault.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.errors import InputError
from streamfuse.files.contents import Numbering
from streamfuse.files.disk import TEXT_SUFFIXES, read_text

_COLUMN_WORDS = {
    "frame": "frame frameid framenumber frameno",
    "id": "id trackid objectid",
    "image": "image imageid imagename file filename id",
    "class": "class classid cls label category categoryid id",
    "score": "score conf confidence",
    "consider": "consider flag conf confidence score",
    "left": "left bbleft x x1 xmin",
    "top": "top bbtop y y1 ymin",
    "right": "right x2 xmax",
    "bottom": "bottom y2 ymax",
    "cx": "cx xc xcenter xcentre centerx x",
    "cy": "cy yc ycenter ycentre centery y",
    "width": "width bbwidth w",
    "height": "height bbheight h",
}
_HEADINGS = {column: set(words.split()) for column, words in _COLUMN_WORDS.items()}
_ANY_HEADING: set[str] = set().union(*_HEADINGS.values())
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|[-+]?(nan|inf)", re.I)
_LINE = re.compile(r"[^\r\n]+")
# Beside decimal commas a point may group thousands, so it becomes something that is refused.
_COMMA_TO_POINT = str.maketrans(",.", ".,")
_SURELY_DECIMAL_COMMA = re.compile(r"[0-9],(?![0-9]{3}(?![0-9]))[0-9]|(?<![0-9])0,[0-9]")


@dataclass(frozen=True)
class Layout:
    """The columns of a format.

    Attributes:
        needed: how many of `columns` a row must have.
        extra: whether further columns may follow. They are not read.
        word: the column that is text, if one is.
    """

    title: str
    columns: tuple[str, ...]
    needed: int
    extra: bool = False
    word: int | None = None


class Start(NamedTuple):
    """A text's first row: where it is, and how it is written. No `delimiter` means spaces."""

    offset: int
    line: str
    delimiter: str | None
    fields: list[str]


@dataclass(frozen=True)
class Rows:
    """A file's rows.

    Attributes:
        values: the layout's columns, as far as the file has them.
        words: the texts that the numbers in the layout's `word` column stand for.
        width: how many fields the first row has, read or not.
    """

    path: Path
    layout: Layout
    values: F64
    words: list[str]
    width: int

    def column(self, name: str, otherwise: float = np.nan) -> F64:
        at = self.layout.columns.index(name)
        present = at < self.values.shape[1]
        return self.values[:, at] if present else np.full(len(self.values), otherwise)

    def columns(self, first: str, count: int) -> F64:
        at = self.layout.columns.index(first)
        return self.values[:, at : at + count]

    def whole(self, name: str) -> I64:
        values = self.column(name)
        self.require(is_whole(values), name, f"the {name} is not a whole number from 0 up")
        return values.astype(np.int64)

    def track_ids(self) -> I64:
        ids = self.column("id")
        return np.where(is_whole(ids), ids, -1).astype(np.int64)

    def require_finite(self, *names: str) -> None:
        for name in names:
            self.require(np.isfinite(self.column(name)), name, "a true box is not finite")

    def require(self, good: Bools, name: str, cause: str) -> None:
        if not good.all():
            row = int(good.argmin())
            self.refuse(row, f"{cause}: {self.column(name)[row]:g}")

    def refuse(self, row: int, cause: str) -> NoReturn:
        text = read_text(self.path)
        start = first_row(text)
        line = next(islice(_records(text, start), row, None), (1,))[0] if start else 1
        raise InputError(f"{self.path}, line {line}: {cause}")


def is_whole(values: F64) -> Bools:
    whole: Bools = (values >= 0) & (values < 2.0**53) & (values == np.floor(values))
    return whole


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def first_row(text: str) -> Start | None:
    """The first line that is no title, header or comment."""
    for line in _LINE.finditer(text):
        delimiter = _delimiter(line[0])
        fields = _fields(line[0], delimiter)
        if fields and _is_row(fields):
            return Start(line.start(), line[0], delimiter, fields)
    return None


def read_rows(path: Path, layout: Layout) -> Rows:
    text = read_text(path)
    start = first_row(text)
    _check_heading(path, text if start is None else text[: start.offset], layout, start is None)
    if start is None:
        return Rows(path, layout, np.zeros((0, len(layout.columns))), [], 0)
    count = min(max(len(start.fields), layout.needed), len(layout.columns))
    try:
        values, names = _parse_tidy(path, text, start, layout, count)
    except ValueError:
        values, names = _parse_by_line(path, text, start, layout, count)
    return Rows(path, layout, values, names, len(start.fields))


def _is_row(fields: list[str]) -> bool:
    """Lenient, so that a broken first row is reported rather than taken for a title."""
    numeric = list(map(is_number, fields))
    numbers, words = numeric.count(True), numeric.count(False)
    return all(numeric[:2]) or (numbers >= 2 and words == 1) or numbers >= max(4, words)


def _delimiter(line: str) -> str | None:
    if ";" in line:
        return ";"
    spaced = line.split()
    # Between spaces or tabs, a comma inside a number is a decimal comma.
    if "," not in line or (
        len(spaced) >= 5 and all(map(is_number, spaced[-4:])) and ", " not in line
    ):
        return None
    return ","


def _fields(line: str, delimiter: str | None) -> list[str]:
    """A line's fields, or none if it is blank or a comment."""
    line = line.strip()
    if line.startswith("#"):
        return []
    if delimiter is None:
        fields = [field.strip('"') for field in line.split()]
    elif '"' in line and len(line) < csv.field_size_limit():
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        fields = line.split(delimiter)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _check_heading(path: Path, heading: str, layout: Layout, alone: bool) -> None:
    """Refuse a header that puts the columns in another order, and text with no rows below it."""
    stray = None
    for number, line in enumerate(heading.split("\n"), 1):
        bare = line.lstrip("# \t")
        fields = _fields(bare, "\t" if "\t" in bare else _delimiter(bare))
        words = [re.sub(r"[^a-z0-9]", "", field.lower()) for field in fields]
        if sum(word in _ANY_HEADING for word in words) >= 4 and len(words) >= layout.needed:
            for field, word, column in zip(fields, words, layout.columns[:7], strict=False):
                if word in _ANY_HEADING and word not in _HEADINGS.get(column, ()):
                    cause = f"the header has {field!r} in place of {column}; {_expected(layout)}"
                    raise InputError(f"{path}, line {number}: {cause}")
            alone = False
        elif fields and not line.lstrip().startswith("#"):
            stray = stray or f"line {number}: {line.strip()[:40]!r} is not a row"
    if alone and stray:
        raise InputError(f"{path}, {stray}; {_expected(layout)}")


def _expected(layout: Layout) -> str:
    return f"{layout.title} rows are: {' '.join(layout.columns[: layout.needed])}"


def _parse_tidy(
    path: Path, text: str, start: Start, layout: Layout, count: int
) -> tuple[F64, list[str]]:
    offset, delimiter = start.offset, start.delimiter
    if delimiter != "," and text.find(",", offset) >= 0:
        raise ValueError("decimal commas")
    # numpy is quickest on a file that it opens itself, but takes some endings for archives.
    lines = path.absolute() if path.suffix.lower() in TEXT_SUFFIXES else text.split("\n")
    parse = partial(np.loadtxt, comments=None, skiprows=text.count("\n", 0, offset))
    parse = partial(parse, lines, delimiter=delimiter, encoding="utf-8-sig")
    words: Numbering[str] = Numbering()
    if layout.word is not None:
        if '"' in text or "#" in text:
            raise ValueError("quotes and comments would pass for names")
        parse = partial(parse, converters={layout.word: words.__getitem__})
    if layout.extra and delimiter:
        values = parse(usecols=range(count), ndmin=2)
        # Two rows run together would lose the second unseen, so each must be as wide as the first.
        if text.count(delimiter, offset) != len(values) * start.line.count(delimiter):
            raise ValueError("rows of different widths")
        return values, [word.strip() for word in words]
    values = parse(ndmin=2)
    if values.shape[1] < count or (values.shape[1] > count and not layout.extra):
        raise ValueError("the wrong number of columns")
    return values[:, :count], [word.strip() for word in words]


def _records(text: str, start: Start) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and fields."""
    heading = text[: start.offset].split("\n")
    repeated = set(heading)
    for number, line in enumerate(text[start.offset :].split("\n"), len(heading)):
        if line not in repeated and (fields := _fields(line, start.delimiter)):
            yield number, fields


def _parse_by_line(
    path: Path, text: str, start: Start, layout: Layout, count: int
) -> tuple[F64, list[str]]:
    # "1,250" alone could be either; the file must show somewhere that its commas are decimal.
    decimal_comma = start.delimiter != "," and any(
        _SURELY_DECIMAL_COMMA.search(field) and is_number(field)
        for _, fields in _records(text, start)
        for column, field in enumerate(fields)
        if column != layout.word
    )
    widest = max(len(start.fields), 10) if layout.extra else count
    values: list[float] = []
    words: Numbering[str] = Numbering()
    for number, fields in _records(text, start):
        spare = len(fields) - count
        # An image's name may hold spaces, but a score after it is not part of it.
        spaced = layout.word == 0 and spare > 0 and start.delimiter is None
        if spaced and not (is_number(fields[spare]) and not fields[spare].isdigit()):
            fields[: spare + 1] = [" ".join(fields[: spare + 1])]
        # Between spaces or tabs, an empty cell shows only as a shorter row.
        if start.delimiter is None and layout.extra and len(fields) != len(start.fields):
            cause = f"{len(fields)} columns, but the first row has {len(start.fields)}"
            raise InputError(f"{path}, line {number}: {cause}")
        if not count <= len(fields) <= widest:
            cause = f"{len(fields)} columns; {_expected(layout)}"
            if layout.needed <= len(fields) <= len(layout.columns):
                cause = f"{len(fields)} columns, but the first row has {len(start.fields)}"
            raise InputError(f"{path}, line {number}: {cause}")
        for column, field in enumerate(fields[:count]):
            if column == layout.word:
                values.append(words[field])
                continue
            try:
                values.append(float(field.translate(_COMMA_TO_POINT) if decimal_comma else field))
            except ValueError:
                cause = f"{layout.columns[column]} is {field[:40]!r}, not a plain number"
                raise InputError(f"{path}, line {number}: {cause}") from None
    return np.array(values).reshape(-1, count), list(words)
