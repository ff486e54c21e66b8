"""Our own messages as JSON Lines, one file a source: what `streamfuse record` writes."""

from collections import Counter
from itertools import chain
from typing import Annotated

import msgspec
import numpy as np

from streamfuse.core.batch import table_of
from streamfuse.core.errors import InputError
from streamfuse.core.labels import Names, as_given
from streamfuse.core.records import Record
from streamfuse.files.contents import Contents, Image, Numbering, Request, size_of
from streamfuse.files.disk import read_text
from streamfuse.files.formats.interface import Format
from streamfuse.wire.decoding import BadRecord, Decoder, MessageLimits, Parser
from streamfuse.wire.messages import Whole, frame_number

SUFFIXES = (".jsonl", ".ndjson")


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
    boxes = np.frombuffer(b"".join([record.boxes for record in records]), "<f4").reshape(-1, 4)
    scores = np.frombuffer(b"".join([record.scores for record in records]), "<f4")
    versions = Counter(record.version for record in records if record.version is not None)
    lost = np.count_nonzero(~named)
    image, label = np.repeat(np.arange(len(images)), counts)[named], np.searchsorted(known, label)
    edges, scores = boxes[named].astype(float), scores[named].astype(float)
    return Contents(
        "messages",
        images,
        table_of(image, edges, scores, label, (), track_ids=tracks[named]),
        [as_given(spelt[at]) for at in known.tolist()],
        warnings=[f"has {lost} boxes whose label id is past `names`"] * bool(lost),
        version=max(versions, key=versions.__getitem__, default=None),
        corrected=recorded,
        restarts=restarts,
        times=np.array(times, np.int64).reshape(-1, 2),
    )


def _read_lines(
    request: Request,
) -> tuple[list[Image], list[Record], list[_Extras], dict[str, str], bool]:
    """Also each line's other fields, the streams of later epochs, and whether `record` wrote it:
    only that adds both `v` and `epoch` to every line.
    """
    decoder, parse_extras = Decoder(MessageLimits()), Parser(_Extras).parse
    lines: dict[Image, int] = {}
    images, records, others, restarts, recorded = [], [], [], {}, True
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    for number, line in enumerate(request.each(read_text(request.path).split("\n")), 1):
        if not (value := line.strip().encode()):
            continue
        try:
            if not value.startswith(b"{"):
                raise BadRecord("invalid", "each line must be one message, as a JSON object")
            message, extras = decoder.parse(value), parse_extras(value)
            record, epoch = decoder.pack(message), extras.epoch
            count = len(record.scores) // 4
            if len(extras.track_ids or ()) not in (0, count):
                raise BadRecord("invalid", "`track_ids` needs one id for each box")
            if message.stream is None or message.frame is None:
                raise BadRecord("invalid", "a message in a file needs `stream` and `frame`")
            if (frame := frame_number(message.frame)) is None:
                raise BadRecord("invalid", "in a file, `frame` must be a number")
        except BadRecord as error:
            raise InputError(f"{request.path}, line {number}: {error}") from None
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
        images.append(image._replace(size=size_of(record.width, record.height)))
        records.append(record)
        others.append(extras)
    return images, records, others, restarts, recorded


FORMAT = Format(".jsonl", read, recognise)
