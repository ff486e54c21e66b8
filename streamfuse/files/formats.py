"""Which reader an input needs. A new format is one more entry in `READERS`."""

from collections.abc import Callable
from dataclasses import replace
from math import isnan, nan
from pathlib import Path

from streamfuse.core.errors import InputError
from streamfuse.files import coco, messages, mot, voc, yolo
from streamfuse.files.contents import Contents, Meaning, Request, Role
from streamfuse.files.disk import entries, read_bytes, read_text
from streamfuse.files.rows import first_row, is_number, read_rows

Reader = Callable[[Request], Contents]

TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_OPENING = 1000
_SUBFOLDERS = ("annotations", "labels")
# Text that lies beside results. A file of such a name is still read if it opens with a row.
_PROSE = ("readme", "license", "licence", "copying", "notes", "labels", "train", "val", "test")


def read(path: Path, role: Role, report: Callable[[int, int], None], meaning: Meaning) -> Contents:
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    request = _in_folder(Request(path, role, [path], report, meaning))
    for recognise, reader in READERS:
        if recognise(request):
            return reader(request)
    raise InputError(
        f"{path}: not a COCO, MOTChallenge, VOC, YOLO or .jsonl file; see docs/files.md"
    )


def _in_folder(request: Request) -> Request:
    """The request with the files that hold the boxes, if it names a folder."""
    path = request.path
    if not path.is_dir():
        return request
    if sequences := mot.sequence_files(path, request.role):
        return replace(request, files=sequences)
    files, folders = entries(path)
    xml = [file for file in files if file.suffix.lower() == ".xml"]
    text = [file for file in files if file.suffix.lower() in TEXT_SUFFIXES and not _is_stray(file)]
    if found := (text or xml) if request.role == "source" else (xml or text):
        return replace(request, files=found)
    for folder in folders:
        if folder.name.lower() in _SUBFOLDERS:
            return _in_folder(replace(request, path=folder))
    if folders or any(file.name.lower() not in yolo.NAME_FILES for file in files):
        json = [file for file in files if file.suffix.lower() in (".json", *messages.SUFFIXES)]
        hint = (
            f"for COCO or a recording, give the file itself: {json[0]}"
            if json
            else "see docs/files.md"
        )
        raise InputError(f"{path}: no MOTChallenge, VOC or YOLO files in this folder; {hint}")
    return replace(request, files=[])


def _is_stray(file: Path) -> bool:
    if file.stem.lower() in _PROSE:
        opening = read_bytes(file, _OPENING).decode("utf-8-sig", "replace")
        start = first_row(opening)
        return bool(opening.strip()) and (start is None or len(start.fields) < 5)
    return file.name.lower() in yolo.NAME_FILES


def _is_xml(request: Request) -> bool:
    return bool(request.files) and request.files[0].suffix.lower() == ".xml"


def _is_text(request: Request) -> bool:
    return request.path.suffix.lower() not in (".yaml", ".yml", ".zip", ".gz")


def _read_text(request: Request) -> Contents:
    """Three formats are rows of numbers in .txt files. Names and the first row tell which."""
    named = any(map(voc.is_class_file, request.files))
    for file in request.files:
        if start := first_row(read_text(file, _OPENING)) or first_row(read_text(file)):
            return _text_reader(request, file, start.fields, named)(request)
    if named:
        return voc.read_results(request)
    for file in request.files:
        # This refuses text that is no header.
        read_rows(file, mot.DETECTIONS)
    return Contents("")


def _text_reader(request: Request, file: Path, fields: list[str], named: bool) -> Reader:
    values = [float(field.replace(",", ".")) if is_number(field) else nan for field in fields]
    # The second column is a track's id or -1 in MOTChallenge, and a centre or a score elsewhere.
    second = values[1] if len(values) > 1 else nan
    fractions = second != -1 and not any(value > yolo.LARGEST_FRACTION for value in values[1:5])
    if len(fields) > 6 and second.is_integer() and not isnan(values[0]) and not fractions:
        return mot.read
    if named:
        return voc.read_results
    if not request.path.is_dir():
        return yolo.read if fractions and not second.is_integer() else mot.read
    if fractions or len(fields) == 5:
        return yolo.read
    if len(fields) == 6 and second != -1 and request.role == "source":
        # A file whose name ends in a number is an image's, not a class's.
        return yolo.read if file.stem[-1].isdigit() else voc.read_results
    return mot.read


READERS: list[tuple[Callable[[Request], bool], Reader]] = [
    (messages.recognise, messages.read),
    (coco.recognise, coco.read),
    (_is_xml, voc.read_annotations),
    (_is_text, _read_text),
]
