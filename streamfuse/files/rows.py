"""Lines of numbers, as programs, people and spreadsheets save them.

numpy parses tidy text in one call. Any other is read line by line, which either gives the same
result or finds the line at fault.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I64, Bools
from streamfuse.core.errors import InputError
from streamfuse.files import headings
from streamfuse.files.contents import Numbering
from streamfuse.files.disk import TEXT_SUFFIXES, read_text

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
        text: the columns that hold words.
        extra: whether further columns may follow. They are not read.
        ragged: whether each row may go on for as long as it likes. All of it is read.
        notes: how the lines open that may stand above the rows, or in a file without rows.
        trusted: whether the user named the columns, so that no header can contradict them.
    """

    title: str
    columns: tuple[str, ...]
    needed: int
    text: tuple[str, ...] = ()
    extra: bool = False
    ragged: bool = False
    notes: tuple[str, ...] = ()
    trusted: bool = False

    def __str__(self) -> str:
        return f"{self.title} rows are: {' '.join(self.columns[: self.needed])}"


class Start(NamedTuple):
    """A text's first row: where it is, and how it is written. No `delimiter` means spaces."""

    offset: int
    delimiter: str | None
    fields: list[str]


@dataclass(frozen=True)
class Rows:
    """The rows of some files.

    Attributes:
        file: each row's position in `files`.
        columns: those that the files have. A ragged layout adds `numbers`, the whole of each row
            padded with NaN, and its `length`.
        words: what the numbers in the columns of `text` stand for.
        width: how many fields the first row has, read or not.
    """

    files: Sequence[Path]
    file: I64
    columns: dict[str, NDArray[Any]]
    text: tuple[str, ...]
    words: Sequence[str]
    width: int

    def __len__(self) -> int:
        return len(self.file)

    def stacked(self, names: Sequence[str], rows: slice = slice(None)) -> F64:
        return np.column_stack([self.columns[name][rows] for name in names])

    def having(self, *without: str, **columns: NDArray[Any]) -> "Rows":
        kept = {name: column for name, column in self.columns.items() if name not in without}
        return replace(self, columns=kept | columns)

    def whole(self, name: str) -> I64:
        values = self.columns[name]
        self.require(is_whole(values), f"the {name} is not a whole number from 0 up")
        return values.astype(np.int64)

    def require(self, good: Bools, cause: str) -> None:
        if not good.all():
            self.refuse(int(good.argmin()), cause)

    def refuse(self, row: int, cause: str) -> NoReturn:
        path = self.files[self.file[row]]
        start = first_row(text := read_text(path))
        row -= int(np.searchsorted(self.file, self.file[row]))
        line = next(islice(_records(text, start), row, None), (1,))[0] if start else 1
        raise InputError(f"{path}, line {line}: {cause}")


def is_whole(values: F64) -> Bools:
    whole: Bools = (values >= 0) & (values < 2.0**53) & (values == np.floor(values))
    return whole


def as_number(field: str) -> float | None:
    return float(field.replace(",", ".")) if _NUMBER.fullmatch(field) else None


def as_numbers(fields: Sequence[str]) -> list[float | None]:
    """`as_number` of each. Of these characters, `float` takes nothing that `_NUMBER` does not."""
    if not "".join(fields).encode(errors="replace").translate(None, b"0123456789.+-eE"):
        with suppress(ValueError):
            return [*map(float, fields)]
    return [*map(as_number, fields)]


def first_row(text: str) -> Start | None:
    """The first line that is no title, header or comment."""
    for line in _LINE.finditer(text):
        delimiter = _delimiter(line[0])
        fields = _fields(line[0], delimiter)
        if fields and _is_row(fields):
            return Start(line.start(), delimiter, fields)
    return None


def header(line: str) -> list[str]:
    """The line as a header's words, or none if it is something else."""
    bare = line.lstrip("# ")
    return headings.words_of(_fields(bare, "\t" if "\t" in bare else _delimiter(bare)))


