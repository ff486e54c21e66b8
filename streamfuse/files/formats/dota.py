"""DOTA's quadrilaterals: labels for each image, results for each class."""

from dataclasses import replace
from functools import partial

from streamfuse.core.errors import InputError
from streamfuse.files import class_files, shaping
from streamfuse.files.assembly import CLASS_FILE, assemble, read_files
from streamfuse.files.boxes import QUADRILATERAL
from streamfuse.files.contents import Contents, Request
from streamfuse.files.formats.interface import Format
from streamfuse.files.rows import Layout

_NOTES = "imagesource", "gsd", "acquisition dates"
_LABELS = Layout("DOTA", (*QUADRILATERAL, "class", "difficult"), 9, text=("class",), notes=_NOTES)
_RESULTS = Layout("DOTA result", ("image", "score", *QUADRILATERAL), 10, text=("image",))


def recognise(request: Request) -> bool:
    first = request.first
    if first.opens("n{8}wn?$"):
        # MOTChallenge rows with a class's name at the end have an id or a score where these differ.
        return first.numbers[1] != -1 and not 0 < first.numbers[6] <= 1
    return first.opens("(w+|n)n{9}$") and CLASS_FILE.search(first.file.stem) is not None


def read(request: Request) -> Contents:
    if request.first.opens(".{8}w"):
        # Converters often put a score where the truth says which objects are difficult.
        scored = request.role == "source" and not request.first.numbers[-1].is_integer()
        layout = replace(_LABELS, columns=(*_LABELS.columns[:9], "score")) if scored else _LABELS
        return assemble(request, "dota", read_files(request, layout))
    if request.role != "source":
        raise InputError(f"{request.path}: DOTA results cannot be the {request.role}")
    return assemble(request, "dota", read_files(request, _RESULTS))


FORMAT = Format(
    "DOTA",
    read,
    recognise,
    write=partial(class_files.write, "Task1_", lambda boxes: shaping.outlines(boxes).round(3)),
    check=partial(class_files.check, "DOTA"),
    shapes=shaping.IN_IMAGE,
)
