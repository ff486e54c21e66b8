"""Finds where each shard stands: its checkpoint, and what was published after it.

Streams are forgotten only just before a checkpoint, so that a restore gives a returning stream the
same epoch. A shard without a checkpoint takes its first epoch and track id from another shard's, so
that replicas which start together agree. If there is none, they come from the output, or from the
Unix time if the output is too long to read or has lost frames.
"""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from streamfuse.bus.protocol import Bus, Offsets, StartOffset, TopicPartition
from streamfuse.core.errors import InputError
from streamfuse.service.checkpoints import Checkpoint, Store, any_checkpoint
from streamfuse.service.deserializer import shard_of
from streamfuse.service.layout import Layout
from streamfuse.service.published import Published, read_published
from streamfuse.service.settings.schema import Kafka, Settings
from streamfuse.service.status import Status
from streamfuse.streaming.adoption import Adoption
from streamfuse.streaming.engine import Snapshot
from streamfuse.streaming.snapshot import Key

log = logging.getLogger(__name__)

# The most records that are read back to learn the output's epochs and track ids.
TAIL = 2000


class Restored(NamedTuple):
    """By shard, its checkpoint and input positions; by stream, what was published since."""

    layout: Layout
    store: Store
    checkpoints: dict[int, Checkpoint]
    starts: dict[int, Offsets]
    published: dict[str, Key]
    adoptions: dict[str, Adoption]
    frame_ids: dict[str, dict[int, str]]


class Floors(NamedTuple):
    """The first epoch and track id of a new stream."""

    epoch: int = 0
    track_id: int = 1

    def above(self, checkpoints: Iterable[Checkpoint]) -> "Floors":
        used = [self, *(Floors(was.state.next_epoch(), was.state.next_id) for was in checkpoints)]
        return Floors(*map(max, zip(*used, strict=True)))


async def restore(settings: Settings, bus: Bus, status: Status, shards: list[int]) -> Restored:
    layout, store = Layout.found(settings, bus.topics()), Store(bus, settings.kafka.state_topic)
    for topic, reason in layout.absent.items():
        log.warning("going on without the input topic %s until it is back: %s", topic, reason)
    found = await store.load(shards)
    check_sharding(layout, found)
    since = _of_shards(await published_since(bus, layout, found), layout, shards)
    checkpoints, tail = await completed(bus, layout, shards, found, settings.kafka, status)
    starts = await starting_points(bus, layout, checkpoints, status)
    lasts = {stream: each.last for stream, each in since.items()}
    adoptions = {stream: each.adoption() for stream, each in (tail | since).items()}
    frame_ids = {stream: each.frame_ids for stream, each in since.items() if each.frame_ids}
    return Restored(layout, store, checkpoints, starts, lasts, adoptions, frame_ids)


def _of_shards(
    streams: Mapping[str, Published], layout: Layout, shards: Collection[int]
) -> dict[str, Published]:
    """A copartitioned stream's shard shows only with its records, so all of those are kept."""
    return {
        stream: each
        for stream, each in streams.items()
        if layout.copartitioned or shard_of(stream.encode(), layout.shards) in shards
    }


async def rewind(settings: Settings, bus: Bus, moment: StartOffset) -> int:
    """Set a stopped deployment to start from a moment, in the epoch that is returned.

    That is a new one, so consumers discard nothing.
    """
    shards = await bus.join()
    layout, store = Layout.found(settings, bus.topics()), Store(bus, settings.kafka.state_topic)
    if len(shards) < layout.shards:
        raise InputError(f"replicas of {settings.kafka.group!r} are running; stop them all first")
    found = await store.load(shards)
    floors, _ = await above_output(bus, await bus.offsets(layout.outputs, "latest"))
    floors = floors.above(found.values())
    await store.save(await fresh_checkpoints(bus, layout, shards, moment, floors))
    await bus.flush()
    return floors.epoch


async def fresh_checkpoints(
    bus: Bus, layout: Layout, shards: Collection[int], moment: StartOffset, floors: Floors
) -> dict[int, Checkpoint]:
    inputs = await bus.offsets(layout.readable(shards), moment)
    outputs = await bus.offsets(layout.outputs, "latest")
    return {
        shard: Checkpoint(
            1,
            bus.wall_ms(),
            layout.shards,
            layout.copartitioned,
            {tp: inputs[tp] for tp in layout.readable([shard])},
            outputs,
            Snapshot(epoch_floor=floors.epoch, id_floor=floors.track_id, next_id=floors.track_id),
            layout.ids,
        )
        for shard in shards
    }