def read_rows(path: Path, layout: Layout) -> Rows:
    start = first_row(text := read_text(path))
    _check_heading(path, text if start is None else text[: start.offset], layout, start is None)
    if start is None:
        return _rows([path], [0], layout, np.zeros((0, layout.needed)), [], 0)
    # numpy is quickest on a file that it opens itself, but takes some endings for archives.
    lines = path.absolute() if path.suffix.lower() in TEXT_SUFFIXES else text.split("\n")
    with suppress(ValueError):
        values, words = _parse_tidy(lines, text, start, layout)
        return _rows([path], [len(values)], layout, values, words, len(start.fields))
    return _parse_by_line(path, text, start, layout)


def read_together(files: Sequence[Path], layout: Layout) -> list[Rows]:
    """Small files, which share one call of the parser if all are tidy."""
    texts = [list(filter(str.strip, read_text(file).split("\n"))) for file in files]
    lines = [line for text in texts for line in text]
    start = first_row(lines[0]) if lines else None
    if start:
        with suppress(ValueError):
            values, words = _parse_tidy(lines, "\n".join(lines), start, layout)
            return [_rows(files, [*map(len, texts)], layout, values, words, len(start.fields))]
    return [read_rows(file, layout) for file in files]


def _rows(
    files: Sequence[Path],
    counts: list[int],
    layout: Layout,
    values: F64,
    words: list[str],
    width: int,
) -> Rows:
    columns: dict[str, NDArray[Any]] = dict(zip(layout.columns, values.T, strict=False))
    if layout.ragged:
        columns |= {"numbers": values, "length": np.full(len(values), values.shape[1])}
    return Rows(files, np.repeat(np.arange(len(files)), counts), columns, layout.text, words, width)


def _is_row(fields: list[str]) -> bool:
    """Lenient, so that a broken first row is reported rather than taken for a title."""
    numeric = [number is not None for number in as_numbers(fields)]
    numbers, words = numeric.count(True), numeric.count(False)
    return all(numeric[:2]) or (numbers >= 2 and words == 1) or numbers >= max(4, words)


def _delimiter(line: str) -> str | None:
    if ";" in line:
        return ";"
    # Between spaces or tabs, a comma inside a number is a decimal comma.
    numbers = sum(as_number(field) is not None for field in line.split()) if "," in line else 4
    return None if numbers >= 4 and ", " not in line else ","


def _fields(line: str, delimiter: str | None) -> list[str]:
    """A line's fields, or none if it is blank or a comment."""
    if line.lstrip().startswith("#"):
        return []
    if delimiter is None:
        if '"' not in line:
            return line.split()
        fields = [field.strip('"') for field in line.split()]
    elif '"' in line and len(line) < csv.field_size_limit():
        fields = next(csv.reader([line.strip(" \r")], delimiter=delimiter, skipinitialspace=True))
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
        if words := header(line):
            alone, at = False, headings.misplaced(words, layout.columns)
            if at is not None and len(words) >= layout.needed and not layout.trusted:
                cause = f"the header has {words[at]!r} in place of {layout.columns[at]}"
                raise InputError(f"{path}, line {number}: {cause}; {layout}")
        elif _fields(line, _delimiter(line)) and not line.lstrip('"').startswith(layout.notes):
            stray = stray or f"line {number}: {line.strip()[:40]!r} is not a row"
    if alone and stray:
        raise InputError(f"{path}, {stray}; {layout}")


def _count(start: Start, layout: Layout) -> int:
    """How many columns are read."""
    return min(max(len(start.fields), layout.needed), len(layout.columns))


