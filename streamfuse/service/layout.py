"""The topics that a deployment needs, and which shard a record belongs to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from streamfuse.errors import RefusedError
from streamfuse.kafka.reading import Place
from streamfuse.kafka.topics import Wanted
from streamfuse.service.settings import Settings

# Compaction removes old checkpoints once they are tombstoned, but only from closed segments.
STATE_CONFIGS = {
    "cleanup.policy": "compact",
    "segment.ms": "600000",
    "delete.retention.ms": "600000",
}


def input_counts(settings: Settings, counts: Mapping[str, int]) -> dict[str, int]:
    """The partitions of each input topic, in order of source."""
    for name, source in settings.sources.items():
        if source.topic not in counts:
            nearest = get_close_matches(source.topic, counts, n=1)
            raise RefusedError(
                f"sources.{name}.topic: {source.topic!r} does not exist, or this user may not "
                f"describe it" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
            )
    return {s.topic: counts[s.topic] for _, s in sorted(settings.sources.items())}


def own_topics(settings: Settings, counts: Mapping[str, int]) -> dict[str, Wanted]:
    """The topics that we write, as we would create them."""
    kafka, widest = settings.kafka, max(input_counts(settings, counts).values())
    return {
        settings.output.topic: Wanted(widest),
        kafka.state_topic: Wanted(widest if kafka.copartitioned else kafka.shards, STATE_CONFIGS),
        kafka.dead_letter_topic: Wanted(1),
    }


def describe(topics: Mapping[str, Wanted]) -> str:
    return "; ".join(
        f"{name} (partitions={each.partitions}"
        + "".join(f", {key}={value}" for key, value in each.configs.items())
        + ")"
        for name, each in topics.items()
    )


def rights(settings: Settings) -> str:
    kafka, inputs = settings.kafka, ", ".join(settings.topics)
    return (
        f"The ACLs needed are: Read on the topics {inputs}; Read and Write on the topics "
        f"{settings.output.topic}, {kafka.state_topic}; Write on the topic "
        f"{kafka.dead_letter_topic}; Read on the group {kafka.group}"
    )


@dataclass(frozen=True)
class Layout:
    """The partition counts at one time. A replica starts afresh when they change."""

    inputs: dict[str, int]
    shards: int
    outputs: tuple[Place, ...]
    copartitioned: bool

    @classmethod
    def of(cls, settings: Settings, counts: Mapping[str, int]) -> "Layout":
        kafka, output = settings.kafka, settings.output.topic
        if gone := {t: w for t, w in own_topics(settings, counts).items() if t not in counts}:
            raise RefusedError(f"these topics are gone: {describe(gone)}")
        inputs = input_counts(settings, counts)
        sizes = {**inputs, kafka.state_topic: counts[kafka.state_topic]}
        if kafka.copartitioned and len(set(sizes.values())) > 1:
            found = ", ".join(f"{topic} has {count}" for topic, count in sizes.items())
            raise RefusedError(f"kafka.copartitioned needs equal partition counts, but {found}")
        outputs = tuple((output, number) for number in range(counts[output]))
        return cls(inputs, counts[kafka.state_topic], outputs, kafka.copartitioned)

    def places(self, shards: Collection[int]) -> list[Place]:
        """The input partitions that can carry these shards' streams, in order of source."""
        return [
            (topic, number)
            for topic, count in self.inputs.items()
            for number in range(count)
            if (number in shards if self.copartitioned else shards)
        ]
