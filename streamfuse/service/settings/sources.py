"""One source's section of the settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Len
from pydantic import AfterValidator
from pydantic.json_schema import SkipJsonSchema

from streamfuse.core.errors import InputError
from streamfuse.core.options import Source
from streamfuse.shapes.geometry import Geometry, Real
from streamfuse.streaming.patterns import for_stream
from streamfuse.streaming.timing import Match, Offset, SourceTiming, Timing
from streamfuse.wire.avro import Schema
from streamfuse.wire.formats import FORMATS, FormatName
from streamfuse.wire.formats.custom import Paths
from streamfuse.wire.formats.interface import Format
from streamfuse.wire.messages import MAX_TEXT
from streamfuse.wire.urls import without_query


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,230}", name):
        raise ValueError(f"{name!r} is no Kafka name: use letters, digits, '.', '_' and '-'")
    return name


def _place(*words: str) -> AfterValidator:
    def check(place: str) -> str:
        if match := re.fullmatch(r"header: ?(.+)", place):
            return f"header:{match[1]}"
        if place not in words:
            raise ValueError(f"{place!r} is none of {', '.join(words)} and header:NAME")
        return place

    return AfterValidator(check)


def _header_or_field(place: str) -> str:
    if not (match := re.fullmatch(r"(header|field): ?(.+)", place)):
        raise ValueError(f"{place!r} is neither header:NAME nor field:NAME")
    return f"{match[1]}:{match[2]}"


Topic = Annotated[str, AfterValidator(_topic)]


@dataclass(frozen=True, kw_only=True)
class SourceSettings(Source, SourceTiming):
    """One detector: its topic, what and how it sends, and how it is fused.

    Attributes:
        topic: the topic that it sends to.
        format: what its records hold.
        avro_schema: a file with the Avro schema that it writes with.
        source_from: on a shared topic, where a record names its detector: `header:NAME` or
            `field:NAME`.
        source_id: the name that its records give there, if that is not the source's.
        stream: a stream name for all its records.
        stream_from, frame_from: where a record has these: `key` or `header:NAME`. `auto` tries the
            value, then the header `stream` or `frame`, and for the stream then the key.
        time_from: `kafka` for the record's timestamp, `wall` to pass over the stream's own clock,
            or `header:NAME`. `auto` tries the value, then the header `time_ns`.
        match: overrides `alignment.match`.
        clock_offset: added to its times, as in `-120ms`.
        unscored: the score of a box that has none.
        stream_geometry: what differs from `geometry`, by a stream's name or a shell pattern.
    """

    topic: Topic
    # Python's way to give it. Here it is part of `geometry`, and so can go by stream.
    area: SkipJsonSchema[tuple[tuple[float, float], ...] | None] = None
    format: Literal[FormatName, "custom"] = "streamfuse"
    paths: Paths | None = None
    avro_schema: Path | None = None
    source_from: Annotated[str, AfterValidator(_header_or_field)] | None = None
    source_id: Annotated[str, Len(1, MAX_TEXT)] | None = None
    stream: Annotated[str, Len(1, MAX_TEXT)] | None = None
    stream_from: Annotated[str, _place("auto", "key")] = "auto"
    frame_from: Annotated[str, _place("auto", "key")] = "auto"
    time_from: Annotated[str, _place("auto", "kafka", "wall")] = "auto"
    match: Match | None = None
    clock_offset: Offset = 0.0
    unscored: Real = 0.5
    geometry: Geometry = field(default_factory=Geometry)
    stream_geometry: Mapping[str, Geometry] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.area is not None:
            raise InputError("`area` belongs in `geometry`")
        if self.source_id and not self.source_from:
            raise InputError("`source_id` needs `source_from`, such as header:detector")
        if self.silence is None:
            quiet = not self.reader.sends_empty_frames
            object.__setattr__(self, "silence", "empty" if quiet else "missing")
        whole = {name: each.over(self.geometry) for name, each in self.stream_geometry.items()}
        object.__setattr__(self, "stream_geometry", whole)

    @property
    def reader(self) -> Format:
        """Only `doctor` takes `custom` without `paths`, which it then proposes."""
        if self.format != "custom":
            return FORMATS[self.format]
        return self.paths.format if self.paths else FORMATS["streamfuse"]

    @cached_property
    def own_schema(self) -> Schema | None:
        if self.avro_schema is None:
            return None
        try:
            return Schema(self.avro_schema.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise InputError(f"avro_schema {self.avro_schema}: {cause}") from None

    @property
    def fused_as(self) -> Source:
        return Source(**{each.name: getattr(self, each.name) for each in fields(Source)})

    @property
    def geometries(self) -> list[Geometry]:
        return [self.geometry, *self.stream_geometry.values()]

    def geometry_of(self, stream: str) -> Geometry:
        own = for_stream(self.stream_geometry, stream)
        return own or for_stream(self.stream_geometry, without_query(stream)) or self.geometry

    def covers(self, stream: str) -> bool:
        return super().covers(stream) or super().covers(without_query(stream))

    def by_time(self, timing: Timing) -> bool:
        has_no_ids = not self.reader.has_frame_ids and self.frame_from == "auto"
        return (self.match or ("time" if has_no_ids else timing.match)) == "time"
