"""A stream's alignment as stored data. Sources and partitions go by name, times by age.

These structures are part of the checkpoint format: old ones must keep opening.
"""

from collections.abc import Sequence
from math import inf, nextafter

import msgspec

from streamfuse.alignment.aligner import Aligner
from streamfuse.alignment.stream import SPAN, Stream
from streamfuse.labels import Names, intern
from streamfuse.records import Record

Key = tuple[int, int]  # epoch, frame id


class SavedRecord(msgspec.Struct, array_like=True):
    epoch: int | None  # None while its jump is unconfirmed
    frame: int
    partition: int
    offset: int
    stamp: int
    keyed: bool
    boxes: bytes
    scores: bytes
    labels: bytes
    names: int  # a position in the shard's list
    time_ns: int | None
    width: int | None
    height: int | None
    tick: float | None


class SavedVoice(msgspec.Struct, array_like=True):
    shown: dict[int, Key]
    keyed: bool
    silent: bool
    time_ns: int | None
    began: Key
    matched: Key
    alone: int
    records: list[SavedRecord]


class SavedStream(msgspec.Struct, array_like=True):
    first_epoch: int
    epoch: int
    front: Key
    former_front: Key
    closed: Key
    whole: Key
    stamp: int
    quiet_for: float
    voices: dict[str, SavedVoice]
    phases: dict[int, tuple[float, int]]


SavedNames = tuple[tuple[str, ...], bool]


def _key(saved: Key) -> int:
    return saved[0] * SPAN + saved[1]


class Saver:
    """Moves one shard's streams out of an aligner, or into one."""

    def __init__(self, aligner: Aligner, sources: Sequence[str], now: float) -> None:
        self._aligner, self._sources, self._now = aligner, sources, now
        self._partitions = aligner.partitions
        self._places = {
            (source, p.number): at
            for at, p in enumerate(aligner.partitions)
            for source in p.sources
        }
        self._names: dict[Names, int] = {}

    @property
    def names(self) -> list[SavedNames]:
        """The label lists of the records saved so far."""
        return [(names.labels, names.declared) for names in self._names]

    def save(self, stream: Stream) -> SavedStream:
        voices = {}
        for source, voice in enumerate(stream.voices):
            held = [(key // SPAN, stream.frames[key].records[source]) for key in stream.keys]
            records = [self._save(epoch, record) for epoch, record in held if record]
            records += [self._save(None, r) for s, r in stream.suspects if s == source]
            voices[self._sources[source]] = SavedVoice(
                {self._partitions[at].number: divmod(key, SPAN) for at, key in voice.shown.items()},
                voice.keyed,
                voice.silent,
                voice.time_ns,
                divmod(voice.began, SPAN),
                divmod(voice.matched, SPAN),
                voice.alone,
                records,
            )
        return SavedStream(
            stream.first_base // SPAN,
            stream.base // SPAN,
            divmod(stream.front, SPAN),
            divmod(stream.former_front, SPAN),
            divmod(stream.closed, SPAN),
            divmod(stream.whole, SPAN),
            stream.stamp,
            self._now - stream.heard,
            voices,
            stream.phases.copy(),
        )

    def _save(self, epoch: int | None, r: Record) -> SavedRecord:
        names = self._names.setdefault(r.names, len(self._names))
        where = self._partitions[r.partition].number, r.offset, r.stamp, r.keyed
        columns = r.boxes, r.scores, r.labels, names
        return SavedRecord(epoch, r.frame, *where, *columns, r.time_ns, r.width, r.height, r.tick)

    def restore(self, name: str, shard: int, saved: SavedStream, names: list[SavedNames]) -> None:
        """Open frames get their whole timeout again: nobody was listening in between."""
        stream = self._aligner.new_stream(name, shard, saved.first_epoch)
        stream.base, stream.stamp = saved.epoch * SPAN, saved.stamp
        stream.front, stream.former_front = _key(saved.front), _key(saved.former_front)
        stream.closed, stream.whole = _key(saved.closed), _key(saved.whole)
        stream.phases = saved.phases
        for source, voice in enumerate(stream.voices):
            voice.heard = self._now - saved.quiet_for
            was = saved.voices.get(self._sources[source])
            if was is None or not voice.covers:
                continue
            # The source may have moved to a topic with fewer partitions.
            places = {number: self._places.get((source, number)) for number in was.shown}
            voice.shown = {at: _key(was.shown[n]) for n, at in places.items() if at is not None}
            anywhere = self._aligner.closing.partitions_of[source][0]
            voice.keyed, voice.time_ns, voice.alone = was.keyed, was.time_ns, was.alone
            voice.began, voice.matched = _key(was.began), _key(was.matched)
            if was.silent:
                voice.silenced = nextafter(voice.heard, inf)
            for r in was.records:
                report = r.boxes, r.scores, r.labels, intern(*names[r.names]), r.time_ns
                where = self._places.get((source, r.partition), anywhere), r.offset, r.stamp
                record = Record(*report, r.width, r.height, None, name, r.frame, shard, *where)
                record.keyed, record.source, record.tick = r.keyed, source, r.tick
                if r.epoch is None:
                    stream.suspects.append((source, record))
                else:
                    self._aligner.admit(stream, source, record, _key((r.epoch, r.frame)), self._now)