def _parse_tidy(
    lines: Path | list[str], text: str, start: Start, layout: Layout
) -> tuple[F64, list[str]]:
    offset, delimiter, count = start.offset, start.delimiter, _count(start, layout)
    if delimiter != "," and text.find(",", offset) >= 0:
        raise ValueError("decimal commas")
    if layout.text and ('"' in text or "#" in text):
        raise ValueError("quotes and comments would pass for words")
    words: Numbering[str] = Numbering()
    texts = [at for at, name in enumerate(layout.columns[:count]) if name in layout.text]
    parse = partial(
        np.loadtxt,
        lines,
        comments=None,
        delimiter=delimiter,
        converters=dict.fromkeys(texts, words.__getitem__) or None,
        skiprows=text.count("\n", 0, offset),
        ndmin=2,
        encoding="utf-8-sig",
    )
    if layout.extra and delimiter:
        values = parse(usecols=range(count))
        # Two rows run together would lose the second unseen, so each must be as wide as the first.
        first = _LINE.match(text, offset)
        if not first or text.count(delimiter, offset) != len(values) * first[0].count(delimiter):
            raise ValueError("rows of different widths")
    else:
        values = parse()
        if values.shape[1] < count or (
            values.shape[1] > count and not (layout.extra or layout.ragged)
        ):
            raise ValueError("the wrong number of columns")
    return values, [word.strip() for word in words]


def _records(text: str, start: Start) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and fields."""
    heading = text[: start.offset].split("\n")
    repeated = set(heading)
    for number, line in enumerate(text[start.offset :].split("\n"), len(heading)):
        if line not in repeated and (fields := _fields(line, start.delimiter)):
            yield number, fields


def _parse_by_line(path: Path, text: str, start: Start, layout: Layout) -> Rows:
    count, width = _count(start, layout), len(start.fields)
    texts = [at for at, name in enumerate(layout.columns[:count]) if name in layout.text]
    # "1,250" alone could be either; the file must show somewhere that its commas are decimal.
    decimal_comma = (
        start.delimiter != ","
        and "," in text
        and any(
            _SURELY_DECIMAL_COMMA.search(field) and as_number(field) is not None
            for _, fields in _records(text, start)
            for at, field in enumerate(fields)
            if at not in texts
        )
    )
    words: Numbering[str] = Numbering()
    rows: list[list[float]] = []
    for number, fields in _records(text, start):
        spare = len(fields) - count
        # A name may hold spaces, but a score after it is not part of it.
        spaced = texts == [0] and spare > 0 and start.delimiter is None and not layout.extra
        if spaced and (as_number(fields[spare]) is None or fields[spare].isdigit()):
            fields[: spare + 1] = [" ".join(fields[: spare + 1])]
        if cause := _wrong_length(len(fields), start, layout):
            raise InputError(f"{path}, line {number}: {cause}")
        given = fields if layout.ragged else fields[:count]
        plain: list[Any] = (
            [x.translate(_COMMA_TO_POINT) for x in given] if decimal_comma else [*given]
        )
        for at in texts:
            plain[at] = words[given[at]]
        row: list[float] = []
        try:
            row.extend(map(float, plain))
        except ValueError:
            at = len(row)
            name = layout.columns[at] if at < count else f"column {at + 1}"
            cause = f"{name} is {given[at][:40]!r}, not a plain number"
            raise InputError(f"{path}, line {number}: {cause}") from None
        rows.append(row)
    lengths = np.array([*map(len, rows)])
    values = np.full((len(rows), lengths.max()), np.nan)
    values[np.arange(lengths.max()) < lengths[:, None]] = np.fromiter(
        chain.from_iterable(rows), np.float64
    )
    return _rows([path], [len(rows)], layout, values, [*words], width).having(length=lengths)


def _wrong_length(length: int, start: Start, layout: Layout) -> str | None:
    least, most = _count(start, layout), _count(start, layout)
    if layout.ragged:
        least, most = layout.needed, length
    elif layout.extra:
        # Between spaces or tabs, an empty cell shows only as a shorter row.
        first = max(len(start.fields), least)
        least, most = (least, max(first, 10)) if start.delimiter else (first, first)
    if least <= length <= most:
        return None
    if length >= layout.needed and length != len(start.fields):
        return f"{length} columns, but the first row has {len(start.fields)}"
    return f"{length} columns; {layout}"
