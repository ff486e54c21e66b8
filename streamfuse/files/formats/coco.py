"""COCO annotations and results lists."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count, repeat
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table, table_of
from streamfuse.core.digits import left_top_size
from streamfuse.core.errors import InputError
from streamfuse.core.labels import as_id
from streamfuse.files.boxes import SIZED, corners
from streamfuse.files.contents import Contents, Id, Image, Numbering, Request, size_of
from streamfuse.files.dataset import Dataset
from streamfuse.files.disk import read_bytes, read_text
from streamfuse.files.formats import coco_details
from streamfuse.files.formats.interface import Format
from streamfuse.files.naming import folder_and_stem, label_name
from streamfuse.files.printer import blocks
from streamfuse.files.rows import as_number
from streamfuse.files.shaping import TITLES, envelopes

Parsed = TypeVar("Parsed")
# JavaScript writes NaN as null.
Box = tuple[float | None, float | None, float | None, float | None]
# Some tools add an angle, and some leave the list empty beside a mask.
AnyBox = Annotated[list[float | None], msgspec.Meta(max_length=5)] | None
RawId = int | float | str

_BETWEEN_ROWS = re.compile(rb"\}\s*(,)\s*\{")
_OTHER_SHAPE = re.compile(rb'"(poly|rbox|box_3d)"')
_PIECE = 1 << 17
_NO_BOX = (0.0,) * len(SIZED)


class _Result(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """The usual row. A list of nothing else is parsed only once."""

    image_id: RawId
    category_id: RawId
    score: float | None
    bbox: Box
    # Ultralytics adds this.
    file_name: str | None = None
    category_name: str | None = None
    normalised: bool = False
    track_id: RawId | None = None


class _AnyResult(_Result, forbid_unknown_fields=False):
    bbox: AnyBox = None  # type: ignore[assignment]


class _Annotation(msgspec.Struct, gc=False):
    image_id: RawId
    category_id: RawId
    bbox: AnyBox = None
    score: float | None = 1.0
    iscrowd: int | bool | None = 0
    track_id: RawId | None = None
    # Other places for a score. CVAT's is among the attributes.
    confidence: Any = None
    conf: Any = None
    attributes: Any = None


class _Image(msgspec.Struct, gc=False):
    id: RawId
    file_name: str | None = None
    width: float | None = None
    height: float | None = None
    video_id: RawId | None = None
    frame_id: int | None = None


class _Category(msgspec.Struct, gc=False):
    id: RawId
    name: str | int | None = None
    supercategory: Any = None


class _Listing(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category] = []


class _Annotated(msgspec.Struct):
    annotations: list[_Annotation]
    images: list[_Image] | None = None
    categories: list[_Category] = []


class _AsWritten(msgspec.Struct):
    annotations: list[coco_details.Row]


def recognise(request: Request) -> bool:
    return request.path.suffix.lower() == ".json" and not request.path.is_dir()


def read(request: Request) -> Contents:
    path = request.path
    data = read_bytes(path).removeprefix(codecs.BOM_UTF8)
    if re.match(rb"\s*\[", data):
        if request.role != "source":
            raise InputError(
                f"{path}: a list of results cannot be the {request.role}; "
                'give a COCO file with "images" and "categories"'
            )
        with suppress(InputError):
            return _read_results(request, data, _Result)
        contents = _read_results(request, data, _AnyResult)
        return _completed(contents, request, data, "$")
    if request.role == "frames":
        listing = _parse(path, data, _Listing)
        images, ids = _images(path, listing.images), _categories(path, listing.categories)
        return Contents("coco", images, labels=list(ids), categories=ids, listed=True)
    contents = _read_annotations(request, _parse(path, data, _Annotated))
    contents = _completed(contents, request, data, "$.annotations")
    table = contents.table
    if request.role == "source":
        return replace(contents, table=table.select(~table.ignored))
    if not (finite := np.isfinite(table.boxes).all(axis=1)).all():
        place = f"$.annotations[{finite.argmin()}].bbox"
        raise InputError(f"{path}: a true box is not finite - at `{place}`")
    return contents


def _completed(contents: Contents, request: Request, data: bytes, at: str) -> Contents:
    """With what only a second parse of the rows shows, if any of that is needed."""
    table = contents.table
    upright = table.boxes.any(axis=1).all() and not _OTHER_SHAPE.search(data, 0, _PIECE)
    if upright and request.shape == "box" and not request.details:
        return contents
    if at == "$":
        given = _parse(request.path, data, list[coco_details.Row])
    else:
        given = _parse(request.path, data, _AsWritten).annotations
    rows = coco_details.Rows(request, given, at)
    table = replace(table, boxes=rows.boxes(table.boxes))
    table = table.with_columns(**rows.columns(request.details))
    return replace(contents, table=table, shape=rows.shape)


def _parse(path: Path, data: bytes, kind: type[Parsed]) -> Parsed:
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not as COCO has it: {error}") from None
    except (ValueError, RecursionError):
        text = read_text(path)
    # The standard parser accepts the NaN that Python writes, and says on which line a fault is.
    try:
        return msgspec.convert(json.loads(text), kind, strict=False)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not as COCO has it: {error}") from None


def _pieces(request: Request, data: bytes, kind: type[_Result]) -> Iterator[list[_Result]]:
    """A results list, a piece at a time: parsed whole, it takes several times the file's size."""
    listed = list[kind]  # type: ignore[valid-type]
    decoder = msgspec.json.Decoder(listed, strict=False)
    start, done = data.index(b"[") + 1, 0
    while start < len(data) or not done:
        cut = _BETWEEN_ROWS.search(data, start + _PIECE)
        end = cut.start(1) if cut else len(data)
        try:
            piece = decoder.decode(b"[%b%b" % (data[start:end], b"]" if cut else b""))
        except (ValueError, RecursionError):
            # A fault, a NaN, or a cut inside a row, which always leaves a bracket or quote open.
            yield _parse(request.path, data, listed)[done:]
            return
        yield piece
        if not cut:
            return
        start, done = end + 1, done + len(piece)
        request.report(end, len(data))


