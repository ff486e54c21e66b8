"""Pascal VOC: one XML file an image, and one results file a class."""

import math
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

import numpy as np

from streamfuse.core.batch import table_of
from streamfuse.core.digits import shortened
from streamfuse.core.errors import InputError
from streamfuse.files import boxes, class_files
from streamfuse.files.assembly import CLASS_FILE, assemble, read_files
from streamfuse.files.contents import Contents, Image, Numbering, Request, size_of
from streamfuse.files.disk import read_bytes
from streamfuse.files.formats.interface import Format
from streamfuse.files.naming import label_name, name_of
from streamfuse.files.rows import Layout
from streamfuse.shapes.units import REACH

_RESULTS = Layout("VOC", ("image", "score", *boxes.CORNERS), needed=6, text=("image",))
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": 0.0, "unspecified": 0.0, "false": 0.0, "true": 1.0}


def recognise(request: Request) -> bool:
    first = request.first
    if _is_xml(request):
        return True
    if any(CLASS_FILE.search(file.stem) for file in request.files):
        return not first.fields or first.opens(".+.{5}")
    # Files are images' and not classes' if their names end in a number, or mostly hold one.
    numbered = sum(any(map(str.isdigit, file.stem)) for file in request.files[:99])
    by_class = request.path.is_dir() and not first.file.stem[-1:].isdigit()
    by_class &= numbered < 2 or 2 * numbered <= len(request.files[:99])
    pixels = first.opens(".n{5}$") and any(x > REACH for x in first.numbers[1:5])
    return by_class and pixels and request.role == "source"


def _is_xml(request: Request) -> bool:
    return bool(request.files) and request.files[0].suffix.lower() == ".xml"


def read(request: Request) -> Contents:
    if _is_xml(request):
        return _read_annotations(request)
    if request.role != "source":
        raise InputError(f"{request.path}: VOC results cannot be the {request.role}; give the XML")
    contents = assemble(request, "voc", read_files(request, _RESULTS))
    edges = contents.table.boxes[:: 1 + len(contents.table) // 2000]
    # Real detectors reverse a few boxes.
    if (edges[:, 2:] < edges[:, :2]).any(axis=1).sum() > max(len(edges) / 2, 1) or (
        len(edges) and edges[:, 3].max() <= 1 < REACH < edges[:, :3].min()
    ):
        others = "image,score,left,top,width,height", "image,left,top,right,bottom,score"
        request.doubt("most of its boxes end before they start", *others, "voc")
    return contents


def _read_annotations(request: Request) -> Contents:
    images: list[Image] = []
    image, names, values = [], [], []
    for path in request.each(request.files):
        root = _parse(path)
        # Only direct children: a person's head and hands are <part>s with boxes of their own.
        for number, element in enumerate(root.findall("object"), 1):
            place = f"{path}, object {number}"
            name = (element.findtext("name") or "").strip()
            if not name:
                raise InputError(f"{place}: <name> is missing or empty")
            box = element.find("bndbox")
            edges = [_number(place, box, edge) for edge in _EDGES]
            if request.role == "truth" and not all(map(math.isfinite, edges)):
                raise InputError(f"{place}: a true box is not finite")
            flag = (element.findtext("difficult") or "").strip().lower()
            difficult = _FLAGS[flag] if flag in _FLAGS else _number(place, element, "difficult")
            scored = [*filter(element.findtext, ("score", "confidence", "conf", "prob"))]
            values.append([*edges, _number(place, element, scored[0]) if scored else 1, difficult])
            image.append(len(images))
            names.append(label_name(name))
        # As in VOC's kit, the file's name counts: <filename> goes stale when images are renamed.
        images.append(Image(name_of(path), name_of(path), size=_size(root)))
    labels: Numbering[str] = Numbering()
    label, columns = labels.of(names), np.array(values, dtype=np.float64).reshape(-1, 6)
    frames, ignored = np.array(image, dtype=np.int64), columns[:, 5] != 0
    table = table_of(frames, columns[:, :4], columns[:, 4], label, (), ignored=ignored)
    return Contents("voc", images, table, list(labels), listed=True)


def _parse(path: Path) -> ElementTree.Element:
    data = read_bytes(path)
    # An XML declaration must come first, even before blank lines.
    text = data.lstrip()
    try:
        root = ElementTree.fromstring(text or b"<annotation/>")
    except ElementTree.ParseError as error:
        line = error.position[0] + data.count(b"\n", 0, len(data) - len(text))
        raise InputError(f"{path}, line {line}: not valid XML: {ErrorString(error.code)}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{path}, line 1: {error}; save the file as UTF-8") from None
    if root.tag.startswith("{"):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    if root.tag != "annotation":
        raise InputError(f"{path}: a VOC file opens with <annotation>, not <{root.tag}>")
    if root.find("object") is None and any(root.findall(f".//{x}") for x in ("bndbox", "xmin")):
        raise InputError(f"{path}: in a VOC file, each box is in an <object> of the <annotation>")
    return root


def _number(place: str, parent: ElementTree.Element | None, tag: str) -> float:
    text = None if parent is None else parent.findtext(tag)
    if text is None:
        raise InputError(f"{place}: <{tag}> is missing")
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{place}: <{tag}> is {text[:40]!r}, not a plain number") from None


def _size(root: ElementTree.Element) -> tuple[float, float] | None:
    try:
        return size_of(*(float(root.findtext(f"size/{side}", "")) for side in ("width", "height")))
    except ValueError:
        return None


FORMAT = Format(
    "VOC",
    read,
    recognise,
    folder_suffixes=(".xml",),
    write=partial(class_files.write, "comp4_det_test_", shortened),
    check=partial(class_files.check, "VOC"),
)
