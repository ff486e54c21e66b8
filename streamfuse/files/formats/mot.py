"""MOTChallenge text files: one file a sequence, one row a box."""

from collections.abc import Iterator
from configparser import ConfigParser, ParsingError
from contextlib import suppress
from itertools import repeat
from pathlib import Path

import numpy as np

from streamfuse.core.arrays import I64, Bools
from streamfuse.core.batch import Table
from streamfuse.core.digits import rounded, shortened
from streamfuse.core.errors import InputError
from streamfuse.core.labels import folded
from streamfuse.files.contents import (
    Contents,
    Image,
    Request,
    Role,
    boxes_table,
    corners,
    examples,
    size_of,
)
from streamfuse.files.dataset import Dataset
from streamfuse.files.disk import child, entries, read_text
from streamfuse.files.formats.interface import Format
from streamfuse.files.naming import composed, file_name, name_of, natural
from streamfuse.files.printer import blocks, groups, lines
from streamfuse.files.rows import Layout, read_rows

LABEL = "person"
_PEDESTRIAN = 1
# A person on a vehicle, a static person, a distractor and a reflection.
_IGNORED_CLASSES = (2, 7, 8, 12)
# Past this, frame numbers are taken for clock ticks, and the gaps between them are not filled.
LONGEST = 1_000_000

_BOX = ("frame", "id", "left", "top", "width", "height")
DETECTIONS = Layout("MOTChallenge", (*_BOX, "score"), needed=7, extra=True)
_TRUTH = Layout("MOTChallenge", (*_BOX, "consider", "class"), needed=6, extra=True)


def sequence_files(folder: Path, role: Role) -> list[Path]:
    """Each SEQUENCE/det/det.txt, or gt/gt.txt, where `folder` is a sequence or holds several."""
    kind = "det" if role == "source" else "gt"

    def inside(sequence: Path) -> Path | None:
        below = child(sequence, kind)
        return below and child(below, f"{kind}.txt")

    found = [inside(folder)] if inside(folder) else map(inside, entries(folder)[1])
    return [file for file in found if file]


def read(request: Request) -> Contents:
    images: list[Image] = []
    seen: dict[str, Path] = {}
    parts = []
    for path in request.each(sorted(request.files, key=lambda path: natural(_name(path)))):
        folder = _sequence_folder(path)
        name = _name(path)
        if seen.setdefault(name, path) != path:
            raise InputError(f"{path}: sequence {name!r} is also in {seen[name]}; remove one")
        length, size = _sequence_info(folder)
        table, kept = _read_sequence(path, request.role)
        frames = table.frames
        last = max(length, int(frames.max(initial=0)))
        ids = np.unique(frames) if last > LONGEST else np.arange(frames.min(initial=1), last + 1)
        # Sorting here, while the rows are in the processor's cache, spares sorting them all later.
        if not kept.all() or (frames[1:] < frames[:-1]).any():
            rows = np.flatnonzero(kept)
            table = table.select(rows[np.argsort(frames[rows], kind="stable")])
        counts = np.diff(np.searchsorted(table.frames, ids, side="right"), prepend=0)
        parts.append(table.with_columns(frame=np.repeat(len(images) + np.arange(len(ids)), counts)))
        # An empty file still names a sequence.
        images += [Image.of_video(name, frame, size) for frame in ids.tolist() or [1]]
    table = parts[0] if len(parts) == 1 else Table.join(parts)
    return Contents("mot", images, table, [LABEL], {LABEL: _PEDESTRIAN})


