"""A stream's alignment as stored data. Sources and partitions go by name, times by age.

These structures are part of the checkpoint format: old ones must keep opening.
"""

from collections.abc import Sequence
from math import inf, nextafter
from typing import Any, TypeVar

import msgspec
import numpy as np

from streamfuse.core.details import Details
from streamfuse.core.labels import Names, intern
from streamfuse.core.options import NUMBERS, ShapeName
from streamfuse.core.records import Record
from streamfuse.shapes.catalog import as_shape
from streamfuse.streaming import leaders
from streamfuse.streaming.aligner import Aligner
from streamfuse.streaming.jumps import Jump, Kind
from streamfuse.streaming.rhythm import Rhythm
from streamfuse.streaming.stream import NOTHING, SPAN, Stream

Key = tuple[int, int]  # epoch, frame id
Value = TypeVar("Value")


class SavedRecord(msgspec.Struct, array_like=True):
    epoch: int | None  # None while it has no place among the frames
    frame: int  # as it was sent
    partition: int
    offset: int
    timestamp: int
    keyed: bool
    boxes: bytes
    scores: bytes
    labels: bytes
    names: int  # a position in the shard's list
    time_ns: int | None
    width: int | None
    height: int | None
    tick: float | None
    shift: int = 0
    indices: list[int] | None = None
    details: Details | None = None
    fields: dict[str, Any] | None = None
    headers: tuple[tuple[str, bytes], ...] = ()
    bulk: int = 0


class SavedJump(msgspec.Struct, array_like=True):
    kind: Kind
    origin: Key
    epoch: int
    ids: tuple[int, int]
    first_timestamp: int
    lasts: dict[int, int]
    count: int
    alone: bool
    held: int  # how many of the records without an epoch are its own; the rest came after it


class SavedRhythm(msgspec.Struct, array_like=True):
    gaps: list[int]
    last: Key
    given: Key
    slow: bool
    delay: float | None


class SavedSourceState(msgspec.Struct, array_like=True):
    shown: dict[int, Key]
    keyed: bool
    silent: bool
    time_ns: int | None
    began: Key
    matched: Key
    alone: int
    records: list[SavedRecord]
    shift: int = 0
    early: bool = False
    jump: SavedJump | None = None
    rhythm: SavedRhythm | None = None


class SavedStream(msgspec.Struct, array_like=True):
    first_epoch: int
    epoch: int
    front: Key
    former_front: Key
    closed: Key
    whole: Key
    timestamp: int
    quiet_for: float
    states: dict[str, SavedSourceState]
    phases: dict[int, tuple[float, int]]
    moved: Key = divmod(NOTHING, SPAN)


SavedNames = tuple[tuple[str, ...], bool]


def reshape(saved: SavedStream, shape: ShapeName) -> None:
    """Make its records' boxes of another shape. Those that cannot be are given up."""
    for state in saved.states.values():
        kept = [record for record in state.records if _reshaped(record, shape)]
        if state.jump and len(kept) < len(state.records):
            state.jump, kept = None, [record for record in kept if record.epoch is not None]
        state.records = kept


