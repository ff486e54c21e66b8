"""Results to disk: in which format, and without harm to what is there."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.atomic import write_whole
from streamfuse.core.batch import Table
from streamfuse.core.errors import InputError
from streamfuse.core.labels import folded
from streamfuse.files import pseudo_labels
from streamfuse.files.contents import examples
from streamfuse.files.dataset import Dataset
from streamfuse.files.disk import TEXT_SUFFIXES, entries, reporting
from streamfuse.files.formats import FORMATS, coco, mot
from streamfuse.files.names import NAME_FILES
from streamfuse.files.printer import ranked
from streamfuse.files.shaping import IN_IMAGE, TITLES

_WRITERS = {name: format.write for name, format in FORMATS.items() if format.write}
_USE_JSON = "write COCO results instead, to a path that ends in .json"


def write(
    path: Path,
    dataset: Dataset,
    table: Table,
    *,
    extra: Mapping[str, NDArray[Any]] | None = None,
    format: str | None = None,
) -> None:
    """Write boxes under the image and category ids of the data set's files.

    Args:
        path: `x.json` is a COCO results list, `x.txt` is one sequence, and anything
            else is a folder in the sources' own format. Nothing changes there until all is written.
        table: the boxes, with `frames` as positions in `dataset.frames`. Its column `track_ids`
            is written where the format has a place for it.
        extra: more fields for COCO results, each an array with one value or row for each box.
        format: "mot", "kitti", "voc", "yolo" or "dota", for a folder in another format than the
            sources'.
    """
    path = Path(path)
    chosen = check_output(path, dataset, format=format)
    table = dataset.respelt(replace(table, scores=ranked(table.scores)))
    used = {folded(table.names[at]): table.names[at] for at in np.unique(table.labels)}
    if len(used) > 1 and not FORMATS[chosen].labelled:
        raise InputError(
            f"{path}: {FORMATS[chosen].title} files hold one label, and the boxes have "
            f"{examples(sorted(used.values()))}; keep one with --label, or {_USE_JSON}"
        )
    with _reporting(path):
        if chosen == "coco":
            write_whole(path.resolve(), coco.write(dataset, table, extra or {}))
        elif _is_file(path):
            write_whole(path.resolve(), (text for _, text in _WRITERS[chosen](dataset, table)))
        else:
            _write_folder(path.resolve(), _WRITERS[chosen](dataset, table))


def write_labels(path: Path, dataset: Dataset, table: Table) -> None:
    """Write boxes as a data set to train on: COCO annotations to `x.json`, or else YOLO labels."""
    path = Path(path)
    chosen, table = check_labels(path, dataset), dataset.respelt(table)
    with _reporting(path):
        if chosen == "coco":
            write_whole(path.resolve(), [pseudo_labels.as_coco(dataset, table)])
        else:
            _write_folder(path.resolve(), pseudo_labels.as_yolo(dataset, table))


def check_labels(path: Path, dataset: Dataset) -> str:
    """As `check_output`, for `write_labels`."""
    chosen = check_output(path, dataset, format=None if path.suffix.lower() == ".json" else "yolo")
    if dataset.shape not in IN_IMAGE:
        raise InputError(
            f"{path}: pseudo-labels lie in an image, and {TITLES[dataset.shape]} do not"
        )
    if chosen == "coco" and dataset.normalised:
        raise InputError(f"{path}: COCO annotations are in pixels; give --frames with image sizes")
    return chosen


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        with reporting(path, "written"):
            yield
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: the name {error.object!r} is not valid Unicode") from None


def check_output(path: Path, dataset: Dataset, *, format: str | None = None) -> str:
    """The format that `write` would use. Call it before long work, to fail early."""
    chosen = _choose(path, dataset, format)
    if dataset.shape not in FORMATS[chosen].shapes:
        title, held = FORMATS[chosen].title, TITLES[dataset.shape]
        raise InputError(f"{path}: {title} files cannot hold {held}; {_USE_JSON}")
    if chosen == "coco":
        dataset.require_true_angles(f"{path}: a COCO file")
    if problem := FORMATS[chosen].check(dataset):
        raise InputError(f"{path}: {problem}; {_USE_JSON}")
    if chosen != "coco" and _is_file(path) and len(dataset.frames.streams) > 1:
        raise InputError(
            f"{path}: one file holds one sequence, and there are "
            f"{len(dataset.frames.streams)}; give a folder"
        )
    if chosen != "coco" and _is_file(path) and not all(dataset.frames.video):
        raise InputError(
            f"{path}: one file holds one sequence, and these are stills; give a folder"
        )
    try:
        target = path.resolve()
        for given in dataset.inputs:
            # A .json file in an input's folder would not be read back as part of it.
            inside = chosen != "coco" and target.is_relative_to(given)
            if inside or (target.exists() and given.exists() and target.samefile(given)):
                raise InputError(f"{path}: writing there would change the input {given}")
        if target.exists() and not (target.is_file() if _is_file(path) else target.is_dir()):
            raise InputError(
                f"{path}: exists, and is not a {'file' if _is_file(path) else 'folder'}"
            )
        if chosen != "coco" and any(
            given.parent == target
            for given in dataset.inputs
            if given.suffix.lower() in TEXT_SUFFIXES
        ):
            raise InputError(f"{path}: holds an input; give a new or empty folder")
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{path}: cannot be written: {cause}") from None
    return chosen


def _is_file(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".txt", ".csv")


def _choose(path: Path, dataset: Dataset, format: str | None) -> str:
    # An upright source does not decide how oriented boxes are written.
    formats = {x for x in dataset.formats if dataset.shape in FORMATS[x].shapes} or dataset.formats
    if _is_file(path):
        text = "kitti" if (format or "+".join(formats)) == "kitti" else "mot"
        implied = "coco" if path.suffix.lower() == ".json" else text
        if format not in (None, implied):
            raise InputError(f"{path}: a {path.suffix} file is {implied}, not {format}")
        return implied
    if format is not None:
        if format not in _WRITERS:
            raise InputError(f"{path}: a folder can be {examples(_WRITERS)}, not {format!r}")
        return format
    if path.suffix[1:].isalpha() and not path.is_dir():
        raise InputError(f"{path}: cannot write {path.suffix} files; give .json, .txt or a folder")
    if len(formats) != 1 or not formats <= _WRITERS.keys():
        had = " and ".join(sorted(dataset.formats)) or "empty"
        raise InputError(
            f"{path}: a folder takes the sources' format, and they are {had}; {_USE_JSON}"
        )
    return min(formats)


def _write_folder(path: Path, files: Iterable[tuple[str, bytes]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    existed = path.is_dir()
    with TemporaryDirectory(prefix=".streamfuse-", dir=path if existed else path.parent) as scratch:
        draft = Path(scratch, "results")
        draft.mkdir()
        names = set()
        for name, text in files:
            try:
                with (draft / name).open("xb") as file:
                    file.write(text)
            except FileExistsError:
                raise InputError(
                    f"{path}: two files would be named {name!r}; {_USE_JSON}"
                ) from None
            names.add(name)
        if not existed:
            draft.rename(path)
            return
        # They may be an earlier run's, or the user's own, so they are neither kept nor deleted.
        if stale := [file.name for file in _readable(path, names) if file.name not in names]:
            raise InputError(
                f"{path}: holds files that would be read along with the results "
                f"({examples(stale)}); remove them, or give a new folder"
            )
        for name in names:
            os.replace(draft / name, path / name)  # noqa: PTH105


def _readable(folder: Path, written: set[str]) -> list[Path]:
    suffixes = {*TEXT_SUFFIXES, *(Path(name).suffix for name in written - {*NAME_FILES})}
    return mot.sequence_files(folder, "source") + [
        file
        for file in entries(folder)[0]
        if file.suffix.lower() in suffixes or file.name.lower() in NAME_FILES
    ]