async def completed(
    bus: Bus,
    layout: Layout,
    shards: Collection[int],
    found: Mapping[int, Checkpoint],
    kafka: Kafka,
    status: Status,
) -> tuple[dict[int, Checkpoint], dict[str, Published]]:
    """A checkpoint for every shard, and the output's tail for those that lost theirs.

    One that knows none of today's inputs only gives floors.
    """
    kept = {s: was for s, was in found.items() if any(t in layout.inputs for t, _ in was.inputs)}
    if not (new := [shard for shard in shards if shard not in kept]):
        return kept, {}
    lacking, (time_ms, ids) = [shard for shard in new if shard not in found], status.checkpointed
    start = time_ms if layout.is_recreated(kafka.state_topic, ids) else kafka.start
    least, tail = await _first_floors(bus, layout, kafka.state_topic, lacking)
    floors = least.above(found.values())
    if least.epoch:
        status.counts["lost_checkpoints",] += len(lacking)
        log.warning(
            "the output has frames that no checkpoint accounts for: %s was deleted or has expired, "
            "or kafka.group is new. Streams go on in epoch %d, with fresh weights",
            kafka.state_topic,
            floors.epoch,
            extra={"shards": lacking, "start": start},
        )
    fresh = await fresh_checkpoints(bus, layout, new, start, floors)
    return kept | fresh, _of_shards(tail, layout, lacking)


async def _first_floors(
    bus: Bus, layout: Layout, state_topic: str, shards: list[int]
) -> tuple[Floors, dict[str, Published]]:
    """For shards without a checkpoint."""
    # In this order: a replica that started with us has committed before it has published.
    ends = await bus.offsets(layout.outputs, "latest") if shards else {}
    if not any(ends.values()):
        return Floors(), {}
    expired = await bus.offsets([(state_topic, shard) for shard in shards], "earliest")
    sibling = None if any(expired.values()) else await any_checkpoint(bus, state_topic)
    # A replica that is slow to notice can write to the new topic what it knew of the old.
    if sibling and not layout.is_recreated(state_topic, sibling.topic_ids):
        # Ours have never run, and the other has seen what came before either.
        check_sharding(layout, {0: sibling})
        return Floors(sibling.state.epoch_floor, sibling.state.id_floor), {}
    return await above_output(bus, ends)


async def above_output(
    bus: Bus, ends: Mapping[TopicPartition, int]
) -> tuple[Floors, dict[str, Published]]:
    """An epoch and a track id above any that the output has had below `ends`, and its tail.

    Where its tail is not all that it ever held, they take the Unix time. A stream restarts less
    often than once a second, and begins less than a track a millisecond.
    """
    firsts = await bus.offsets(ends, "earliest")
    whole = not any(firsts.values()) and sum(ends.values()) <= TAIL
    share = TAIL if whole else max(TAIL // len(ends), 1)
    tails = {tp: range(max(firsts[tp], end - share), end) for tp, end in ends.items()}
    tail, now_ms = await read_published(bus, tails), 0 if whole else bus.wall_ms()
    epoch = max([now_ms // 1000, *(each.last[0] + 1 for each in tail.values())])
    return Floors(epoch, max([1, now_ms, *(each.next_id for each in tail.values())])), tail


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
) -> dict[int, Offsets]:
    """Each shard's input positions, for today's topics and as far as Kafka still has them."""
    tps = layout.readable(checkpoints)
    firsts, ends = await bus.offsets(tps, "earliest"), await bus.offsets(tps, "latest")
    starts: dict[int, Offsets] = {}
    expired: Offsets = {}
    recreated = set()
    for shard, checkpoint in checkpoints.items():
        saved, topics = checkpoint.inputs, {topic for topic, _ in checkpoint.inputs}
        own, starts[shard] = layout.readable([shard]), {}
        # A new source joins from the checkpoint's time; a new partition is read whole.
        if joining := [tp for tp in own if tp[0] not in topics]:
            saved = saved | await bus.offsets(joining, checkpoint.time_ms)
            ends |= await bus.offsets(joining, "latest")
        for tp in own:
            offset = saved.get(tp, firsts[tp])
            if layout.is_recreated(tp[0], checkpoint.topic_ids) or offset > ends[tp]:
                recreated.add(tp[0])
                offset = 0
            if offset < firsts[tp]:
                expired[tp] = max(expired.get(tp, 0), firsts[tp] - offset)
            starts[shard][tp] = max(offset, firsts[tp])
    for topic in sorted(recreated):
        status.counts["topic_resets", topic] += 1
        log.warning(
            "the input topic %s was made anew or cut back, so it is read from its start; "
            "whatever it held unread before that is lost",
            topic,
        )
    for (topic, partition), count in expired.items():
        status.counts["expired_records", topic] += count
        log.warning(
            "the checkpoint's position is no longer in the topic; going on from the earliest",
            extra={"topic": topic, "partition": partition, "records_lost": count},
        )
    return starts


async def published_since(
    bus: Bus, layout: Layout, checkpoints: Mapping[int, Checkpoint]
) -> dict[str, Published]:
    """What each stream, of any shard, has on the output after these checkpoints."""
    written = [
        {} if layout.is_recreated(layout.outputs[0][0], was.topic_ids) else was.outputs
        for was in checkpoints.values()
        # What another output topic already holds is no answer of ours.
        if layout.outputs[0] in was.outputs
    ]
    if not written:
        return {}
    firsts = await bus.offsets(layout.outputs, "earliest")
    ends = await bus.offsets(layout.outputs, "latest")
    ranges = {}
    for tp in layout.outputs:
        saved = min(outputs.get(tp, 0) for outputs in written)
        ranges[tp] = range(max(saved, firsts[tp]), ends[tp])
    return await read_published(bus, ranges)
