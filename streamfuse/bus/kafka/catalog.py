"""What Kafka says of the deployment's topics, kept fresh beside the fusing."""

import asyncio
import logging
from collections.abc import Awaitable, Collection, Mapping
from typing import Any, TypeVar

from streamfuse.bus.kafka import topics
from streamfuse.bus.protocol import Topic, counts_of
from streamfuse.bus.topology import Topology, describe
from streamfuse.core.errors import BusError, RefusedError

log = logging.getLogger(__name__)

T = TypeVar("T")

EVERY, SOON, PATIENCE = 1.0, 0.1, 3.0
# One broker that is down fails many a look, so only a long run of failures is worth a warning.
FAILURES = 20
# Kafka's default limit on a batch, and what a batch adds to its one record's value.
LARGEST_BATCH, FRAMING = 1 << 20, 4096


class Catalog:
    """`topics` holds those that exist, and `compacted` those whose settings we may read."""

    def __init__(self, topology: Topology, admin: Any, largest_request: int | None) -> None:
        self._largest_request = largest_request
        self._topology, self._admin, self._names = topology, admin, topology.names
        self.topics: Mapping[str, Topic] = {}
        self.compacted: Mapping[str, bool] = {}
        self._largest: Mapping[str, str] = {}
        self._failures = 0

    def largest_record(self, topic: str) -> int:
        largest = int(self._largest.get(topic, LARGEST_BATCH))
        return min(largest, self._largest_request or largest) - FRAMING

    async def look(self) -> None:
        await self._adopt(await topics.describe(self._admin, self._names))

    async def _adopt(self, found: Mapping[str, Topic]) -> None:
        configs = await topics.configs(
            self._admin, self._names, "max.message.bytes", "cleanup.policy"
        )
        compacted = {topic: "compact" in each for topic, each in configs["cleanup.policy"].items()}
        for topic, _ in sorted(compacted.items() - self.compacted.items()):
            if compacted[topic] and topic in self._topology.inputs:
                log.warning(
                    "the input topic %s is compacted, so Kafka can delete frames before they are "
                    "read; set its cleanup.policy to delete",
                    topic,
                )
            elif not compacted[topic] and topic == self._topology.state:
                log.warning(
                    "checkpoints in %s can expire; set its cleanup.policy to compact", topic
                )
        self.topics, self.compacted, self._largest = found, compacted, configs["max.message.bytes"]

    async def create(self, *needed: str) -> None:
        """If any of these is absent, create all of our own that are."""
        if self.topics.keys() >= {*needed}:
            return
        absent = self._topology.to_create(counts_of(self.topics))
        refused = await topics.create(self._admin, absent)
        if refused.keys() & needed:
            raise RefusedError(
                f"Kafka refused to create topics ({'; '.join(sorted(set(refused.values())))}). "
                f"Create them: {describe({t: absent[t] for t in absent if t in refused})}. "
                f"{self._topology.rights}"
            )
        made = {topic: wanted for topic, wanted in absent.items() if topic not in refused}
        log.info("created topics", extra={"topics": describe(made)})
        await self.look()

    async def watch(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await asyncio.sleep(EVERY)
            await self.refresh()

    async def refresh(self) -> None:
        """While Kafka does not answer, the last answer stands."""
        last = self.topics
        try:
            while (found := await topics.describe(self._admin, self._names, PATIENCE)) != last:
                # It must be said twice, since one broker may be behind the others.
                last = found
                await asyncio.sleep(SOON)
            if found != self.topics:
                await self._adopt(found)
            self._failures = 0
        except BusError as error:
            self._failures += 1
            if not self._failures % FAILURES:
                log.warning("%s; changes of the topics go unnoticed meanwhile", error)

    async def while_present(self, names: Collection[str], call: Awaitable[T]) -> T:
        """A call on a deleted topic would otherwise wait out its deadline."""
        task = asyncio.ensure_future(call)
        try:
            while not (await asyncio.wait([task], timeout=SOON))[0]:
                if gone := sorted({*names} - self.topics.keys()):
                    raise BusError(f"these topics are gone: {', '.join(gone)}")
            return task.result()
        finally:
            task.cancel()
