"""Our own messages as JSON Lines, one file a source: what `streamfuse record` writes."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Annotated

import msgspec
import numpy as np

from streamfuse.core.batch import Columns, table_of
from streamfuse.core.details import KINDS, blank_column, column_of
from streamfuse.core.errors import InputError
from streamfuse.core.labels import Names, as_given
from streamfuse.core.options import NUMBERS, ShapeName
from streamfuse.core.records import Record
from streamfuse.files.contents import Contents, Image, Numbering, Request, size_of
from streamfuse.files.disk import read_text
from streamfuse.files.formats.interface import Format
from streamfuse.wire.decoding import BadRecord, Decoder, MessageLimits, Parser
from streamfuse.wire.formats import FORMATS
from streamfuse.wire.formats.interface import Said, said_by, translated
from streamfuse.wire.messages import SHAPE_FIELDS, Message, Whole, frame_number
from streamfuse.wire.shaped import shapes_in

SUFFIXES = (".jsonl", ".ndjson")
# Every line of a recording has fields that a message lacks, so few need be parsed whole.
_SAYS_MORE = re.compile("|".join([*KINDS, *SHAPE_FIELDS.values()]).encode())


class _Extras(msgspec.Struct):
    epoch: Whole | None = None
    arrival_ns: Whole | None = None
    track_ids: list[Annotated[int, msgspec.Meta(ge=-1, le=2**63 - 1)]] | None = None


def recognise(request: Request) -> bool:
    return request.path.suffix.lower() in SUFFIXES


def read(request: Request) -> Contents:
    images, records, extras, restarts, recorded = _read_lines(request)
    numbers: Numbering[str] = Numbering()
    starts: dict[Names, int] = {}
    lookup: list[int] = []
    for names in dict.fromkeys(record.names for record in records):
        starts[names] = len(lookup)
        lookup += [numbers[label] for label in names.labels]
    counts = [len(record.scores) // 4 for record in records]
    listed = (each.track_ids or [-1] * count for each, count in zip(extras, counts, strict=True))
    tracks = np.fromiter(chain.from_iterable(listed), np.int64)
    times = [(r.time_ns or 0, e.arrival_ns or 0) for r, e in zip(records, extras, strict=True)]
    ids = np.frombuffer(b"".join([record.labels for record in records]), "<u2")
    named = ids < np.repeat([len(record.names.labels) for record in records], counts)
    first = np.repeat(np.array([starts[record.names] for record in records], np.int64), counts)
    label = np.array(lookup, np.int64)[(first + ids)[named]]
    # A list that was not declared may hold labels that the source never reports.
    declared = [numbers[each] for names in starts if names.declared for each in names.labels]
    known, spelt = np.union1d(label, np.array(declared, np.int64)), list(numbers)
    boxes = np.frombuffer(b"".join([record.boxes for record in records]), "<f4")
    boxes = boxes.reshape(-1, len(boxes) // sum(counts) if len(boxes) else NUMBERS["box"])
    scores = np.frombuffer(b"".join([record.scores for record in records]), "<f4")
    versions = Counter(record.version for record in records if record.version is not None)
    lost = np.count_nonzero(~named)
    image, label = np.repeat(np.arange(len(images)), counts)[named], np.searchsorted(known, label)
    edges, scores = boxes[named].astype(float), scores[named].astype(float)
    details = {kind: column[named] for kind, column in _details(records, counts).items()}
    return Contents(
        "messages",
        images,
        table_of(image, edges, scores, label, (), track_ids=tracks[named], **details),
        [as_given(spelt[at]) for at in known.tolist()],
        warnings=[f"has {lost} boxes whose label id is past `names`"] * bool(lost),
        version=max(versions, key=versions.__getitem__, default=None),
        corrected=recorded,
        restarts=restarts,
        times=np.array(times, np.int64).reshape(-1, 2),
    )


def _details(records: list[Record], counts: list[int]) -> Columns:
    columns = {}
    for kind in KINDS:
        lists = [getattr(record.details, kind, None) for record in records]
        if any(lists):
            filled = (its or blank_column(kind, n) for its, n in zip(lists, counts, strict=True))
            columns[kind] = column_of([*chain.from_iterable(filled)])
    return columns


def _shape(messages: list[tuple[int, Message, Said]], wanted: ShapeName) -> ShapeName:
    """The one that is wanted if the file has it, and otherwise one that all its boxes have."""
    found = [(message, shapes_in(message, said)) for _, message, said in messages if said]
    if any(wanted in shapes for _, shapes in found):
        return wanted
    bare = (shapes for message, shapes in found if shapes and not message.boxes)
    return next(iter(shapes)) if (shapes := next(bare, None)) else "box"


def _records(request: Request, messages: list[tuple[int, Message, Said]]) -> list[Record]:
    """Of the messages, each with the number of its line."""
    decoder, shape = Decoder(MessageLimits()), _shape(messages, request.shape)
    records, complete = [], None
    for number, message, said in messages:
        with _at_line(request, number):
            if shape == "box" and not any(map(said.get, request.details)):
                records.append(decoder.pack(message))
                continue
            # Upright boxes alone need no compiler.
            from streamfuse.wire.completion import Completion

            complete = complete or Completion(decoder, shape, kinds=request.details).record
            records.append(record := complete(message, said | {"track_ids": None}))
            if record.fault:
                raise BadRecord("invalid", record.fault)
    return records


@contextmanager
def _at_line(request: Request, number: int) -> Iterator[None]:
    try:
        yield
    except BadRecord as error:
        raise InputError(f"{request.path}, line {number}: {error}") from None


def _read_lines(
    request: Request,
) -> tuple[list[Image], list[Record], list[_Extras], dict[str, str], bool]:
    """Also each line's other fields, the streams of later epochs, and whether `record` wrote it:
    only that adds both `v` and `epoch` to every line.
    """
    decoder, parse_extras = Decoder(MessageLimits()), Parser(_Extras).parse
    lines: dict[Image, int] = {}
    images, messages, others, restarts, recorded = [], [], [], {}, True
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    for number, line in enumerate(request.each(read_text(request.path).split("\n")), 1):
        if not (value := line.strip().encode()):
            continue
        with _at_line(request, number):
            if not value.startswith(b"{"):
                raise BadRecord("invalid", "each line must be one message, as a JSON object")
            decoder.check_size(value)
            extras, said = parse_extras(value), Said()
            if _SAYS_MORE.search(value):
                message = translated(parsed := FORMATS["streamfuse"].parse(value), 0)[0]
                said = said_by(parsed)[0]
            else:
                message = decoder.parse(value)
            scores, epoch = message.scores, extras.epoch
            count = len(scores) // 4 if isinstance(scores, bytes) else len(scores)
            if len(extras.track_ids or ()) not in (0, count):
                raise BadRecord("invalid", "`track_ids` needs one id for each box")
            if message.stream is None or message.frame is None:
                raise BadRecord("invalid", "a message in a file needs `stream` and `frame`")
            if (frame := frame_number(message.frame)) is None:
                raise BadRecord("invalid", "in a file, `frame` must be a number")
        # Ids start again with each epoch, so each is a video of its own.
        stream = f"{message.stream}#{epoch}" if epoch else str(message.stream)
        if epoch:
            restarts[stream] = str(message.stream)
        recorded &= epoch is not None and message.v == 1
        image = Image.of_video(stream, frame)
        if (earlier := lines.setdefault(image, number)) != number:
            raise InputError(
                f"{request.path}, line {number}: frame {message.frame} of {stream!r} is also on "
                f"line {earlier}; if its ids restarted, give the later lines a higher `epoch`"
            )
        images.append(image._replace(size=size_of(message.width, message.height)))
        messages.append((number, message, said))
        others.append(extras)
    return images, _records(request, messages), others, restarts, recorded


FORMAT = Format(".jsonl", read, recognise)
