"""Refuses a replica whose topics are misspelt, or whose group is another deployment's."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

from aiokafka import errors

from streamfuse.bus.kafka import clients, topics
from streamfuse.bus.kafka.topics import Topic
from streamfuse.bus.protocol import Bus
from streamfuse.core.errors import BusError, RefusedError
from streamfuse.service import layout
from streamfuse.service.checkpoints import Checkpoint, any_checkpoint
from streamfuse.service.layout import Layout
from streamfuse.service.settings.schema import Settings

# For this long after its last checkpoint, a deployment may only be restarting.
RESTARTING_MS = 30_000


class Wiring(NamedTuple):
    """A replica's topics. It shows them to the group as its client id, `GROUP/OUTPUT/IN,IN`."""

    output: str
    inputs: tuple[str, ...]

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.output.topic, tuple(sorted(settings.topics)))

    def __str__(self) -> str:
        return f"{', '.join(self.inputs)} into {self.output}"

    def client_id(self, group: str) -> str:
        return f"{group}/{self.output}/{','.join(self.inputs)}"

    def is_kin(self, other: Self) -> bool:
        """A rolling change keeps the output or some input. Another deployment keeps neither."""
        return self.output == other.output or not {*self.inputs}.isdisjoint(other.inputs)


async def check_inputs(
    settings: Settings, admin: Any, found: Mapping[str, Topic], bus: Bus | None
) -> None:
    """An input that cannot be read is refused, unless it is muted or has been read before."""
    unusable = layout.unusable(settings, found).keys()
    if not unusable - (spared := layout.muted_topics(settings)):
        return
    was = bus and await _checkpoint(settings, bus)
    if was and was.copartitioned == settings.kafka.copartitioned:
        spared |= {topic for topic, _ in was.inputs}
    # The whole list, to suggest what was meant.
    counts = await topics.partition_counts(admin)
    own = {topic: each.partitions for topic, each in layout.own_topics(settings, counts).items()}
    counts = own | counts
    Layout.of(settings, counts | dict.fromkeys(spared, counts[settings.kafka.state_topic]))


async def check_group(settings: Settings, admin: Any, bus: Bus, newcomer: bool = False) -> None:
    """Call before joining, and after it for the sake of two that start at the same time."""
    ours, group = Wiring.of(settings), settings.kafka.group
    names = [name.split("/") for name in await _client_ids(admin, group)]
    members = [Wiring(name[1], tuple(name[2].split(","))) for name in names if len(name) == 3]
    if not members and (names or newcomer) and (was := await _checkpoint(settings, bus)):
        last = Wiring(min(was.outputs)[0], tuple(sorted({topic for topic, _ in was.inputs})))
        if names:  # Replicas that do not show their topics are known by their checkpoints.
            members = [last]
        elif not ours.is_kin(last) and abs(bus.wall_ms() - was.time_ms) < RESTARTING_MS:
            raise BusError(
                f"kafka.group: {group!r} was in use a moment ago by another deployment, which "
                f"fuses {last}. This one takes the group over unless that returns"
            )
    # Where both have got in, all agree on which stays.
    first = min(members, default=ours)
    if members and not any(ours.is_kin(each) for each in members if each.is_kin(first)):
        raise RefusedError(
            f"kafka.group: {group!r} is in use by another deployment, which fuses {first}. Give "
            "this one a kafka.group of its own, or stop the other if this is to replace it"
        )


async def _checkpoint(settings: Settings, bus: Bus) -> Checkpoint | None:
    return await any_checkpoint(bus, settings.kafka.state_topic)


async def _client_ids(admin: Any, group: str) -> Collection[str]:
    async with clients.bounded("asking who is in the consumer group"):
        while True:
            try:
                [response] = await admin.describe_consumer_groups([group])
                code, *_, members = response.groups[0]
                if code:
                    raise errors.for_code(code)(group)
                return [client_id for _, client_id, *_ in members]
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(0.1)
