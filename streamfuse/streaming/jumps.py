"""The records of a source whose frame ids have jumped, held until it is clear where they belong."""

from dataclasses import dataclass, field
from math import inf
from typing import Literal

from streamfuse.core.records import Record

# This many different ids confirm a jump.
CONFIRMING = 3

# The source's ids fell back; rose far past the stream's; or the stream's left the source behind.
Kind = Literal["restart", "ahead", "behind"]


@dataclass(slots=True, eq=False)
class Jump:
    """Ids are as the source sent them. A *peer* is a source that has gone on without jumping.

    Attributes:
        origin: the key from which it jumped.
        base: the base of the epoch that it would be in.
        since, turn: when it began, as for an open frame.
        low, high, count: the range of its ids, and how many were seen.
        first_timestamp: another partition's record with an earlier timestamp is from before it.
        lasts: by partition, the last id; `time_ns` and `timestamp` are those of the last record.
        queued: what came after a further jump, to be placed once this one is settled.
        peers: by source, the timestamp of its first record past the origin.
        opposed_ms: for how long a peer has gone on.
        alone: that is too long for the peers to be merely slower to make the same jump.
        solo: the timestamp of its first record since a peer spoke, and how many have come since.
        deserted: when that solo had grown long.
        fitting: how many of its last records would fit the open frames.
    """

    kind: Kind
    origin: int
    base: int
    since: float
    turn: int
    low: int
    high: int
    first_timestamp: int
    count: int = 0
    lasts: dict[int, int] = field(default_factory=dict)
    time_ns: int | None = None
    timestamp: int = 0
    records: list[Record] = field(default_factory=list)
    queued: list[Record] = field(default_factory=list)
    queuing: set[int] = field(default_factory=set)
    peers: dict[int, int] = field(default_factory=dict)
    opposed_ms: int = 0
    alone: bool = False
    solo: tuple[int, int] | None = None
    deserted: float = inf
    fitting: int = 0

    @property
    def confirmed(self) -> bool:
        return self.count >= CONFIRMING

    @property
    def first(self) -> int:
        """The id of the first record that it still holds, or else its highest."""
        return self.records[0].frame if self.records else self.high

    def add(self, record: Record) -> None:
        self.count += self.confirmed or all(record.frame != held.frame for held in self.records)
        self.records.append(record)
        self.low, self.high = min(self.low, record.frame), max(self.high, record.frame)
        self.lasts[record.partition] = record.frame
        self.time_ns, self.timestamp = record.time_ns, record.timestamp
        first, count = self.solo or (record.timestamp, 0)
        self.solo = first, count + 1

    def has_left(self, partition: int) -> bool:
        """Whether that partition will bring nothing more for the frames that are open."""
        return self.confirmed and self.kind != "behind" and partition in self.lasts

    def agrees_with(self, other: "Jump", within: int) -> bool:
        if self.kind == "ahead" and not self.confirmed:
            return other.kind == "ahead" and any(
                r.frame in (self.first, self.high) for r in other.records
            )
        alike = (self.kind == "ahead") == (other.kind == "ahead")
        return alike and self.first - within <= other.high and other.first - within <= self.high
