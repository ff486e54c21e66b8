"""Finds where each shard stands: its checkpoint, and what was published after it."""

import logging
from collections.abc import AsyncIterator, Collection, Mapping

from streamfuse.alignment.saving import Key
from streamfuse.engine import Snapshot
from streamfuse.errors import InputError
from streamfuse.kafka.reading import Moment, Place
from streamfuse.service.bus import Bus
from streamfuse.service.checkpoints import Checkpoint
from streamfuse.service.layout import Layout
from streamfuse.service.status import Status
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.fused import parse_name

log = logging.getLogger(__name__)


async def fresh_checkpoints(
    bus: Bus, layout: Layout, shards: Collection[int], moment: Moment, epoch: int = 0
) -> dict[int, Checkpoint]:
    inputs = await bus.offsets(layout.places(shards), moment)
    outputs = await bus.offsets(layout.outputs, "latest")
    return {
        shard: Checkpoint(
            1,
            bus.wall_ms(),
            layout.shards,
            layout.copartitioned,
            {place: inputs[place] for place in layout.places([shard])},
            outputs,
            Snapshot(epoch_floor=epoch),
        )
        for shard in shards
    }


async def completed(
    bus: Bus,
    layout: Layout,
    shards: Collection[int],
    found: Mapping[int, Checkpoint],
    start: Moment,
) -> dict[int, Checkpoint]:
    """A checkpoint for every shard. One that knows none of today's inputs only gives an epoch."""
    kept = {s: was for s, was in found.items() if any(t in layout.inputs for t, _ in was.inputs)}
    if new := [shard for shard in shards if shard not in kept]:
        epoch = max((was.state.next_epoch() for was in found.values()), default=0)
        kept |= await fresh_checkpoints(bus, layout, new, start, epoch)
    return kept


def check_sharding(layout: Layout, checkpoints: Mapping[int, Checkpoint]) -> None:
    for was in checkpoints.values():
        if (was.shards, was.copartitioned) != (layout.shards, layout.copartitioned):
            raise InputError(
                f"the checkpoints are for {was.shards} shards with copartitioned: "
                f"{was.copartitioned}, but now there are {layout.shards} with "
                f"{layout.copartitioned}, which moves streams between shards. "
                "Stop every replica and run `streamfuse rewind`"
            )


async def starting_points(
    bus: Bus, layout: Layout, checkpoints: Mapping[int, Checkpoint], status: Status
) -> dict[int, dict[Place, int]]:
    """Each shard's input positions, for today's topics and as far as Kafka still has them."""
    places = layout.places(checkpoints)
    firsts, ends = await bus.offsets(places, "earliest"), await bus.offsets(places, "latest")
    starts: dict[int, dict[Place, int]] = {}
    expired: dict[Place, int] = {}
    for shard, checkpoint in checkpoints.items():
        saved, topics = checkpoint.inputs, {topic for topic, _ in checkpoint.inputs}
        # A new source joins from the checkpoint's time; a new partition is read whole.
        if joining := [place for place in layout.places([shard]) if place[0] not in topics]:
            saved = saved | await bus.offsets(joining, checkpoint.time_ms)
            ends |= await bus.offsets(joining, "latest")
        starts[shard] = {place: saved.get(place, firsts[place]) for place in layout.places([shard])}
        for place, offset in starts[shard].items():
            if not firsts[place] <= offset <= ends[place]:
                starts[shard][place] = firsts[place]
                expired[place] = max(expired.get(place, 0), firsts[place] - offset)
    for (topic, partition), count in expired.items():
        status.counts["expired_records", topic] += count
        log.warning(
            "the checkpoint's position is no longer in the topic; going on from the earliest",
            extra={"topic": topic, "partition": partition, "records_lost": count},
        )
    return starts


async def published_since(
    bus: Bus, layout: Layout, checkpoints: Mapping[int, Checkpoint]
) -> dict[str, Key]:
    """The last frame of each stream, of any shard, on the output after these checkpoints."""
    last: dict[str, Key] = {}
    async for value in _output_since(bus, layout, checkpoints):
        try:
            name = parse_name(value)
        except BadRecord:
            continue  # Not ours.
        last[name.stream] = max((name.epoch, name.frame), last.get(name.stream, (0, 0)))
    return last


async def _output_since(
    bus: Bus, layout: Layout, checkpoints: Mapping[int, Checkpoint]
) -> AsyncIterator[bytes | None]:
    # What another output topic already holds is no answer of ours.
    written = [was.outputs for was in checkpoints.values() if layout.outputs[0] in was.outputs]
    if not written:
        return
    firsts = await bus.offsets(layout.outputs, "earliest")
    ends = await bus.offsets(layout.outputs, "latest")
    ranges = {}
    for place in layout.outputs:
        saved = min(outputs.get(place, 0) for outputs in written)
        ranges[place] = range(max(saved, firsts[place]), ends[place])
    async for entries in bus.scan(ranges):
        for entry in entries:
            yield entry.value
