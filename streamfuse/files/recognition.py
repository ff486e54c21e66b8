"""Finds an input's files, and which format they are in."""

from dataclasses import replace
from math import isnan, nan
from pathlib import Path

from streamfuse.core.errors import InputError
from streamfuse.files.contents import Contents, Request
from streamfuse.files.disk import TEXT_SUFFIXES, entries, read_bytes, read_text, reporting
from streamfuse.files.formats import FORMATS, kitti, messages, mot, voc, yolo
from streamfuse.files.formats.interface import Format
from streamfuse.files.rows import first_row, is_number, read_rows

_OPENING = 1000
_SUBFOLDERS = ("annotations", "labels")
# Text that lies beside results. A file of such a name is still read if it opens with a row.
_PROSE = ("readme", "license", "licence", "copying", "notes", "labels", "train", "val", "test")


def read(request: Request) -> Contents:
    with reporting(path := request.path):
        path.stat()
    request = _in_folder(request)
    for format in FORMATS.values():
        if format.recognise(request):
            return format.read(request)
    if request.path.suffix.lower() in (".yaml", ".yml", ".zip", ".gz"):
        titles = ", ".join(format.title for format in FORMATS.values())
        raise InputError(f"{path}: in none of the formats {titles}; see docs/files.md")
    return _read_text(request)


def _in_folder(request: Request) -> Request:
    """The request with the files that hold the boxes, if it names a folder."""
    path = request.path
    if not path.is_dir():
        return request
    if sequences := mot.sequence_files(path, request.role):
        return replace(request, files=sequences)
    files, folders = entries(path)
    suffixes = {suffix for format in FORMATS.values() for suffix in format.folder_suffixes}
    other = [file for file in files if file.suffix.lower() in suffixes]
    text = [file for file in files if file.suffix.lower() in TEXT_SUFFIXES and not _is_stray(file)]
    if found := (text or other) if request.role == "source" else (other or text):
        return replace(request, files=found)
    for folder in folders:
        if folder.name.lower() in _SUBFOLDERS:
            return _in_folder(replace(request, path=folder))
    if folders or any(file.name.lower() not in yolo.NAME_FILES for file in files):
        json = [file for file in files if file.suffix.lower() in (".json", *messages.SUFFIXES)]
        hint = json and f"for COCO or a recording, give the file itself: {json[0]}"
        cause = "no MOTChallenge, VOC or YOLO files in this folder"
        raise InputError(f"{path}: {cause}; {hint or 'see docs/files.md'}")
    return replace(request, files=[])


def _is_stray(file: Path) -> bool:
    if file.stem.lower() in _PROSE:
        opening = read_bytes(file, _OPENING).decode("utf-8-sig", "replace")
        start = first_row(opening)
        return bool(opening.strip()) and (start is None or len(start.fields) < 5)
    return file.name.lower() in yolo.NAME_FILES


def _read_text(request: Request) -> Contents:
    """Three formats are rows of numbers in .txt files. Names and the first row tell which."""
    named = any(map(voc.is_class_file, request.files))
    for file in request.files:
        if start := first_row(read_text(file, _OPENING)) or first_row(read_text(file)):
            return _text_format(request, file, start.fields, named).read(request)
    if named:
        return voc.read(request)
    for file in request.files:
        # This refuses text that is no header.
        read_rows(file, mot.DETECTIONS)
    return Contents("")


def _text_format(request: Request, file: Path, fields: list[str], named: bool) -> Format:
    values = [float(field.replace(",", ".")) if is_number(field) else nan for field in fields]
    if len(fields) in (17, 18) and isnan(values[2]) and not isnan(values[0]):
        return kitti.FORMAT
    # The second column is a track's id or -1 in MOTChallenge, and a centre or a score elsewhere.
    second = values[1] if len(values) > 1 else nan
    fractions = second != -1 and not any(value > yolo.LARGEST_FRACTION for value in values[1:5])
    if len(fields) > 6 and second.is_integer() and not isnan(values[0]) and not fractions:
        return mot.FORMAT
    if named:
        return voc.FORMAT
    if not request.path.is_dir():
        return yolo.FORMAT if fractions and not second.is_integer() else mot.FORMAT
    if fractions or len(fields) == 5:
        return yolo.FORMAT
    if len(fields) == 6 and second != -1 and request.role == "source":
        # A file whose name ends in a number is an image's, not a class's.
        return yolo.FORMAT if file.stem[-1].isdigit() else voc.FORMAT
    return mot.FORMAT
