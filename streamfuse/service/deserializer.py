"""Reads one topic's records as its sources' settings say: format, names, time and geometry."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from math import inf
from typing import NamedTuple
from zlib import crc32

from streamfuse.core.options import ShapeName
from streamfuse.core.records import UNNUMBERED, Record
from streamfuse.service.avro import transcoder_of
from streamfuse.service.settings.schema import Settings
from streamfuse.service.settings.sources import SourceSettings
from streamfuse.shapes.geometry import Geometry
from streamfuse.streaming.patterns import ByStream
from streamfuse.wire.completion import Completion
from streamfuse.wire.decoding import BadRecord, Decoder, float32
from streamfuse.wire.formats import Parsed
from streamfuse.wire.formats.interface import Payload, Translated, said_by
from streamfuse.wire.messages import MAX_FRAME, MAX_TEXT, Message, frame_number
from streamfuse.wire.naming import Entry, find_frame, find_number, find_stream
from streamfuse.wire.passing import Passing
from streamfuse.wire.recognition import explained
from streamfuse.wire.urls import Aliases, without_credentials, without_query, without_secrets

log = logging.getLogger(__name__)

REMEMBERED = 50_000
# So many different things are logged about a source, once each.
NOTES = 16
# Where no source wants a record, its route says why in place of how to read it.
MUTED, UNCOVERED = "muted", "uncovered"


def shard_of(stream: bytes, shards: int) -> int:
    """Checkpoints depend on this never changing."""
    return crc32(stream) % shards


class Route(NamedTuple):
    """For one spelling of a stream. `key` is what its records have if they are keyed by it."""

    source: int
    stream: str
    key: bytes
    shard: int
    read: Callable[[Parsed, Entry], Record] | str


class Deserializer:
    """Parsing is kept apart from reading, so that another replica's record costs little."""

    def __init__(self, settings: ByStream[Settings], names: Mapping[int, str], shards: int):
        self._settings, self.names, self._shards = settings, names, shards
        self._sources = sources = {n: settings.usual.sources[name] for n, name in names.items()}
        self.first = min(sources)
        self._lead = sources[self.first]
        self._decoder = Decoder(settings.usual.limits)
        format = self._lead.reader
        self._parse = format.parser() if format.parser else format.parse
        self._transcoder = transcoder_of(settings.usual, self._lead)
        self._in_value = self._lead.stream_from == "auto" and self._lead.stream is None
        self._routes: dict[str | int, Route] = {}
        self._owners = {alias: n for n, each in sources.items() for alias in each.stream_aliases}
        self._aliases = Aliases(self._owners)
        self._caught: dict[str, set[str]] = {}
        self._translators = {
            n: _Translator(names[n], settings.usual, self._decoder, self._explain) for n in names
        }

    def open(self, entry: Entry) -> tuple[Parsed, Route]:
        self._decoder.check_size(value := entry.value)
        if self._transcoder:
            value = self._transcoder.plain(entry)
        try:
            parsed, lead = self._parse(value), self._lead
            spelt = parsed.stream if self._in_value else lead.stream
            if spelt is None or spelt == "":
                last_resort = getattr(parsed, "last_resort", None)
                spelt = find_stream(entry, lead.stream_from, lead.frame_from == "key", last_resort)
        except BadRecord as error:
            raise self._explain(error, entry) from None
        return parsed, self._routes.get(spelt) or self._add_route(spelt)

    def _explain(self, error: BadRecord, entry: Entry) -> BadRecord:
        value = self._transcoder.plain(entry) if self._transcoder else entry.value
        return explained(error, value, self._lead.format)

    def _add_route(self, given: str | int) -> Route:
        stream, alias = without_secrets(str(given)), self._aliases.find(str(given))
        number = self.first if alias is None else self._owners[alias]
        source = self._sources[number]
        if alias is not None:
            self._notice_merging(alias, stream, source.stream_aliases[alias])
            stream = source.stream_aliases[alias]
        if not 0 < len(stream) <= MAX_TEXT:
            raise BadRecord("invalid", f"its stream's name must have 1 to {MAX_TEXT} characters")
        settings = self._settings.of(stream)
        source = settings.sources[self.names[number]]
        read: Callable[[Parsed, Entry], Record] | str
        if len(self._sources) > 1 and alias is None:
            read = UNCOVERED
        elif not source.covers(stream):
            read = MUTED if source.muted else UNCOVERED
        else:
            read = _Reader(settings, source, stream, self._translators[number]).read
        if len(self._routes) >= REMEMBERED:
            self._routes.clear()
        shard = shard_of(stream.encode(), self._shards)
        route = self._routes[given] = Route(number, stream, str(given).encode(), shard, read)
        return route

    def _notice_merging(self, alias: str, spelt: str, stream: str) -> None:
        if len(caught := self._caught.setdefault(alias, set())) < 2:
            caught.add(spelt)
            if len(caught) == 2:
                log.warning(
                    "one alias makes both %r and %r the stream %r. If they are two cameras, "
                    "give each its own entry in `stream_aliases`",
                    *sorted(caught),
                    stream,
                )


