"""Which reader an input needs. A new format is one more entry in `READERS`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from streamfuse.errors import InputError
from streamfuse.files import coco, mot, voc, yolo
from streamfuse.files.contents import Contents, Request, Role
from streamfuse.files.disk import entries, read_bytes, read_text
from streamfuse.files.rows import first_row, is_number

TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_SUBFOLDERS = ("annotations", "labels")
# Text that lies beside results. A file of such a name is still read if it opens with a row.
_PROSE = ("readme", "license", "licence", "copying", "notes", "labels", "train", "val", "test")


def read(path: Path, role: Role, report: Callable[[int, int], None]) -> Contents:
    try:
        path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    request = _in_folder(Request(path, role, [path], report))
    for recognise, reader in READERS:
        if recognise(request):
            return reader(request)
    raise InputError(f"{path}: not a COCO, MOTChallenge, VOC or YOLO file; see docs/files.md")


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
        json = [file for file in files if file.suffix.lower() == ".json"]
        hint = f"for COCO, give the file itself: {json[0]}" if json else "see docs/files.md"
        raise InputError(f"{path}: no MOTChallenge, VOC or YOLO files in this folder; {hint}")
    return replace(request, files=[])


def _is_stray(file: Path) -> bool:
    if file.stem.lower() in _PROSE:
        opening = read_bytes(file)[:1000].decode("utf-8-sig", "replace")
        start = first_row(opening)
        return bool(opening.strip()) and (start is None or len(start.fields) < 5)
    return file.name.lower() in yolo.NAME_FILES


def _is_xml(request: Request) -> bool:
    return bool(request.files) and request.files[0].suffix.lower() == ".xml"


def _is_text(request: Request) -> bool:
    return request.path.suffix.lower() not in (".jsonl", ".ndjson", ".yaml", ".yml", ".zip", ".gz")


def _read_text(request: Request) -> Contents:
    """Three formats are rows of numbers in .txt files. Names, or the first row, tell them apart."""
    named = [file for file in request.files if voc.is_class_file(file)]
    for file in request.files:
        if start := first_row(read_text(file)):
            fields = start.fields
            break
    else:
        if named:
            return voc.read_results(replace(request, files=named))
        # No rows anywhere, but this still refuses text that is no header.
        mot.read(request) if request.files else None
        return Contents("")
    box = [float(field.replace(",", ".")) for field in fields[1:5] if is_number(field)]
    fractions = len(box) == 4 and not any(value > yolo.LARGEST_FRACTION for value in box)
    # The second column is a track's id in MOTChallenge, and a centre or a score in the others.
    tracked = len(fields) > 1 and is_number(fields[0]) and len(box) > 0 and box[0].is_integer()
    if tracked and len(fields) > 6:
        return mot.read(request)
    if named:
        return voc.read_results(request)
    if request.path.is_dir():
        if len(fields) == 5 or (fractions and not (tracked and box[0] < 0)):
            return yolo.read(request)
        # Files named after numbered images are not classes.
        if len(fields) == 6 and request.role == "source" and not (tracked and box[0] < 0):
            numbered = file.stem[-1].isdigit()
            return yolo.read(request) if numbered else voc.read_results(request)
    elif fractions and not tracked and len(fields) in (5, 6):
        return yolo.read(request)
    return mot.read(request)


READERS: list[tuple[Callable[[Request], bool], Callable[[Request], Contents]]] = [
    (coco.recognise, coco.read),
    (_is_xml, voc.read_annotations),
    (_is_text, _read_text),
]
