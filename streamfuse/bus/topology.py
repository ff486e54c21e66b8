"""The topics that a deployment reads and writes."""

from collections.abc import Mapping
from typing import NamedTuple

BROKER_DEFAULT = -1
# Compaction removes old checkpoints once they are tombstoned, but only from closed segments.
STATE_CONFIGS = {
    "cleanup.policy": "compact",
    "segment.ms": "600000",
    "delete.retention.ms": "600000",
}


class Wanted(NamedTuple):
    partitions: int = BROKER_DEFAULT
    configs: Mapping[str, str] = {}


class Topology(NamedTuple):
    """Without `shards`, there is one for each partition of the widest input."""

    group: str
    inputs: tuple[str, ...]
    output: str
    state: str
    dead_letters: str
    shards: int | None

    @property
    def vital(self) -> tuple[str, str]:
        """The two topics without which nothing can be fused."""
        return self.output, self.state

    @property
    def names(self) -> list[str]:
        return [*self.inputs, *self.vital, self.dead_letters]

    @property
    def rights(self) -> str:
        return (
            f"The ACLs needed are: Read on the topics {', '.join(self.inputs)}; Read and Write on "
            f"the topics {self.output}, {self.state}; Write on the topic {self.dead_letters}; "
            f"Read on the group {self.group}"
        )

    def to_create(self, counts: Mapping[str, int]) -> dict[str, Wanted]:
        """The topics that we write and that are not among these partition counts."""
        widest = max(counts.get(topic, 1) for topic in self.inputs)
        own = {
            self.output: Wanted(widest),
            self.state: Wanted(self.shards or widest, STATE_CONFIGS),
            self.dead_letters: Wanted(1),
        }
        return {topic: wanted for topic, wanted in own.items() if topic not in counts}

    def planned(self, counts: Mapping[str, int]) -> dict[str, int]:
        """The partition counts once those topics are created."""
        return {**counts, **{t: wanted.partitions for t, wanted in self.to_create(counts).items()}}


def describe(topics: Mapping[str, Wanted]) -> str:
    return "; ".join(
        f"{name} (partitions={each.partitions}"
        + "".join(f", {key}={value}" for key, value in each.configs.items())
        + ")"
        for name, each in topics.items()
    )