class _Translator:
    """Translates one source's payloads, and says once what its owner should know of them."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        decoder: Decoder,
        explain: Callable[[BadRecord, Entry], BadRecord],
    ) -> None:
        source, output = settings.sources[name], settings.output
        self._name, self._unscored, self._explain = name, source.unscored, explain
        self._sign: bytes | None = float32([source.unscored])
        self._noted: set[str] = set()
        wanted = output.fields, output.headers, settings.limits.field_bytes, output.redact
        self.passing = Passing(*wanted, self._note)
        url = without_credentials if output.redact else str
        self.completion: Callable[[ShapeName, Geometry], Completion] = cache(
            lambda shape, geometry: Completion(
                decoder, shape, geometry, output.details, url, self._note
            )
        )

    def _note(self, text: str) -> None:
        if text not in self._noted and len(self._noted) < NOTES:
            self._noted.add(text)
            log.warning("source %r %s", self._name, text)

    def translate(self, payload: Payload, entry: Entry) -> Translated:
        try:
            result = payload.translate(self._unscored)
        except BadRecord as error:
            raise self._explain(error, entry) from None
        scores = result[0].scores
        if self._sign and (self._sign if isinstance(scores, bytes) else self._unscored) in scores:
            self._look(payload, scores)
        return result

    def _look(self, payload: Payload, scores: object) -> None:
        # A detector may also have given that very score.
        if payload.translate(inf)[0].scores != scores:
            self._sign = None
            log.warning(
                "source %r sends boxes without a confidence, so they get its `unscored`, %g",
                self._name,
                self._unscored,
            )


class _Reader:
    """For one source on one stream."""

    __slots__ = (
        *("_by_time", "_completion", "_describes", "_fps", "_pack", "_passing", "_plain"),
        *("_source", "_translate", "_upright"),
    )

    def __init__(
        self, settings: Settings, source: SourceSettings, stream: str, translator: _Translator
    ) -> None:
        self._source, self._translate = source, translator.translate
        self._completion = translator.completion(settings.shape, source.geometry_of(stream))
        self._pack, self._passing = self._completion.decoder.pack, translator.passing
        self._upright = settings.shape == "box" and not self._completion.upright
        self._describes = (
            settings.output.details or settings.output.fields or settings.shape != "box"
        )
        self._by_time = source.by_time(settings.alignment)
        fps_of = settings.alignment.fps_of
        self._fps = fps_of(stream) or fps_of(without_query(stream))
        moved = source.frame_offset or source.clock_offset or self._by_time
        self._plain = source.frame_from == source.time_from == "auto" and not moved

    def read(self, parsed: Parsed, entry: Entry) -> Record:
        if isinstance(parsed, Message):
            message, clock = parsed, None
            record = self._pack(parsed) if self._upright else self._completion.record(parsed, {})
        else:
            message, clock, indices = self._translate(parsed, entry)
            record = self._described(message, parsed)
            record.indices = indices
        if self._plain and type(message.frame) is int and not entry.headers:
            record.frame = message.frame
            return record
        seconds = self._set_time(record, clock, entry)
        if self._by_time:
            self._set_tick(record, seconds)
        else:
            self._set_frame(record, message.frame, entry)
        if offset := not self._by_time and self._source.frame_offset:
            self._passing.add_fields(record, {"frame": record.frame - offset})
        elif self._by_time and message.frame is not None:
            self._passing.add_fields(record, {"frame": message.frame})
        if entry.headers:
            self._passing.add_headers(record, entry.headers)
        return record

    def _described(self, message: Message, payload: Payload) -> Record:
        # Only what it says besides can explain a message that has scores and no boxes.
        said, fault = said_by(payload) if self._describes or not message.boxes else ({}, None)
        if self._upright and not (said or fault):
            return self._pack(message)
        fields = said.pop("fields", None)
        bare = self._upright and not any(said.values())
        record = self._pack(message) if bare else self._completion.record(message, said)
        record.fault = record.fault or fault
        if fields:
            self._passing.add_fields(record, fields)
        return record

    def _set_time(self, record: Record, clock: int | None, entry: Entry) -> float | None:
        """Returns the time to match by, which may be on the stream's own `clock`."""
        where, offset = self._source.time_from, self._source.clock_offset
        if where == "kafka":
            record.time_ns = 1_000_000 * entry.timestamp if entry.timestamp >= 0 else None
        elif where.startswith("header:"):
            record.time_ns = find_number(entry, where, "time_ns")
        elif record.time_ns is None and entry.headers:
            record.time_ns = find_number(entry, "auto", "time_ns")
        if clock is not None and where == "auto":
            return clock / 1e9 + offset
        if record.time_ns is None:
            return None
        seconds = record.time_ns / 1e9 + offset
        record.time_ns = min(max(record.time_ns + round(1e9 * offset), 0), MAX_FRAME)
        return seconds

    def _set_tick(self, record: Record, seconds: float | None) -> None:
        if seconds is None:
            raise BadRecord("invalid", "it has no time to be matched by; see `time_from`")
        if self._fps is None:
            raise BadRecord("invalid", "no pattern of alignment.fps fits its stream")
        record.tick = seconds * self._fps + self._source.frame_offset
        if not -0.5 <= record.tick < 1 << 52:
            raise BadRecord("invalid", f"with its offsets, its time is frame {record.tick:.0f}")

    def _set_frame(self, record: Record, frame: int | str | None, entry: Entry) -> None:
        if frame is None or self._source.frame_from != "auto":
            frame = find_frame(entry, self._source.frame_from)
        if frame is None:
            raise BadRecord("invalid", "it has no `frame`; set `frame_from`, or `match: time`")
        record.frame_id = frame if isinstance(frame, str) else None
        if (number := frame_number(frame)) is None:
            if self._source.frame_offset:
                raise BadRecord("invalid", "its frame id is text, which takes no `frame_offset`")
            record.frame = UNNUMBERED
            return
        record.frame = number + self._source.frame_offset
        if not 0 <= record.frame <= MAX_FRAME:
            raise BadRecord("invalid", f"with its offset, the frame id is {record.frame}")


def deserializers(settings: Settings, shards: int) -> dict[str, Deserializer]:
    """By topic."""
    by_stream = settings.by_stream()
    return {t: Deserializer(by_stream, names, shards) for t, names in settings.topics.items()}


def replay_deserializers(settings: Settings, shards: int) -> dict[tuple[str, bytes], Deserializer]:
    """By topic and source, for files that `replay` sends: they need no correcting."""
    plain = settings.by_stream().map(_uncorrected)
    return {
        (source.topic, name.encode()): Deserializer(plain, {number: name}, shards)
        for number, (name, source) in enumerate(sorted(settings.sources.items()))
    }


def _uncorrected(settings: Settings) -> Settings:
    kept = "topic", "streams", "stream_aliases", "muted"
    sources = {
        name: SourceSettings(match="id", **{each: getattr(source, each) for each in kept})
        for name, source in settings.sources.items()
    }
    fusion = replace(settings.fusion, shape="box") if settings.floor else settings.fusion
    return settings.model_copy(update={"floor": None, "fusion": fusion, "sources": sources})