def _read_results(request: Request, data: bytes, kind: type[_Result]) -> Contents:
    images: Numbering[RawId] = Numbering()
    labels: Numbering[RawId] = Numbering()
    names: dict[RawId, str | None] = {}
    units: set[bool] = set()
    # A plain results list has neither of these letters, and one byte is found many times as fast.
    plain = not any(letter in data for letter in b"nk")
    keys = b'"category_name"', b'"normalised"', b'"track_id"', b'"file_name"'
    has_names, has_units, has_tracks, has_files = (not plain and key in data for key in keys)
    files: dict[RawId, RawId] = {}
    tracks: list[RawId | None] = []
    parts = []
    for piece in _pieces(request, data, kind):
        for row in piece if has_files else ():
            if row.file_name:
                files[row.file_name], row.image_id = row.image_id, row.file_name
        parts.append(_columns(piece, images, labels))
        if has_names:
            names.update((row.category_id, row.category_name) for row in piece)
        if has_tracks:
            tracks += [row.track_id for row in piece]
        if has_units:
            units.update(row.normalised for row in piece)
    if len(units) > 1:
        raise InputError(f'{request.path}: only some of the rows are marked "normalised"')
    image, label, boxes, scores = (np.concatenate(column) for column in zip(*parts, strict=True))
    # Older releases of Ultralytics give the file's name or number only as the id.
    by_file = request.format == "ultralytics"
    if len({*files.values()}) < len(files):
        files = {file: file for file in files}
    # 7 and "7" are one image.
    spelt = {str(_id(raw)): raw for raw in images}
    if len(spelt) < len(images):
        image = Numbering[str]().of(str(_id(raw)) for raw in images)[image]
    return Contents(
        "coco",
        [
            _image(_id(files.get(raw, raw)), key if by_file or raw in files else None)
            for key, raw in spelt.items()
        ],
        table_of(image, boxes, scores, label, (), **_track_ids(tracks)),
        [_label(names.get(raw) or raw) for raw in labels],
        categories={label_name(name): _id(raw) for raw, name in names.items() if name},
        normalised=True in units,
        own_numbers=has_files or by_file,
        form=SIZED,
    )


