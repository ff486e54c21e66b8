"""Finds an input's files, and which format they are in."""

import re
from dataclasses import replace
from math import isfinite, isnan, nan
from pathlib import Path
from typing import NoReturn

from streamfuse.core.errors import InputError
from streamfuse.files import boxes, shaping
from streamfuse.files.contents import Contents, FirstRow, Request, examples
from streamfuse.files.disk import TEXT_SUFFIXES, entries, read_bytes, read_text, reporting
from streamfuse.files.formats import FORMATS, columns, kaggle, messages, mot
from streamfuse.files.formats.interface import Format
from streamfuse.files.names import NAME_FILES
from streamfuse.files.rows import as_number, first_row, header
from streamfuse.shapes.units import REACH

_OPENING = 1000
_SUBFOLDER = re.compile(r"annotations|labels|labeltxt|label_0?2|obj_.+_data", re.IGNORECASE)
# Text that lies beside results. A file of such a name is still read if it opens with a row.
_PROSE = re.compile(r"readme|licen[cs]e|copying|notes|labels|labelmap|train|val|valid|test")
_NOT_TEXT = (".json", ".xml", *messages.SUFFIXES, ".yaml", ".yml", ".zip", ".gz")
_SHIFT = re.compile(r"[+-][0-9]{1,9}$")
# Other tools' files, by how they open.
_STRANGERS = {
    rb'"shapes"': "LabelMe's",
    rb'"rectanglelabels"': "Label Studio's",
    rb'"coordinates"': "Create ML's",
    rb'"box2d"': "BDD100K's",
    rb'"relative_coordinates"|: Predicted in ': "darknet's",
    rb'"bboxes"': "MMDetection's, for one image",
    rb'"gtboxes"': "CrowdHuman's",
    rb'"predictions"': "a Roboflow response",
    rb'"box"|confidence,box\s': "Ultralytics' to_json() or to_csv()",
    rb"Name,Prediction,Confidence": "YOLOv5's --save-csv, without boxes",
    rb"<annotations>": "CVAT's own XML",
    rb"<sequence ": "UA-DETRAC's",
    rb"\A\S*[A-Za-z]\S*\r?\n[0-9]+\r?\n[-0-9]": "WIDER FACE's",
}
_BY_NAME = {each: format for name, format in FORMATS.items() for each in (name, *format.variants)}


def read(request: Request) -> Contents:
    """`request.format` is a format's name, all the columns, or what a box's four numbers mean.

    It may end in a number to add to the frames, as in `mot+1`.
    """
    with reporting(request.path):
        request.path.stat()
    try:
        return _read(request)
    except InputError as error:
        files = entries(request.path)[0] if request.path.is_dir() else [request.path]
        files.sort(key=lambda file: file.suffix.lower() not in (*TEXT_SUFFIXES, ".xml"))
        opening = b"".join(read_bytes(file, 4 * _OPENING) for file in files[:1])[: 1 << 16]
        seems = [tool for sign, tool in _STRANGERS.items() if re.search(sign, opening)]
        if not seems or re.search(rb'"images"|"image_id"|"boxes"', opening):
            raise
        advice = "which is not read; convert it to COCO"
        raise InputError(f"{request.path}: it seems to be {seems[0]}, {advice}") from error


