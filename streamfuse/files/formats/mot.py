"""MOTChallenge text files: one file a sequence, one row a box."""

from configparser import ConfigParser, ParsingError
from contextlib import suppress
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Table
from streamfuse.core.digits import rounded, shortened
from streamfuse.core.errors import InputError
from streamfuse.files import sequences
from streamfuse.files.contents import (
    Contents,
    Request,
    Role,
    boxes_table,
    corners,
    size_of,
)
from streamfuse.files.disk import child, entries, read_text
from streamfuse.files.formats.interface import Format
from streamfuse.files.naming import composed, name_of
from streamfuse.files.printer import lines
from streamfuse.files.rows import Layout, read_rows

LABEL = "person"
_PEDESTRIAN = 1
# A person on a vehicle, a static person, a distractor and a reflection.
_IGNORED_CLASSES = (2, 7, 8, 12)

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
    videos = (_read_sequence(path, request.role) for path in request.each(request.files))
    images, table = sequences.join(videos, first_frame=1)
    return Contents("mot", images, table, [LABEL], {LABEL: _PEDESTRIAN}, sequences=True)


def _read_sequence(path: Path, role: Role) -> sequences.Video:
    rows = read_rows(path, DETECTIONS if role == "source" else _TRUTH)
    frames = rows.whole("frame")
    ignored, kept = np.zeros(len(frames), np.bool_), np.ones(len(frames), np.bool_)
    if role != "source":
        rows.require_finite("left", "top", "width", "height")
        kept = rows.column("consider", 1) != 0
        # The 2015 edition has ten columns, with a position in the world where the class came later.
        if rows.width in (8, 9):
            ignored = np.isin(rows.column("class"), _IGNORED_CLASSES)
            kept = (kept & np.isin(rows.column("class"), (_PEDESTRIAN, -1))) | ignored
    table = boxes_table(
        frames,
        corners(rows.columns("left", 4)),
        rows.column("score") if role == "source" else np.ones(len(frames)),
        np.zeros(len(frames), np.int64),
        ignored=ignored,
        track_ids=rows.track_ids(),
    )
    return sequences.Video(path, _name(path), table, kept, *_sequence_info(_sequence_folder(path)))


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


def _text(frames: I64, track_ids: I64, table: Table) -> bytes:
    edges = shortened(table.boxes).T
    with np.errstate(invalid="ignore"):
        sides = rounded(edges[2:] - edges[:2])
    columns = *edges[:2].tolist(), *sides.tolist(), table.scores.tolist()
    text = lines([frames.tolist(), track_ids.tolist(), *columns, *[repeat(-1)] * 3], b",")
    return text.replace(b".0,", b",")


FORMAT = Format(
    "MOTChallenge",
    read,
    write=partial(sequences.write, _text),
    check=partial(sequences.check, "MOTChallenge"),
    labelled=False,
)