def _image(id: Id, file: str | None, size: tuple[float, float] | None = None) -> Image:
    folder, name = folder_and_stem(file) if file else ("", "")
    return Image(id, name, None, 0, size, folder, file or "")


def _read_annotations(request: Request, file: _Annotated) -> Contents:
    path, rows = request.path, file.annotations
    if request.role == "source":
        for row in (row for row in rows if row.score == 1):
            inner = row.attributes.get("score") if isinstance(row.attributes, dict) else None
            given = (as_number(str(x)) for x in (row.confidence, row.conf, inner, 1))
            row.score = next(score for score in given if score is not None)
    image_ids: Numbering[RawId] = Numbering()
    category_ids: Numbering[RawId] = Numbering()
    image, label, boxes, scores = _columns(rows, image_ids, category_ids)
    unlisted = {str(_id(raw)): _Image(raw) for raw in image_ids}
    images = _images(path, list(unlisted.values()) if file.images is None else file.images)
    position = {str(entry.id): at for at, entry in enumerate(images)}
    names = _names(path, file.categories)
    for field, ids, known, where in (
        ("image_id", image_ids, position, "images"),
        ("category_id", category_ids, names, "categories"),
    ):
        for raw in ids:
            if str(_id(raw)) not in known and (known or where == "images"):
                at = [getattr(row, field) for row in file.annotations].index(raw)
                cause = f'{field} {raw!r} is not in "{where}"'
                raise InputError(f"{path}: {cause} - at `$.annotations[{at}]`")
    labels: Numbering[Id] = Numbering()
    labels.of(categories := _categories(path, file.categories))
    label = labels.of(names.get(str(_id(raw)), _label(raw)) for raw in category_ids)[label]
    image = np.array([position[str(_id(raw))] for raw in image_ids], dtype=np.int64)[image]
    crowds = np.array([bool(row.iscrowd) for row in rows], dtype=np.bool_)
    tracks = _track_ids([row.track_id for row in rows])
    return Contents(
        "coco",
        images,
        table_of(image, boxes, scores, label, (), ignored=crowds, **tracks),
        list(labels),
        categories=categories,
        own_numbers=False,
        form=SIZED,
        listed=file.images is not None,
    )


def _columns(
    rows: Sequence[_Result] | Sequence[_Annotation],
    images: Numbering[RawId],
    labels: Numbering[RawId],
) -> tuple[I64, I64, F64, F64]:
    boxes: list[Any] = [row.bbox for row in rows]
    if rows and type(rows[0]) is not _Result:
        boxes = [box if box and len(box) == len(SIZED) else _NO_BOX for box in boxes]
    edges = chain.from_iterable(boxes)
    return (
        images.of([row.image_id for row in rows]),
        labels.of([row.category_id for row in rows]),
        corners(np.fromiter(edges, np.float64, 4 * len(rows)).reshape(-1, 4), SIZED),
        np.array([row.score for row in rows], np.float64),
    )


def _track_ids(given: Sequence[RawId | None]) -> dict[str, I64]:
    """The column, if there are ids. Those that are no numbers are numbered after the others."""
    own: dict[RawId | None, Id] = {
        raw: _label(raw) for raw in dict.fromkeys(given) if raw or raw == 0
    }
    unused = count(max([0, *(id for id in own.values() if isinstance(id, int) and id < 2**62)]) + 1)
    ids = {raw: max(id, -1) if isinstance(id, int) else next(unused) for raw, id in own.items()}
    return {"track_ids": np.array([ids.get(raw, -1) for raw in given], np.int64)} if ids else {}


def _id(raw: RawId) -> Id:
    if isinstance(raw, float):
        return int(raw) if raw.is_integer() else str(raw)
    return raw


def _label(raw: RawId) -> Id:
    label = label_name(str(_id(raw)))
    number = as_id(label)
    return label if number is None else number


def _name(category: _Category) -> str:
    return label_name("" if category.name is None else str(category.name)) or str(_id(category.id))


