"""What the service needs of a log. Kafka provides it, and so does the demo's in-memory log.

Any call may raise BusError, after which the bus is not used again.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from streamfuse.bus.kafka.consumer import StartOffset, TopicPartition
from streamfuse.bus.kafka.producer import Outgoing
from streamfuse.bus.kafka.topics import Topic
from streamfuse.wire.naming import Entry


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

    async def offsets(
        self, tps: Collection[TopicPartition], moment: StartOffset
    ) -> dict[TopicPartition, int]: ...

    def scan(self, ranges: Mapping[TopicPartition, range]) -> AsyncIterator[Sequence[Entry]]: ...

    def follow(self, positions: Mapping[TopicPartition, int]) -> None:
        """Set what `fetch` reads."""

    async def fetch(self, wait: float, full: Collection[TopicPartition]) -> list[Fetched]:
        """What has come from all but the `full` partitions, waiting that long for any record."""

    async def send(self, topic: str, records: list[Outgoing], partition: int | None = None) -> None:
        """Queue records, in order."""

    def offer(self, topic: str, letters: list[Outgoing]) -> None:
        """Queue dead letters. Nothing waits for them, and those that are lost are counted."""

    async def flush(self) -> None:
        """Return once all that was sent is in the log."""

    async def committed(self, shards: Collection[int]) -> dict[int, tuple[int, str]]:
        """The offset and note last committed, for the shards that have them."""

    async def commit(self, commits: Mapping[int, tuple[int, str]]) -> None:
        """Fails unless the group still counts us the owner."""
