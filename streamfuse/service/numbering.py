"""Stands between the fetches and the aligner's queues, and numbers the frame ids that are text.

A backlog arrives a partition at a time, so such records wait until it is known in which order
their frames came. To the aligner, a partition has been fetched only up to the first that waits.

A stream has ids of one kind. One of the other kind is a dead letter, until the first kind has been
silent for `silent_after`. Text in digits is a number, unless the stream already has other text.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from math import inf

from streamfuse.bus.protocol import Fetched
from streamfuse.core.records import UNNUMBERED, Record
from streamfuse.service.ledger import MEMORY, Ledger, SavedLedger, in_order
from streamfuse.streaming.aligner import Aligner
from streamfuse.streaming.stream import SPAN

# More records of a stream than this in one partition's fetch are a backlog.
BURST = 8
# In seconds: so long do records wait for a partition that does not get on.
PATIENCE = 1.0
# A ledger with fewer ids gives way to numbers at once, since it may come from a stray record.
ESTABLISHED = 30
# In place of a frame's number, for a record that is not to be aligned.
DROPPED = -2


@dataclass(slots=True)
class _Gate:
    """One partition: its last `Fetched`, what waits, and the timestamp that it has reached."""

    position: int
    end: int = 1 << 63
    as_of: float = -inf
    held: deque[Record] = field(default_factory=deque)
    reached: float = -inf


@dataclass
class _Named:
    """One stream. Its `shard` is unknown while only the output has shown it."""

    ledger: Ledger
    shard: int | None
    heard: float
    lanes: dict[tuple[int, int], deque[Record]] = field(default_factory=lambda: defaultdict(deque))


class Numbering:
    """`refused` gets the records whose id is not of their stream's kind. The caller empties it."""

    def __init__(self, aligner: Aligner, sources: Sequence[str]) -> None:
        self._aligner, self._sources = aligner, sources
        self._gates = [_Gate(each.fetched) for each in aligner.partitions]
        self._streams: dict[str, _Named] = {}
        self._new: defaultdict[str, list[Record]] = defaultdict(list)
        # By stream, since when its records have waited with none of them being numbered.
        self._waiting: dict[str, float] = {}
        self._numbered: set[str] = set()
        self.refused: list[Record] = []

    def queued(self) -> list[tuple[int, list[Record]]]:
        """Each partition that has records waiting, here or for the aligner, with those."""
        pairs = enumerate(zip(self._gates, self._aligner.partitions, strict=True))
        return [(n, [*its.queue, *gate.held]) for n, (gate, its) in pairs if gate.held or its.queue]

    def fetched(self, partition: int) -> int:
        return self._gates[partition].position

    def take(self, partition: int, records: list[Record], fetched: Fetched, now: float) -> None:
        gate, streams = self._gates[partition], self._streams
        _, entries, gate.position, gate.end, gate.as_of = fetched
        if entries:
            gate.reached = entries[-1].timestamp
        special = [r for r in records if r.frame_id or (streams and r.stream in streams)]
        for record in special:
            self._new[record.stream].append(record)
        if special or gate.held:
            gate.held += records
        else:
            queue = self._aligner.partitions[partition]
            queue.extend(records, gate.position, gate.end, gate.as_of, now)

    def release(self, now: float) -> None:
        """After each round of fetches."""
        if not (self._new or self._waiting):
            return
        new, self._new = self._new, defaultdict(list)
        counted = self._counted() if any(self._may_begin(*each) for each in new.items()) else ()
        for name, records in new.items():
            self._sort(name, records, name in counted, now)
        behind = [gate.reached for gate in self._gates if gate.position < gate.end]
        fresh = min(gate.as_of for gate in self._gates)
        for name in [*self._waiting]:
            self._number(name, min(behind, default=inf), fresh, now)
        for gate, partition in zip(self._gates, self._aligner.partitions, strict=True):
            if held := gate.held:
                ready = []
                while held and held[0].frame != UNNUMBERED:
                    ready.append(held.popleft())
                position = held[0].offset if held else gate.position
                kept = [record for record in ready if record.frame != DROPPED]
                partition.extend(kept, position, gate.end, gate.as_of, now)

    def _may_begin(self, name: str, records: list[Record]) -> bool:
        return name not in self._streams and any(r.frame == UNNUMBERED for r in records)

    def _counted(self) -> set[str]:
        """The streams that have records with numbers of their own, which are not yet aligned."""
        queues = [*(g.held for g in self._gates), *(p.queue for p in self._aligner.partitions)]
        return {record.stream for queue in queues for record in queue if not record.frame_id}

    def _sort(self, name: str, records: list[Record], counted: bool, now: float) -> None:
        """A stream keeps to numbers or to text, until that kind has been silent for a while."""
        named, aligned = self._streams.get(name), self._aligner.streams.get(name)
        silence = self._aligner.timings.of(name).timing.silent_after
        if named and not all(record.frame_id for record in records):
            young = len(named.ledger.ids) < ESTABLISHED
            if young or now - named.heard > silence:
                records += [record for lane in named.lanes.values() for record in lane]
                self._waiting.pop(name, None)
                del self._streams[name]
                named, counted = None, True
        # Text in digits is a number, unless it is one of the stream's other texts.
        mostly_text = 2 * sum(record.frame == UNNUMBERED for record in records) > len(records)
        in_use = counted or (aligned is not None and now - aligned.heard <= silence)
        if named is None and mostly_text and not in_use:
            first = aligned.front % SPAN + 1 if aligned and aligned.front >= 0 else 0
            named = self._streams[name] = _Named(Ledger(first), None, now)
        for record in records:
            if named and record.frame_id:
                record.frame, named.shard, named.heard = UNNUMBERED, record.shard, now
                named.lanes[record.partition, record.source].append(record)
                self._waiting.setdefault(name, now)
            elif named or record.frame == UNNUMBERED:
                self.refused.append(copy(record))
                record.frame = DROPPED
            else:
                record.frame_id = None

    def _number(self, name: str, reached: float, fresh: float, now: float) -> None:
        """All partitions have been fetched up to the timestamp `reached`, as known at `fresh`."""
        named, since = self._streams[name], self._waiting[name]
        ledger, lanes = named.ledger, named.lanes.values()
        self._numbered.add(name)
        if now - since > PATIENCE:
            reached = inf
        elif fresh < since and any(len(lane) > BURST for lane in lanes):
            reached = -inf  # The other partitions may have a backlog too, which is yet to show.
        timing, closed = self._aligner.timings.of(name).timing, self._closed(name)
        for lane in in_order(ledger, lanes):
            if (record := lane[0]).frame_id not in ledger:
                if record.timestamp > reached:
                    return
                self._waiting[name] = now
            if ledger.spurns(lane.popleft(), closed, timing.timeout, timing.silent_after):
                self._aligner.outcomes[record.source, "late"] += 1
                record.frame = DROPPED
            else:
                ledger.number(record)
        del self._waiting[name]

    def _closed(self, name: str) -> int:
        aligned = self._aligner.streams.get(name)
        return aligned.closed % SPAN if aligned and aligned.closed >= aligned.base else -1

    def label(self) -> None:
        """Give the frames that have closed their ids as sent."""
        if not self._streams:
            return
        names, self._numbered = self._numbered & self._streams.keys(), set()
        for frame in self._aligner.frames.arrivals.closed:
            if named := self._streams.get(frame.stream):
                sent = next((r for r in frame.records if r and r.offset >= 0), None)
                frame.frame_id = named.ledger.id_of(sent.frame) if sent else None
                names.add(frame.stream)
        for name in names:
            self._streams[name].ledger.forget(self._closed(name) - MEMORY)
            self._allow_disorder(name)

    def _allow_disorder(self, name: str) -> None:
        """A frame that the quickest source skipped has a higher number than some that follow it."""
        aligned = self._aligner.streams.get(name)
        if aligned and any(each.reorder != MEMORY for each in aligned.source_timing):
            aligned.source_timing = [replace(s, reorder=MEMORY) for s in aligned.source_timing]

    def snapshot(self, shards: Collection[int], now: float) -> dict[int, dict[str, SavedLedger]]:
        """By shard and stream. It forgets those that the aligner has forgotten."""
        saved: dict[int, dict[str, SavedLedger]] = {shard: {} for shard in shards}
        for name, named in [*self._streams.items()]:
            quiet = now - named.heard > self._aligner.timings.of(name).timing.forget_after
            if quiet and name not in self._aligner.streams and name not in self._waiting:
                del self._streams[name]
                continue
            ledger = named.ledger
            lasts = {self._sources[source]: last for source, last in ledger.lasts.items()}
            for shard in shards if named.shard is None else [named.shard]:
                saved[shard][name] = SavedLedger(ledger.first, [*ledger.ids], lasts)
        return saved

    def restore(self, saved: Mapping[str, SavedLedger], now: float) -> None:
        """After the aligner's streams have been restored."""
        for name, was in saved.items():
            self.adopt(name, dict(enumerate(was.ids, was.first)), now)
            lasts = {at: was.lasts[s] for at, s in enumerate(self._sources) if s in was.lasts}
            self._streams[name].ledger.lasts |= lasts

    def adopt(self, name: str, ids: Mapping[int, str], now: float) -> None:
        """These numbers have been given out, so a frame that is read again gets the same."""
        aligned = self._aligner.streams.get(name)
        unknown = _Named(Ledger(min(ids, default=0)), aligned.shard if aligned else None, now)
        ledger = self._streams.setdefault(name, unknown).ledger
        for number in sorted(ids):
            ledger.adopt(number, ids[number])
        self._allow_disorder(name)