def _reshaped(record: SavedRecord, shape: ShapeName) -> bool:
    if not record.scores:
        return True
    boxes = np.frombuffer(record.boxes, "<f4").reshape(len(record.scores) // 4, -1)
    # Nothing in an image says where a box is in space, nor the other way round.
    if fits := (boxes.shape[1] == NUMBERS["box3d"]) == (shape == "box3d"):
        record.boxes = as_shape(boxes, shape).astype("<f4").tobytes()
    return fits


def _key(saved: Key) -> int:
    return saved[0] * SPAN + saved[1]


def _save_rhythm(rhythm: Rhythm) -> SavedRhythm:
    keys = divmod(rhythm.last, SPAN), divmod(rhythm.given, SPAN)
    return SavedRhythm([*rhythm.gaps], *keys, rhythm.slow, rhythm.delay)


def _restore_rhythm(stream: Stream, source: int, saved: SavedRhythm | None) -> None:
    rhythm = stream.states[source].rhythm
    if saved is None:
        rhythm.last = min(stream.states[source].latest, stream.closed)
        return
    rhythm.last, rhythm.given = _key(saved.last), _key(saved.given)
    rhythm.slow, rhythm.delay = saved.slow, saved.delay
    rhythm.gaps += saved.gaps
    rhythm.rises += saved.gaps
    rhythm.find_stride(stream.step, stream.source_timing[source])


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
        states = {}
        for source, state in enumerate(stream.states):
            held = [(key, stream.frames[key].records[source]) for key in stream.keys]
            records = [self._save(key, record) for key, record in held if record]
            if jump := state.jump:
                records += [self._save(None, record) for record in jump.records + jump.queued]
            states[self._sources[source]] = SavedSourceState(
                {self._partitions[at].number: divmod(key, SPAN) for at, key in state.shown.items()},
                state.keyed,
                state.silent,
                state.time_ns,
                divmod(state.began, SPAN),
                divmod(state.matched, SPAN),
                state.alone,
                records,
                state.shift,
                state.early,
                self._save_jump(jump) if jump else None,
                _save_rhythm(state.rhythm),
            )
        return SavedStream(
            stream.first_base // SPAN,
            stream.base // SPAN,
            divmod(stream.front, SPAN),
            divmod(stream.former_front, SPAN),
            divmod(stream.closed, SPAN),
            divmod(stream.whole, SPAN),
            stream.timestamp,
            self._now - stream.heard,
            states,
            stream.phases.copy(),
            divmod(stream.moved, SPAN),
        )

    def _save_jump(self, jump: Jump) -> SavedJump:
        place = divmod(jump.origin, SPAN), jump.base // SPAN, (jump.low, jump.high)
        lasts = {self._partitions[at].number: last for at, last in jump.lasts.items()}
        progress = jump.count, jump.alone, len(jump.records)
        return SavedJump(jump.kind, *place, jump.first_timestamp, lasts, *progress)

    def _save(self, key: int | None, r: Record) -> SavedRecord:
        names = self._names.setdefault(r.names, len(self._names))
        where = self._partitions[r.partition].number, r.offset, r.timestamp, r.keyed
        columns = r.boxes, r.scores, r.labels, names
        epoch, frame = (None, r.frame) if key is None else divmod(key, SPAN)
        image = r.time_ns, r.width, r.height
        rest: Any = r.indices, r.details, r.fields, tuple(r.headers), r.bulk
        return SavedRecord(epoch, r.frame, *where, *columns, *image, r.tick, frame - r.frame, *rest)

    def restore(self, name: str, shard: int, saved: SavedStream, names: list[SavedNames]) -> None:
        """Open frames get their whole timeout again: nobody was listening in between."""
        stream = self._aligner.new_stream(name, shard, saved.first_epoch)
        stream.base, stream.timestamp = saved.epoch * SPAN, saved.timestamp
        stream.front, stream.former_front = _key(saved.front), _key(saved.former_front)
        stream.closed, stream.whole = _key(saved.closed), _key(saved.whole)
        stream.phases, stream.moved = saved.phases, _key(saved.moved)
        frames, sequencer, unplaced = self._aligner.frames, self._aligner.sequencer, []
        for source, state in enumerate(stream.states):
            state.heard = state.advanced = self._now - saved.quiet_for
            was = saved.states.get(self._sources[source])
            if was is None or not state.covers:
                continue
            state.shown = {at: _key(key) for at, key in self._by_place(source, was.shown).items()}
            anywhere = self._aligner.closing.partitions_of[source][0]
            state.keyed, state.time_ns, state.alone = was.keyed, was.time_ns, was.alone
            state.began, state.matched = _key(was.began), _key(was.matched)
            _restore_rhythm(stream, source, was.rhythm)
            if was.silent:
                state.silenced = nextafter(state.heard, inf)
            state.shift, state.early, loose = was.shift, was.early, []
            for r in was.records:
                report = r.boxes, r.scores, r.labels, intern(*names[r.names]), r.time_ns
                size = r.width, r.height
                where = self._places.get((source, r.partition), anywhere), r.offset, r.timestamp
                record = Record(*report, *size, None, None, name, r.frame, shard, *where)
                record.keyed, record.source, record.tick = r.keyed, source, r.tick
                record.indices, record.details, record.bulk = r.indices, r.details, r.bulk
                record.fields, record.headers = r.fields, r.headers
                if r.epoch is None:
                    loose.append(record)
                else:
                    key = _key((r.epoch, r.frame + r.shift))
                    frames.admit(stream, source, record, key, self._now)
            held = was.jump.held if was.jump else 0
            if was.jump:
                state.jump = self._restore_jump(source, was.jump, loose[:held])
                sequencer.jumping[stream] = None
            unplaced += loose[held:]
        if any(state.early for state in stream.states):
            edge = max((v.latest for v in stream.states if not v.early), default=stream.front)
            leaders.postpone(stream, edge, self._now)
        for record in unplaced:
            sequencer.take(stream, record, self._now)
        sequencer.settle(stream, self._now)

    def _restore_jump(self, source: int, saved: SavedJump, records: list[Record]) -> Jump:
        frames = self._aligner.frames
        start = _key(saved.origin), saved.epoch * SPAN, self._now, frames.turn
        jump = Jump(saved.kind, *start, *saved.ids, saved.first_timestamp)
        for record in records:
            jump.add(record)
            frames.hold(record)
        jump.count, jump.alone, jump.solo = saved.count, saved.alone, None
        jump.lasts |= self._by_place(source, saved.lasts)
        return jump

    def _by_place(self, source: int, by_number: dict[int, Value]) -> dict[int, Value]:
        """The source may have moved to a topic with fewer partitions."""
        places = ((self._places.get((source, n)), value) for n, value in by_number.items())
        return {at: value for at, value in places if at is not None}
