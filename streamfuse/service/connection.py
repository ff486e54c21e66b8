"""Connects a replica to Kafka, unless its topics are misspelt or its group is another's."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from streamfuse.bus.kafka import clients, topics
from streamfuse.bus.kafka.admission import LastUse, Wiring
from streamfuse.bus.kafka.bus import KafkaBus
from streamfuse.bus.protocol import Bus, Fetched, Topic, counts_of
from streamfuse.service.access import access
from streamfuse.service.avro import load_schemas
from streamfuse.service.checkpoints import any_checkpoint
from streamfuse.service.layout import Layout, muted_topics, unusable
from streamfuse.service.settings.schema import Settings
from streamfuse.service.status import Status


@asynccontextmanager
async def connect(settings: Settings, status: Status | None = None) -> AsyncIterator[Bus]:
    kafka, topology, counts = settings.kafka, settings.topology, (status or Status()).counts

    async def last_use(bus: Bus) -> LastUse:
        if not (was := await any_checkpoint(bus, topology.state)):
            return None
        inputs = tuple(sorted({topic for topic, _ in was.inputs}))
        return Wiring(min(was.outputs)[0], inputs), bus.wall_ms() - was.time_ms

    def count_lost(letters: int) -> int:
        counts["lost_dead_letters",] += letters
        return counts["lost_dead_letters",]

    async def prepare(fetched: list[Fetched]) -> None:
        await load_schemas(settings, ((each.tp[0], each.entries) for each in fetched))

    async with KafkaBus(topology, last_use, prepare) as bus:
        await bus.connect(access(kafka), kafka.session_timeout)
        # Settings that have worked are not misspelt.
        proven = bool(counts["rebalances",])
        if proven or topology.state in bus.topics():
            await bus.check_group(newcomer=not proven)
        if not proven:
            await _check_inputs(settings, bus)
        await bus.start(count_lost)
        yield bus


async def _check_inputs(settings: Settings, bus: Bus) -> None:
    """An input that cannot be read is refused, unless it is muted or has been read before."""
    topology, spared = settings.topology, muted_topics(settings)
    planned = {name: Topic(n) for name, n in topology.planned(counts_of(bus.topics())).items()}
    if not unusable(settings, {**planned, **bus.topics()}).keys() - spared:
        return
    was = await any_checkpoint(bus, topology.state)
    if was and was.copartitioned == settings.kafka.copartitioned:
        spared |= {topic for topic, _ in was.inputs}
    # The whole list, to suggest what was meant.
    async with clients.admin(access(settings.kafka)) as admin:
        counts = topology.planned(await topics.partition_counts(admin))
    Layout.of(settings, counts | dict.fromkeys(spared, counts[topology.state]))
