"""The topics as Kafka has them at one time, and the partitions that each shard reads.

A stream's shard is the CRC32 of its name, modulo the state topic's partitions. Replicas forward no
records to each other, because that would hide how far behind an input is.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from streamfuse.bus.protocol import Topic, TopicPartition, counts_of
from streamfuse.core.errors import BusError, RefusedError
from streamfuse.service.settings.schema import Settings


def muted_topics(settings: Settings) -> set[str]:
    return settings.topics.keys() - {s.topic for s in settings.sources.values() if not s.muted}


def unusable(settings: Settings, topics: Mapping[str, Topic]) -> dict[str, str]:
    """The input topics that the others must do without, and why."""
    state, muted, reasons = topics.get(settings.kafka.state_topic), muted_topics(settings), {}
    for name in settings.topics:
        if (topic := topics.get(name)) is None:
            reasons[name] = "it does not exist, or this user may not describe it"
        elif topic.leaderless and name in muted:
            reasons[name] = "it is muted, and has a partition without a leader"
        elif settings.kafka.copartitioned and state and topic.partitions != state.partitions:
            needs = f"kafka.copartitioned needs {state.partitions}"
            reasons[name] = f"it has {topic.partitions} partitions, and {needs}"
    return reasons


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


@dataclass(frozen=True)
class Layout:
    """The topics at one time. A replica restores when they change.

    Attributes:
        absent: the inputs that cannot be read, and why. They stand in `inputs` as if empty.
        ids: by topic, what tells it from an earlier one of its name.
    """

    inputs: dict[str, int]
    shards: int
    outputs: tuple[TopicPartition, ...]
    copartitioned: bool
    absent: dict[str, str] = field(default_factory=dict)
    ids: dict[str, str] = field(default_factory=dict)

    @classmethod
    def found(cls, settings: Settings, topics: Mapping[str, Topic]) -> "Layout":
        """For a running replica, which goes on without any input that it cannot read."""
        vital, counts = settings.topology.vital, counts_of(topics)
        absent = unusable(settings, topics)
        if gone := [topic for topic in vital if topic not in topics]:
            raise BusError(f"these topics are gone: {', '.join(gone)}")
        width = counts[settings.kafka.state_topic] if settings.kafka.copartitioned else 1
        ids = {name: topics[name].id for name in (*settings.topics, *vital) if name not in absent}
        return replace(
            cls.of(settings, counts | dict.fromkeys(absent, width)), absent=absent, ids=ids
        )

    @classmethod
    def of(cls, settings: Settings, counts: Mapping[str, int]) -> "Layout":
        kafka, output = settings.kafka, settings.output.topic
        inputs = input_counts(settings, counts)
        sizes = {**inputs, kafka.state_topic: counts[kafka.state_topic]}
        if kafka.copartitioned and len(set(sizes.values())) > 1:
            found = ", ".join(f"{topic} has {count}" for topic, count in sizes.items())
            raise RefusedError(f"kafka.copartitioned needs equal partition counts, but {found}")
        outputs = tuple((output, number) for number in range(counts[output]))
        return cls(inputs, counts[kafka.state_topic], outputs, kafka.copartitioned)

    def tps(self, shards: Collection[int]) -> list[TopicPartition]:
        """The input partitions that can carry these shards' streams, in order of source."""
        return [
            (topic, number)
            for topic, count in self.inputs.items()
            for number in range(count)
            if (number in shards if self.copartitioned else shards)
        ]

    def readable(self, shards: Collection[int]) -> list[TopicPartition]:
        return [tp for tp in self.tps(shards) if tp[0] not in self.absent]

    def is_recreated(self, topic: str, ids: Mapping[str, str]) -> bool:
        """Whether it is another topic than the one that had its name when `ids` were noted."""
        then, now = ids.get(topic), self.ids.get(topic)
        return bool(then and now and then != now)
