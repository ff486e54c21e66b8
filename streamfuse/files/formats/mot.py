"""MOTChallenge text files: one file a sequence, one row a box."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np

from streamfuse.core.arrays import I64
from streamfuse.core.batch import Table
from streamfuse.core.digits import rounded, shortened
from streamfuse.core.errors import InputError
from streamfuse.files import boxes, sequences
from streamfuse.files.assembly import assemble, read_files, relabelled
from streamfuse.files.contents import Contents, Id, Request, Role
from streamfuse.files.disk import child, entries
from streamfuse.files.formats.interface import Format
from streamfuse.files.names import Listing
from streamfuse.files.printer import lines
from streamfuse.files.rows import Layout, Rows, is_whole
from streamfuse.files.sequences import LABEL
from streamfuse.files.shaping import held
from streamfuse.shapes.units import REACH

_PEDESTRIAN, _UNSAID = 1, -1
# A person on a vehicle, a static person, a distractor and a reflection.
_IGNORED_CLASSES = (2, 7, 8, 12)
# MOT20 also ignores the first, a vehicle without a motor, and only it has the second.
_VEHICLE, _CROWD = 6, 13
# Hardly any object in KITTI's images starts above this row of pixels.
_HORIZON = 100
_NOTHING = "n/a", "na", "none", "null"
_SAMPLE = slice(2000)

_COLUMNS = ("frame", "id", *boxes.SIZED, "score", "class", "ninth")
_ON_FLOOR = Layout("On a floor, MOTChallenge", (*_COLUMNS[:7], "x", "y"), needed=9, extra=True)


def sequence_files(folder: Path, role: Role) -> list[Path]:
    """Each SEQUENCE/det/det.txt, or gt/gt.txt, where `folder` is a sequence or holds several."""
    kind = "det" if role == "source" else "gt"

    def inside(sequence: Path) -> Path | None:
        below = child(sequence, kind)
        return below and child(below, f"{kind}.txt")

    found = [inside(folder)] if inside(folder) else map(inside, entries(folder)[1])
    return [file for file in found if file]


def recognise(request: Request) -> bool:
    """A frame, and then an id where other formats have a coordinate or a score."""
    first = request.first
    if not (first.opens("nn.{4}") and first.numbers[1].is_integer()):
        return False
    if first.numbers[1] == _UNSAID or _has_positions(request):
        return True
    # A YOLO box may start at exactly 0 or 1.
    fractions = request.path.is_dir() and not any(x > REACH for x in first.numbers[1:5])
    return not fractions and (len(first.fields) > 6 or request.role != "source")


def _has_positions(request: Request) -> bool:
    """Whether it is read for its place in the world, which is all that some files have."""
    numbers = request.first.numbers
    boxless = numbers[2:6] == [_UNSAID] * 4 and len(numbers) == 10 and numbers[7] != _UNSAID
    return boxless or request.shape == "floor"


def _positions(rows: Rows, request: Request) -> Rows:
    places = rows.stacked(("x", "y"))
    if len(rows) and (places == _UNSAID).all():
        cause = "has no positions on the floor in its columns 8 and 9"
        raise InputError(f"{rows.files[0]}: {cause}, and is no camera of the settings")
    return _scored(rows.having(boxes=places), request)


def read(request: Request) -> Contents:
    if _has_positions(request):
        rows = (_positions(each, request) for each in read_files(request, _ON_FLOOR))
        return _by_role(assemble(request, "mot", rows), request)
    layout = _layout(request)
    has_classes = request.files and "class" in layout.columns
    names = child(request.files[0].parent, "labels.txt") if has_classes else None
    listing = Listing(request, names, first=1)
    parts = (listing.checked(_checked(rows, request)) for rows in read_files(request, layout))
    contents = assemble(request, "mot", parts)
    # CVAT gives -1 to a box without a label.
    classes = [label for label in contents.labels if label != _UNSAID]
    if listing.names and classes and not contents.unlabelled:
        return listing.applied(relabelled(contents, {x: [x] for x in classes}, classes))
    return _by_role(contents, request)


def _by_role(contents: Contents, request: Request) -> Contents:
    return (_as_source if request.role == "source" else _as_truth)(contents, request)


def _layout(request: Request) -> Layout:
    first, is_source = request.first, request.role == "source"
    eighth = "".join(first.fields[7:8]).lower()
    named = first.opens(".{7}w") and eighth[:1].isalpha() and eighth not in _NOTHING
    # Most results have no classes, and then the rest of each row is not worth parsing.
    unsaid = is_source and first.numbers[7:8] in ([], [_UNSAID])
    count = 8 if named or first.opens(".{8}w") else 9
    if unsaid or first.header[7:8] == ["x"] or (first.opens(".{7}w") and not named):
        count = 7
    return Layout("MOTChallenge", _COLUMNS[:count], 6 + is_source, ("class",) * named, extra=True)


def _checked(rows: Rows, request: Request) -> Rows:
    """The rows without the columns that hold something else. Stops at other orders of columns."""
    if not len(rows):
        return rows
    for cause, format in _other_orders(rows, request):
        request.doubt(cause, format, "mot")
    if "class" in rows.columns and not rows.text:
        # The 2015 edition has a position in the world where the class came later. VisDrone's ten
        # columns have a class, and then a small code for truncation.
        world = rows.width > 9 and not np.isin(rows.columns.get("ninth", 0), (-1, 0, 1, 2)).all()
        if world or not is_whole(rows.columns["class"] + 1).all():
            rows = rows.having("class")
    return _scored(rows, request)


def _scored(rows: Rows, request: Request) -> Rows:
    if request.role != "source" and "score" in rows.columns:
        rows = rows.having("score", difficult=rows.columns["score"] == 0)
    elif "score" in rows.columns and (rows.columns["score"] == _UNSAID).all():
        rows = rows.having("score")
    # Some detectors write 0 for no id.
    return rows.having("id") if not rows.columns["id"].any() and _repeats(rows) else rows


def _repeats(rows: Rows) -> float:
    """The share of rows whose id is already taken in their frame and class."""
    keys = rows.stacked([x for x in ("frame", "id", "class") if x in rows.columns], _SAMPLE)
    keys = keys[keys[:, 1] >= 0]
    return 1 - len(np.unique(keys, axis=0)) / len(keys) if len(keys) else 0


def _other_orders(rows: Rows, request: Request) -> Iterator[tuple[str, str]]:
    """Many files open with two whole numbers. Signs that this is another kind, and its format."""
    own = {name: column[_SAMPLE] for name, column in rows.columns.items() if name not in rows.text}
    numbers, ids, sized = rows.stacked(boxes.SIZED, _SAMPLE), own["id"], ",".join(boxes.SIZED)
    scores, eighth = own.get("score", ids[:0]), own.get("class", ids[:0])
    largest, flags = numbers.max(axis=0), is_whole(scores).all()
    typed = rows.width == 7 and np.isin(ids, (1, 2, 3)).all()
    if typed and boxes.could_be_corners(numbers) and largest[1] > _HORIZON:
        yield "these may be AB3DMOT's KITTI rows, of frame, type, corners and score", "ab3dmot"
    if request.first.opens("n{9}w$") and np.isin(scores, (0, 1)).all():
        columns = "id,left,top,right,bottom,frame,difficult,_,_,class"
        yield "these seem to be the Stanford Drone Dataset's rows", columns
    # In ten columns, the eighth may be a position in the world.
    if flags and (eighth % 1 > 0).any() and ((eighth >= 0) & (eighth <= 1)).mean() > 0.9:
        yield "its score seems to come after its class", f"frame,id,{sized},class,score"
    last = request.first.fields[-1] if rows.width > 8 and request.role == "source" else ""
    if (scores == _UNSAID).all() and "." in last and 0 < request.first.numbers[-1] <= 1:
        yield "its score seems to come last", f"frame,id,{sized},{'_,' * (rows.width - 7)}score"
    if (numbers[:, 2:] <= 0).any(axis=1).sum() > max(len(ids) / 2, boxes.ENOUGH):
        yield "most of its boxes have no area", f"{sized},score,class"
    if (ids == _UNSAID).all():
        return
    if largest.max() > 10 and (((largest > 0) & (largest < 1)).any() or largest[2:].min() <= 1):
        cause = "a column of its boxes looks like a score, as in VisDrone's files for images"
        yield cause, f"{sized},score,class"
    considers = request.role != "source" and rows.width > 7 and flags
    if (scores > (1 if considers else 100)).sum() > len(ids) / 2:
        yield "its seventh column is too large for MOTChallenge", f"frame,id,class,{sized}"
    if ids.min() < ids.max() and _repeats(rows) > 0.25:
        cause = "its second column repeats within frames, as a class does and no id"
        yield cause, f"frame,class,{sized}" + ",score" * bool(len(scores))


def _as_source(contents: Contents, request: Request) -> Contents:
    """A class that never varies from 0 or 1 fills the column, or is a person by some numbering."""
    classes = {*contents.labels} - {LABEL, _UNSAID}
    said = request.options.names or {*map(str, classes)} & request.options.aliases.keys()
    if classes and (said or classes not in ({0}, {_PEDESTRIAN})):
        return contents
    return _of_people(contents, contents.labels)


def _as_truth(contents: Contents, request: Request) -> Contents:
    """MOTChallenge considers only pedestrians. A truth that considers other classes has its own."""
    table, labels = contents.table, contents.labels
    counts = np.bincount(table.labels[~table.ignored])
    considered = {label for label, count in zip(labels, counts, strict=False) if count}
    people: list[Id] = [0] if labels == [0] else [_PEDESTRIAN, _UNSAID, LABEL]
    if not considered <= {*people}:
        # VisDrone's class 0 is a region that is ignored for all classes.
        own = [label for label in labels if label != 0 or label in considered]
        return relabelled(contents, {0: own} | {label: [label] for label in own}, own)
    names = (sequences.name(path).upper() for path in request.files)
    mot20 = request.format == "mot20" or _CROWD in labels or any("MOT20" in name for name in names)
    regions = [*_IGNORED_CLASSES, *[_VEHICLE] * mot20]
    is_region = np.array([label in regions for label in labels], np.bool_)[table.labels]
    if not (kept := is_region | ~table.ignored).all():
        table = table.select(kept)
    return _of_people(
        replace(contents, table=table.with_columns(ignored=table.ignored)), [*people, *regions]
    )


def _of_people(contents: Contents, classes: Sequence[Id]) -> Contents:
    contents = relabelled(contents, {label: [LABEL] for label in classes}, [LABEL])
    return replace(contents, categories={LABEL: _PEDESTRIAN}, unlabelled=True)


def _text(frames: I64, track_ids: I64, table: Table) -> bytes:
    edges, unsaid = shortened(table.boxes).T, repeat(_UNSAID)
    if held(table.boxes) == "floor":
        box, world = [unsaid] * 4, [*edges[:2].tolist(), repeat(0)]
    else:
        with np.errstate(invalid="ignore"):
            sides = rounded(edges[2:] - edges[:2])
        box, world = [*edges[:2].tolist(), *sides.tolist()], [unsaid] * 3
    text = lines([frames.tolist(), track_ids.tolist(), *box, table.scores.tolist(), *world], b",")
    return text.replace(b".0,", b",")


FORMAT = Format(
    "MOTChallenge",
    read,
    recognise,
    variants=("mot20",),
    write=partial(sequences.write, _text),
    check=partial(sequences.check, "MOTChallenge"),
    labelled=False,
    shapes=("box", "floor"),
)
