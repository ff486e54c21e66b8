"""YOLO text: one file an image, with centres and sizes as fractions of it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml

from streamfuse.core.arrays import F64, Bools
from streamfuse.core.batch import Table
from streamfuse.core.digits import rounded, shortened
from streamfuse.core.errors import InputError
from streamfuse.core.labels import as_id
from streamfuse.files.contents import Contents, Image, Request, boxes_table, in_id_order
from streamfuse.files.dataset import Dataset
from streamfuse.files.disk import child, read_text
from streamfuse.files.formats.interface import Format
from streamfuse.files.naming import file_name, label_name, name_of
from streamfuse.files.printer import groups, lines
from streamfuse.files.rows import Layout, is_whole, read_rows

NAME_FILES = ("classes.txt", "data.yaml", "data.yml", "dataset.yaml", "obj.names", "classes.names")
# A box may reach outside its image, but one past this is in pixels.
LARGEST_FRACTION = 2.0

_BOX = ("class", "cx", "cy", "width", "height")
_TRUTH = Layout("true YOLO", _BOX, needed=5)
_DETECTIONS = Layout("YOLO", (*_BOX, "score"), needed=5)
_FILES_AT_ONCE = 256
_NUMBERED = re.compile(r"([0-9]{1,18})(?:\.0)?(?: ?([:,;]) ?| )(\D.*)")
# "label" and "name" alone are left out: data sets of documents have such classes.
_HEADING = re.compile(
    r"((id|index)[ ,;]+\w+|class(es|[ _]?names?)?|labels|names|categor(y|ies)):?", re.IGNORECASE
)


def read(request: Request) -> Contents:
    files = request.files
    layout = _DETECTIONS if request.role == "source" else _TRUTH
    # The file that is found may be the truth's, so what the user says of a class comes first.
    listing = None if request.options.names else _name_file(request.path)
    listed = read_names(listing) if listing else {}
    said = {id for id in map(as_id, request.options.aliases) if id is not None}
    names = {id: name for id, name in listed.items() if id not in said}
    counts: list[int] = []
    parts: list[F64] = []
    for start in request.each(range(0, len(files), _FILES_AT_ONCE)):
        some_counts, some_parts = _read_files(files[start : start + _FILES_AT_ONCE], layout)
        counts += some_counts
        parts += [part for part in some_parts if len(part)]
    image = np.repeat(np.arange(len(files)), counts)

    def require(good: Bools, cause: str) -> None:
        if not good.all():
            row = int(good.argmin())
            first = int(np.searchsorted(image, image[row]))
            read_rows(files[image[row]], layout).refuse(row - first, cause)

    scored = np.repeat([part.shape[1] == 6 for part in parts], [len(part) for part in parts])
    if scored.any():
        require(scored, "no score, though other files have them")
    values = np.concatenate(parts) if parts else np.zeros((0, 6))
    require(is_whole(values[:, 0]), "the class is not a whole number from 0 up")
    classes = values[:, 0].astype(np.int64)
    if listed:
        require(np.isin(classes, [*listed, *said]), f"the class is not in {listing}")
    if request.role == "truth":
        require(np.isfinite(values.sum(axis=1)), "a true box is not finite")
    pixels = values[:, 1:5].max(axis=1) > LARGEST_FRACTION
    if 2 * pixels.sum() > len(pixels):
        require(~pixels, "YOLO boxes are fractions of the image, and these look like pixels")
    ids = np.union1d(np.array(list(names), dtype=np.int64), classes)
    centres, halves = values[:, 1:3], values[:, 3:5] / 2
    with np.errstate(invalid="ignore"):
        boxes = np.hstack([centres - halves, centres + halves])
    scores = values[:, 5] if values.shape[1] == 6 else np.ones(len(values))
    unscored = request.role == "source" and values.shape[1] == 5
    return Contents(
        "yolo",
        [Image(name, name) for name in map(name_of, files)],
        boxes_table(image, boxes, scores, np.searchsorted(ids, classes)),
        [names.get(id, id) for id in ids.tolist()],
        categories={name: id for id, name in listed.items()},
        normalised=True,
        warnings=["has no sixth column of scores, so every box scores 1"] * unscored,
    )


def _read_files(files: Sequence[Path], layout: Layout) -> tuple[list[int], list[F64]]:
    """Each file's number of rows, and the rows. Tidy files share one call of the parser."""
    texts = [list(filter(str.strip, read_text(file).split("\n"))) for file in files]
    if not any(texts):
        return [0] * len(files), []
    try:
        values = np.loadtxt([line for text in texts for line in text], comments=None, ndmin=2)
        if layout.needed <= values.shape[1] <= len(layout.columns):
            return list(map(len, texts)), [values]
    except ValueError:
        pass
    parts = [read_rows(file, layout).values for file in files]
    return list(map(len, parts)), parts


