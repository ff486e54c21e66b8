"""What was read from Kafka, for the checks to look at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streamfuse.wire.naming import Entry

# A topic whose newest record is older than this, in milliseconds, has stopped.
STALE = 60_000


@dataclass(frozen=True)
class TopicSample:
    """The newest records of one topic.

    Attributes:
        entries: by partition, in order.
        since: from this Kafka timestamp on, no partition has a record that was left out.
        growing: records are arriving, whatever their timestamps say.
        cut_short: the time or the memory ran out before the newest records were read.
    """

    entries: Mapping[int, Sequence[Entry]]
    since: int = -1
    growing: bool = False
    cut_short: bool = False

    @property
    def all(self) -> list[Entry]:
        return [entry for entries in self.entries.values() for entry in entries]

    @property
    def newest(self) -> int | None:
        return max((entry.timestamp for entry in self.all), default=None)

    def is_stale(self, now_ms: int) -> bool:
        newest = self.newest
        known = newest is not None and newest >= 0 and not (self.growing or self.cut_short)
        return known and now_ms - (newest or 0) > STALE


@dataclass(frozen=True)
class Sample:
    """`counts` has the partitions of every topic in sight; `denied` what this user may not read."""

    now_ms: int
    counts: Mapping[str, int]
    topics: Mapping[str, TopicSample]
    denied: Sequence[str] = field(default_factory=list)
