"""What the service needs of a log. Kafka provides it, and so does the demo's in-memory log.

Any call may raise BusError, after which the bus is not used again.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from streamfuse.wire.naming import Entry

TopicPartition = tuple[str, int]
# An end of a partition, or the first record from a time in milliseconds.
StartOffset = Literal["earliest", "latest"] | int
Offsets = dict[TopicPartition, int]
# Key, value and headers.
Outgoing = tuple[bytes | None, bytes | None, Sequence[tuple[str, bytes]]]


class Topic(NamedTuple):
    """A topic that is made anew has another `id`. Before Kafka 2.8 the id is empty."""

    partitions: int
    id: str = ""
    leaderless: bool = False


def counts_of(topics: Mapping[str, Topic]) -> dict[str, int]:
    return {name: topic.partitions for name, topic in topics.items()}


class Fetched(NamedTuple):
    """News of one partition: at the time `as_of`, it held nothing beyond `end`."""

    tp: TopicPartition
    entries: Sequence[Entry]
    position: int
    end: int
    as_of: float


class Bus(Protocol):
    # Partitions that cannot be read past a corrupt batch.
    corrupt: set[TopicPartition]

    @property
    def revoked(self) -> bool:
        """The group wants the shards back, and waits until `release` is called."""

    def now(self) -> float:
        """Seconds on a clock that never jumps."""

    def wall_ms(self) -> int: ...

    def largest_record(self, topic: str) -> int: ...

    def topics(self) -> Mapping[str, Topic]:
        """Those of the deployment's topics that existed a moment ago."""

    def is_compacted(self, topic: str) -> bool | None:
        """None if we may not know."""

    async def join(self) -> list[int]:
        """Wait for the group to hand out shards; there may be none for us."""

    def release(self) -> None: ...

    async def offsets(self, tps: Collection[TopicPartition], moment: StartOffset) -> Offsets: ...

    def scan(self, ranges: Mapping[TopicPartition, range]) -> AsyncIterator[Sequence[Entry]]: ...

    def follow(self, positions: Mapping[TopicPartition, int]) -> None:
        """Set what `fetch` reads."""

    async def fetch(self, wait: float, full: Collection[TopicPartition]) -> list[Fetched]:
        """What has come from all but the `full` partitions, waiting that long for any record."""

    async def send(self, topic: str, records: list[Outgoing], partition: int | None = None) -> None:
        """Queue records, in order. Fails if the group has dropped us: another has the shards."""

    def offer(self, topic: str, letter: Outgoing) -> None:
        """Queue a dead letter. Nothing waits for it, and if it is lost that is counted."""

    async def flush(self) -> None:
        """Return once all that was sent is in the log."""

    async def committed(self, shards: Collection[int]) -> dict[int, tuple[int, str]]:
        """The offset and note last committed, for the shards that have them."""

    async def commit(self, commits: Mapping[int, tuple[int, str]]) -> None:
        """Fails unless the group still counts us the owner."""
