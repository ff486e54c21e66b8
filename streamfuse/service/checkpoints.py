"""Checkpoints on the state topic, a partition a shard.

A checkpoint is written in chunks under keys of its own, and counts once the group's offset names
it. The broker refuses that commit from a former owner, so one cannot overwrite its successor's.

It holds a shard's streams, its input positions, the output's end offsets and the topics' ids. It
holds the open frames themselves, so a restore needs nothing below its positions. It is written once
all output is acknowledged. aiokafka's transactions are not fenced by the group's generation, so
they are not used.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal

import msgspec

from streamfuse.bus.protocol import Bus, Offsets, TopicPartition
from streamfuse.core.errors import InputError
from streamfuse.service.ledger import SavedLedger
from streamfuse.service.roll import Entry
from streamfuse.streaming.engine import Snapshot

FORMAT = 1


class Checkpoint(msgspec.Struct):
    """One shard. The state covers all input below `inputs`; all it made is below `outputs`."""

    format: Literal[1]
    time_ms: int
    shards: int
    copartitioned: bool
    inputs: Offsets
    outputs: Offsets
    state: Snapshot
    topic_ids: dict[str, str] = {}
    ledgers: dict[str, SavedLedger] = {}
    roll: dict[str, Entry] = {}


class _Versioned(msgspec.Struct):
    format: int


def read_checkpoint(data: bytes, where: str) -> Checkpoint:
    try:
        if (version := msgspec.msgpack.decode(data, type=_Versioned).format) > FORMAT:
            raise InputError(f"{where}: checkpoint format {version} needs a newer streamfuse")
        return msgspec.msgpack.decode(data, type=Checkpoint)
    except msgspec.DecodeError as error:
        raise InputError(f"{where} holds no streamfuse checkpoint: {error}") from None


class Store:
    def __init__(self, bus: Bus, topic: str) -> None:
        self._bus, self._topic = bus, topic
        self._outdated: defaultdict[int, set[bytes]] = defaultdict(set)

    async def load(self, shards: Collection[int]) -> dict[int, Checkpoint]:
        """The latest checkpoint of each shard that has one."""
        bus, tps = self._bus, [(self._topic, shard) for shard in shards]
        commits = await bus.committed(shards) if shards else {}
        firsts, ends = await bus.offsets(tps, "earliest"), await bus.offsets(tps, "latest")
        found = {}
        for tp in tps:
            offset, name = commits.get(tp[1], (0, None))
            whole = await self._read(tp, range(max(offset, firsts[tp]), ends[tp]))
            if name not in whole:
                # Kafka forgets the offsets of a group that has been idle for some days.
                if offset > firsts[tp]:
                    whole = await self._read(tp, range(firsts[tp], ends[tp]))
                name = next(reversed(whole), None)
            if name is not None:
                found[tp[1]] = read_checkpoint(whole[name], f"{tp[0]}, partition {tp[1]}")
        return found

    async def _read(self, tp: TopicPartition, offsets: range) -> dict[str, bytes]:
        """The whole checkpoints in a range, by name, oldest first."""
        chunks: dict[bytes, bytes] = {}
        async for entries in self._bus.scan({tp: offsets}):
            for entry in entries:
                if entry.value is None:
                    chunks.pop(entry.key or b"", None)
                elif entry.key:
                    chunks[entry.key] = entry.value
        self._outdated[tp[1]].update(chunks)
        whole = {}
        for key in chunks:
            name, first, count = key.decode(errors="replace").partition("/0/")
            keys = _keys(name, int(count)) if first and count.isdecimal() else []
            if keys and all(each in chunks for each in keys):
                whole[name] = b"".join(chunks[each] for each in keys)
        return whole

    async def save(self, checkpoints: Mapping[int, Checkpoint]) -> None:
        bus, name, size = self._bus, secrets.token_hex(8), self._bus.largest_record(self._topic)
        ends = await bus.offsets([(self._topic, shard) for shard in checkpoints], "latest")
        written = {}
        for shard, checkpoint in checkpoints.items():
            data = msgspec.msgpack.encode(checkpoint)
            values = [data[start : start + size] for start in range(0, len(data), size)]
            written[shard] = _keys(name, len(values))
            chunks = zip(written[shard], values, strict=True)
            await bus.send(self._topic, [(key, value, ()) for key, value in chunks], shard)
        await bus.flush()
        await bus.commit({shard: (ends[self._topic, shard], name) for shard in checkpoints})
        for shard, keys in written.items():
            if outdated := sorted(self._outdated[shard]):
                await bus.send(self._topic, [(key, None, ()) for key in outdated], shard)
            self._outdated[shard] = set(keys)


async def any_checkpoint(bus: Bus, topic: str) -> Checkpoint | None:
    """The latest of some shard, whoever owns it: one that is committed, if any is."""
    shards = range(bus.topics()[topic].partitions if topic in bus.topics() else 0)
    chosen = sorted(await bus.committed(shards) or shards)[:1] if shards else []
    return next(iter((await Store(bus, topic).load(chosen)).values()), None)


def _keys(name: str, count: int) -> list[bytes]:
    return [f"{name}/{index}/{count}".encode() for index in range(count)]