def _name_file(path: Path) -> Path | None:
    """The list of classes: beside the labels, one folder up, or atop a tree with `labels` in it."""
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    in_tree = "labels" in (folder.name.lower(), folder.parent.name.lower())
    places = [folder, folder.parent, *[folder.parent.parent] * in_tree]
    return next(filter(None, (child(place, *NAME_FILES) for place in places)), None)


def read_names(path: Path) -> dict[int, str]:
    text = read_text(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return _listed_names(path, text)
    try:
        # Every value stays text, so that a class called "no" or "007" keeps its name.
        settings = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        line = mark.line + 1 if mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {cause}") from None
    listed = settings.get("names") if isinstance(settings, dict) else None
    if isinstance(listed, list):
        listed = {str(id): name for id, name in enumerate(listed)}
    if not isinstance(listed, dict) or not all(
        as_id(id) is not None and isinstance(name, str) for id, name in listed.items()
    ):
        raise InputError(f'{path}: "names" must list the classes, or map their numbers to names')
    return {int(id): label_name(name) or id for id, name in listed.items()}


def _listed_names(path: Path, text: str) -> dict[int, str]:
    """A name a line, counted from 0 unless every line gives its own number."""
    cells = (label_name(line).strip(",; ") for line in text.split("\n"))
    listed = {at: cell for at, cell in enumerate(cells, 1) if not cell.startswith("# ")}
    filled = [at for at, cell in listed.items() if cell]
    if not filled:
        return {}
    headed = _HEADING.fullmatch(listed[filled[0]]) is not None
    numbered = [_NUMBERED.fullmatch(listed[at]) for at in filled[headed:]]
    found = [each for each in numbered if each]
    # "1 euro" is a name, so a space alone sets a number apart only in a list that starts at 0.
    if found and found == numbered and (int(found[0][1]) == 0 or all(each[2] for each in found)):
        names: dict[int, str] = {}
        for at, each in zip(filled[headed:], found, strict=True):
            if int(each[1]) in names:
                raise InputError(f"{path}, line {at}: class {each[1]} is listed twice")
            names[int(each[1])] = each[3].strip('"')
        return names
    if headed:
        raise InputError(
            f"{path}, line {filled[0]}: {listed[filled[0]]!r} may be a heading or class 0; "
            "remove it, or number the lines as in `0: person`"
        )
    for at, cell in listed.items():
        if not cell and filled[0] < at < filled[-1]:
            raise InputError(f"{path}, line {at}: a blank line leaves the class numbers in doubt")
    return {id: listed[at].strip('"') for id, at in enumerate(filled)}


def check(dataset: Dataset) -> str | None:
    """Why the results cannot be written in this format, if so."""
    if dataset.normalised:
        return None
    for table in dataset.sources.values():
        for frame in np.unique(table.frames).tolist():
            if dataset.images[frame].size is None:
                image = dataset.images[frame].id
                return f"YOLO files hold fractions, and no input gives the size of image {image!r}"
    return None


def write(dataset: Dataset, table: Table, scored: bool = True) -> Iterator[tuple[str, bytes]]:
    ids, listing = classes_of(dataset, table.names)
    yield from listing.items()
    edges = shortened(table.boxes)
    if not dataset.normalised:
        sizes = np.array([image.size or (np.nan, np.nan) for image in dataset.images])
        edges = edges / np.tile(sizes.reshape(-1, 2), 2)[table.frames]
    with np.errstate(invalid="ignore"):
        boxes = rounded(np.hstack([(edges[:, :2] + edges[:, 2:]) / 2, edges[:, 2:] - edges[:, :2]]))
    classes = np.array(ids, dtype=np.int64)[table.labels]
    for name, rows in zip(dataset.names(), groups(table.frames, len(dataset.frames)), strict=True):
        columns = classes[rows], *boxes[rows].T, *[table.scores[rows]] * scored
        yield file_name(name), lines([column.tolist() for column in columns], b" ")


def classes_of(dataset: Dataset, labels: Sequence[str]) -> tuple[list[int], dict[str, bytes]]:
    """Each label's class number, and the file that names them. The inputs' numbers are kept."""
    bare = [id for id in map(as_id, labels) if id is not None and id >= 0]
    if len(bare) == len(labels) and not dataset.categories:
        return bare, {}
    names = in_id_order(dataset.categories)
    names += [label for label in labels if label not in dataset.categories]
    position = {name: at for at, name in enumerate(names)}
    listing = {"classes.txt": "".join(f"{name}\n" for name in names).encode()}
    return [position[label] for label in labels], listing


FORMAT = Format("YOLO", read, write=write, check=check)
