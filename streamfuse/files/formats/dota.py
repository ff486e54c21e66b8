"""DOTA's quadrilaterals, as their upright boxes: labels for each image, results for each class."""

from streamfuse.core.errors import InputError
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
        parts = read_files(request, _LABELS)
        # Converters often put a score where the truth says which objects are difficult.
        if request.role == "source" and not request.first.numbers[-1].is_integer():
            parts = (
                x.having("difficult", score=x.columns["difficult"])
                if "difficult" in x.columns
                else x
                for x in parts
            )
        return assemble(request, "dota", parts)
    if request.role != "source":
        raise InputError(f"{request.path}: DOTA results cannot be the {request.role}")
    return assemble(request, "dota", read_files(request, _RESULTS))


FORMAT = Format("DOTA", read, recognise)