def _read(request: Request) -> Contents:
    said = request.format.lower().replace(" ", "")
    said, shift = _SHIFT.sub("", said), _SHIFT.search(said)
    request = _in_folder(replace(request, format=said))
    request = replace(request, first=_first_row(request))
    form = tuple(said.split(","))
    only_form = form in boxes.FORMS and len(request.first.fields) != len(form)
    if said and not only_form:
        contents = _named(request).read(request)
    else:
        request = replace(request, format="as recognised" * only_form)
        format = next((each for each in FORMATS.values() if each.recognise(request)), None)
        contents = format.read(request) if format else _unrecognised(request)
    contents = shaping.as_asked(contents, request)
    if only_form and len(contents.table):
        if contents.form is None:
            raise InputError(f"{request.path}: its format fixes what a box's numbers mean")
        edges = boxes.corners(boxes.as_written(contents.table.boxes, contents.form), form)
        contents = replace(contents, table=replace(contents.table, boxes=edges), form=form)
    some, own = contents.table.boxes[:: 1 + len(contents.table) // 2000], contents.form or ()
    if "width" in own and boxes.must_be_corners(boxes.as_written(some, own)):
        cause = "its widths and heights look like corners"
        request.doubt(cause, ",".join(boxes.CORNERS), ",".join(own))
    return _shifted(contents, int(shift[0]), request) if shift else contents


def _named(request: Request) -> Format:
    if "," in request.format:
        return kaggle.FORMAT if kaggle.recognise(request) else columns.FORMAT
    if request.format not in _BY_NAME:
        raise InputError(
            f"--format {request.name}={request.format} is none of {', '.join(_BY_NAME)}, "
            "nor columns such as class,score,left,top,right,bottom"
        )
    return _BY_NAME[request.format]


def _shifted(contents: Contents, shift: int, request: Request) -> Contents:
    if shift and any(image.stream is None for image in contents.images):
        raise InputError(f"{request.path}: these are stills, which have no frame numbers to shift")
    images = [
        image._replace(
            frame=image.frame + shift,
            id=f"{image.stream}/{image.frame + shift}" if contents.format != "coco" else image.id,
        )
        for image in contents.images
    ]
    return replace(contents, images=images)


def _in_folder(request: Request, inner: bool = False) -> Request:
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
    usual = [folder for folder in folders if inner or _SUBFOLDER.fullmatch(folder.name)]
    if usual and not inner:
        # A table beside a folder of labels is a run's log, or a list of images.
        text = [file for file in text if file.suffix.lower() == ".txt"]
    if found := (text or other) if request.role == "source" else (other or text):
        return replace(request, files=found)
    splits = inner or any(folder.name.lower().startswith("obj_") for folder in usual)
    if usual and (len(usual) == 1 or not splits):
        return _in_folder(replace(request, path=usual[0]), inner=True)
    if folders or any(file.name.lower() not in NAME_FILES for file in files):
        json = [file for file in files if file.suffix.lower() in (".json", *messages.SUFFIXES)]
        hint = json and f"for COCO or a recording, give the file itself: {json[0]}"
        hint = hint or (folders and f"give one of its folders: {examples(x.name for x in folders)}")
        raise InputError(f"{path}: no files of boxes in this folder; {hint or 'see docs/files.md'}")
    return replace(request, files=[])


def _is_stray(file: Path) -> bool:
    if _PROSE.fullmatch((name := file.name.lower()).partition(".")[0]):
        opening = read_bytes(file, _OPENING).decode("utf-8-sig", "replace")
        start = first_row(opening)
        return bool(opening.strip()) and (start is None or len(start.fields) < 5)
    return name in NAME_FILES


def _first_row(request: Request) -> FirstRow:
    for file in request.files:
        if file.suffix.lower() in _NOT_TEXT:
            break
        start = first_row(text := read_text(file, _OPENING)) or first_row(text := read_text(file))
        if start:
            values = [*map(as_number, start.fields)]
            numbers = [x if x is not None and isfinite(x) else nan for x in values]
            shape = "".join("w" if x is None else "n" for x in values)
            above = [*filter(None, map(header, text[: start.offset].split("\n")))]
            return FirstRow(file, start.fields, numbers, shape, above[-1] if above else ())
    return FirstRow()


def _unrecognised(request: Request) -> Contents:
    """Nothing, if the files hold nothing."""
    titles = ", ".join(format.title for format in FORMATS.values())
    if request.first.fields:
        _refuse(request)
    for file in request.files:
        if file.suffix.lower() in _NOT_TEXT:
            raise InputError(f"{file}: in none of the formats {titles}; see docs/files.md")
        for number, line in enumerate(lines := read_text(file).split("\n"), 1):
            if line.strip(' \t,;"') and line.lstrip()[0] != "#" and not any(map(header, lines)):
                raise InputError(f"{file}, line {number}: {line.strip()[:40]!r} is not a row")
    return Contents("")


def _refuse(request: Request) -> NoReturn:
    """With the columns that the first row most looks like, as an example."""
    numbers = request.first.numbers
    pixels = any(number > REACH for number in numbers[1:])
    box = [*boxes.CORNERS] if pixels else [*boxes.CENTRED, *["score"] * (len(numbers) > 5)]
    others = ["class", *["frame" if numbers[0] >= 0 else "image"] * (not request.path.is_dir())]
    score = next((at for at, x in enumerate(numbers) if pixels and 0 < x < 1), None)
    names = []
    for at, number in enumerate(numbers):
        if at == score:
            names.append("score")
        elif others and (isnan(number) or not box or (at == 0 and score != 4 and len(numbers) > 4)):
            names.append(others.pop())
        else:
            names.append(box.pop(0) if box else "_")
    row = " ".join(request.first.fields)[:60]
    request.ask(
        f"rows such as {row!r}, in {request.first.file.name}, fit no known format",
        ",".join(names + box),
    )