def _read_sequence(path: Path, role: Role) -> tuple[Table, Bools]:
    """Its rows, by the file's own frame numbers, and which of them count."""
    rows = read_rows(path, DETECTIONS if role == "source" else _TRUTH)
    values, frames = rows.values, rows.whole(0, "the frame")
    boxes, label = corners(values[:, 2:6]), np.zeros(len(frames), np.int64)
    ignored = np.zeros(len(frames), np.bool_)
    if role == "source":
        return boxes_table(frames, boxes, values[:, 6], label), ~ignored
    for column in range(2, 6):
        rows.require(np.isfinite(values[:, column]), column, "a true box is not finite")
    kept = values[:, 6] != 0 if rows.width > 6 else ~ignored
    # The 2015 edition has ten columns, with a position in the world where the class came later.
    if rows.width in (8, 9):
        ignored = np.isin(values[:, 7], _IGNORED_CLASSES)
        kept = (kept & np.isin(values[:, 7], (_PEDESTRIAN, -1))) | ignored
    return boxes_table(frames, boxes, np.ones(len(frames)), label, ignored=ignored), kept


def _name(path: Path) -> str:
    folder = _sequence_folder(path)
    return composed(folder.name) if folder else name_of(path)


def _sequence_folder(path: Path) -> Path | None:
    folder = path.absolute().parent
    if path.stem.lower() == folder.name.lower() and path.stem.lower() in ("det", "gt"):
        return folder.parent.resolve() if folder.parent.name == ".." else folder.parent
    return None


def _sequence_info(folder: Path | None) -> tuple[int, tuple[float, float] | None]:
    """The length and image size in seqinfo.ini."""
    path = folder and child(folder, "seqinfo.ini")
    if path is None:
        return 0, None
    # Unindented, or a line would go on the one before; and under a heading, which may be absent.
    text = [line.strip() for line in read_text(path).split("\n")]
    parser = ConfigParser(strict=False, interpolation=None, allow_no_value=True)
    with suppress(ParsingError):  # It is raised at the end, for lines that are no settings.
        parser.read_file(["[Sequence]", *text])
    given = {name: value for section in parser.values() for name, value in section.items()}

    def whole(name: str) -> int:
        value = (given.get(name.lower()) or "").split(";")[0].split("#")[0].strip().strip("\"'")
        try:
            return int(float(value or 0))
        except (ValueError, OverflowError):
            at = max(n for n, line in enumerate(text, 1) if line.lower().startswith(name.lower()))
            cause = f"{name} is {value[:40]!r}, not a plain number"
            raise InputError(f"{path}, line {at}: {cause}") from None

    length, width, height = map(whole, ("seqLength", "imWidth", "imHeight"))
    return length, size_of(width, height)


def check(dataset: Dataset) -> str | None:
    """Why the results cannot be written in this format, if so."""
    labels = sorted(
        {folded(n): n for table in dataset.sources.values() for n in table.names}.values()
    )
    if not all(dataset.frames.video):
        return "MOTChallenge files hold video, and these frames are stills"
    if len(labels) > 1:
        return f"MOTChallenge files hold one label, and the sources have {examples(labels)}"
    if dataset.normalised:
        return "MOTChallenge files hold pixels, and no input gives the images' sizes"
    return None


def write(dataset: Dataset, table: Table) -> Iterator[tuple[str, bytes]]:
    frames = dataset.frames
    by_stream = groups(frames.stream[table.frames], len(frames.streams))
    for stream, rows in zip(frames.streams, by_stream, strict=True):
        yield file_name(stream), b"".join(_text(frames.ids, table, part) for part in blocks(rows))


def write_sequence(dataset: Dataset, table: Table) -> Iterator[bytes]:
    """The text of a data set that has one stream, in pieces."""
    return (_text(dataset.frames.ids, table, rows) for rows in blocks(np.arange(len(table))))


def _text(ids: I64, table: Table, rows: I64) -> bytes:
    frames, edges = ids[table.frames[rows]], shortened(table.boxes.take(rows, axis=0)).T
    with np.errstate(invalid="ignore"):
        sides = rounded(edges[2:] - edges[:2])
    columns = *edges[:2].tolist(), *sides.tolist(), table.scores[rows].tolist()
    text = lines([frames.tolist(), repeat(-1), *columns, *[repeat(-1)] * 3], b",")
    return text.replace(b".0,", b",")


FORMAT = Format("MOTChallenge", read, write=write, check=check)