def _names(path: Path, categories: Sequence[_Category]) -> dict[str, str]:
    names: dict[str, str] = {}
    for at, category in enumerate(categories):
        if names.setdefault(str(_id(category.id)), _name(category)) != _name(category):
            raise InputError(f"{path}: id {category.id!r} has two names - at `$.categories[{at}]`")
    return names


def _categories(path: Path, categories: Sequence[_Category]) -> dict[str, Id]:
    """Without the unused parent of all the others that Roboflow's exports list first."""
    names = _names(path, categories)
    parents = [each.supercategory for each in categories]
    if len(parents) > 1 and parents == ["none", *[categories[0].name] * (len(parents) - 1)]:
        categories = categories[1:]
    return {names[str(_id(category.id))]: _id(category.id) for category in categories}


def _images(path: Path, listed: Sequence[_Image]) -> list[Image]:
    images = []
    taken: dict[object, int] = {}
    for at, entry in enumerate(listed):
        image = _image(_id(entry.id), entry.file_name, size_of(entry.width, entry.height))
        cause = None
        if entry.video_id is not None and entry.frame_id is not None:
            image = image._replace(stream=str(_id(entry.video_id)), frame=entry.frame_id)
            if taken.setdefault((image.stream, image.frame), at) != at:
                cause = f"frame {image.frame} of video {image.stream!r} is listed twice"
            if abs(image.frame) >= 2**63:
                cause = f"frame_id {image.frame} is too large"
        if taken.setdefault(str(image.id), at) != at:
            cause = f"image id {image.id!r} is listed twice"
        if cause:
            raise InputError(f"{path}: {cause} - at `$.images[{at}]`")
        images.append(image)
    return images


def write(dataset: Dataset, table: Table, extra: Mapping[str, NDArray[Any]]) -> Iterator[bytes]:
    """A results list, in pieces."""
    ids = np.array([image.id for image in dataset.images], dtype=object)
    categories = [dataset.categories.get(name, _label(name)) for name in table.names]
    if len({*categories}) < len(categories):
        # A bare id that was not taken for another source's category must not share its number.
        unused = count(1 + max((id for id in categories if isinstance(id, int)), default=0))
        taken = {*dataset.categories.values()}
        own = zip(table.names, categories, strict=True)
        categories = [
            next(unused) if id in taken and x not in dataset.categories else id for x, id in own
        ]
    by_label = {"category_id": np.array(categories, dtype=object)}
    if not dataset.agreed_categories and list(map(str, categories)) != list(table.names):
        by_label["category_name"] = np.array(table.names, dtype=object)
    fields = ["image_id", *by_label, "bbox", "score", *["normalised"] * dataset.normalised]
    if "track_ids" in table.columns:
        extra = {"track_id": table.columns["track_ids"], **extra}
    table = coco_details.with_all_masks(coco_details.with_all_keypoints(table), dataset)
    further = [*coco_details.fields(dataset, table.select(slice(0)))]
    for name, column in extra.items():
        if name in (*fields, *further) or len(column) != len(table):
            raise InputError(f"extra column {name!r} needs a new name and one value for each row")
    fields += [*extra, *further]
    keys = {f"field{at}": name for at, name in enumerate(fields)}
    result = msgspec.defstruct("Result", list(keys), rename=keys, gc=False)
    yield b"["
    for rows in blocks(np.arange(len(table))):
        columns = [
            ids[table.frames[rows]].tolist(),
            *(column[table.labels[rows]].tolist() for column in by_label.values()),
            zip(*left_top_size(envelopes(table.boxes[rows])), strict=True),
            table.scores[rows].tolist(),
            *[repeat(True)] * dataset.normalised,
            *(column[rows].tolist() for column in extra.values()),
            *(coco_details.fields(dataset, table.select(rows)).values() if further else ()),
        ]
        yield b"," * bool(rows[0]) + msgspec.json.encode(list(map(result, *columns)))[1:-1]
    yield b"]\n"


FORMAT = Format(
    "COCO", read, recognise, ("ultralytics", *coco_details.ANGLES), shapes=tuple(TITLES)
)
