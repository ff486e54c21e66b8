"""One spell of owning some shards: from restoring them to their last checkpoint."""

import logging
from collections.abc import Mapping
from math import inf
from typing import Self

from streamfuse.bus.kafka.consumer import TopicPartition
from streamfuse.bus.kafka.topics import Topic
from streamfuse.bus.protocol import Bus
from streamfuse.core.errors import BusError
from streamfuse.service import recovery
from streamfuse.service.checkpoints import Checkpoint, Store
from streamfuse.service.copartitioning import ADVICE
from streamfuse.service.deserializer import shard_of
from streamfuse.service.gauges import measure, measure_streams
from streamfuse.service.ingest import Ingest
from streamfuse.service.layout import Layout, vital_topics
from streamfuse.service.output import Output
from streamfuse.service.rejects import Rejects
from streamfuse.service.setup import Setup
from streamfuse.service.status import Status
from streamfuse.service.versions import Versions
from streamfuse.streaming.engine import Engine
from streamfuse.streaming.mismatch import describe, mismatches

log = logging.getLogger(__name__)

# How long to wait for records, with frames open and with none.
BUSY_WAIT, IDLE_WAIT = 0.01, 0.1
# A partition that answers no fetch for this long has a stuck client or broker behind it.
WATCHDOG = 20.0
# Checkpoints and gauges are spaced out so that each takes at most this share of the time.
UPKEEP = 0.05
# Of the changes of frame ids, so many a second are logged; all are counted.
LOGGED_EVENTS = 10


class Session:
    """Once it is `outdated`, an input topic has changed, and the next session must take over."""

    def __init__(
        self,
        setup: Setup,
        bus: Bus,
        status: Status,
        layout: Layout,
        store: Store,
        checkpoints: Mapping[int, Checkpoint],
        starts: Mapping[int, Mapping[TopicPartition, int]],
    ) -> None:
        self._settings = settings = setup.settings
        self._bus, self._status = bus, status
        self._layout, self._store, self._shards = layout, store, list(starts)
        now = bus.now()
        self._rejects = Rejects(bus.now, status, settings.kafka.dead_letter_topic)
        self._ingest = ingest = Ingest(settings, layout, starts, self._rejects, now)
        self.engine = Engine(ingest.aligner, setup.new_fuser(), setup.new_scenes())
        delays = [status.histograms["source_delay", name] for name in self.engine.fuser.sources]
        ingest.aligner.frames.delays = delays
        ingest.aligner.waits = status.histograms["alignment_wait",]
        self._output = Output(settings, bus, self.engine, ingest.tps, self._rejects, status)
        followed = {tp: ingest.beginning[tp] for tp in layout.readable(starts)}
        self._absent = [tp for tp in ingest.tps if tp not in followed]
        # How far an absent topic was read is kept, in case the same one comes back.
        self._kept = {
            shard: (
                {tp: at for tp, at in was.inputs.items() if tp[0] in layout.absent},
                {topic: its for topic, its in was.topic_ids.items() if topic in layout.absent},
            )
            for shard, was in checkpoints.items()
        }
        self._answered = dict.fromkeys(followed, now)
        self._topics: Mapping[str, Topic] = {}
        self.outdated = False
        self._more, self._fetched_at = False, now
        self._checkpoint_due, self._gauges_due = inf, -inf
        bus.follow(followed)

    @classmethod
    async def restore(cls, setup: Setup, bus: Bus, status: Status, shards: list[int]) -> Self:
        settings = setup.settings
        layout = Layout.found(settings, bus.topics())
        for topic, reason in layout.absent.items():
            log.warning("going on without the input topic %s until it is back: %s", topic, reason)
        store = Store(bus, settings.kafka.state_topic)
        checkpoints = await store.load(shards)
        recovery.check_sharding(layout, checkpoints)
        published = await recovery.published_since(bus, layout, checkpoints)
        checkpoints = await recovery.completed(
            bus, layout, shards, checkpoints, settings.kafka, status
        )
        starts = await recovery.starting_points(bus, layout, checkpoints, status)
        session = cls(setup, bus, status, layout, store, checkpoints, starts)
        for shard, checkpoint in checkpoints.items():
            session.engine.restore(shard, checkpoint.state, bus.now())
        for stream, key in published.items():
            # A copartitioned stream's shard shows only with its records, so all are kept.
            if layout.copartitioned or shard_of(stream.encode(), layout.shards) in checkpoints:
                session.engine.note_published(stream, key)
        # Before anything is published, so that even a first run's crash loses nothing.
        await session.checkpoint()
        return session

    async def step(self) -> None:
        bus, engine, full = self._bus, self.engine, self._ingest.full()
        wait = 0 if self._more else BUSY_WAIT if engine.aligner.open_frames else IDLE_WAIT
        fetched = await bus.fetch(wait, full)
        now, wall_ms = bus.now(), bus.wall_ms()
        self._output.check_awake()
        self._check_topics()
        if self.outdated:
            return  # What was fetched may be of another topic, at the old one's offsets.
        self._ingest.take(fetched, [*bus.corrupt, *self._absent], now, wall_ms)
        answered = [*(each.tp for each in fetched), *full, *bus.corrupt]
        self._answered.update(dict.fromkeys(answered, now))
        self._more, self._fetched_at = engine.aligner.read(now), now
        await self._output.publish()
        if now >= self._checkpoint_due:
            await self.checkpoint()

    async def checkpoint(self) -> None:
        bus, layout = self._bus, self._layout
        await bus.flush()
        outputs, began = await bus.offsets(layout.outputs, "latest"), bus.now()
        self.engine.forget_quiet(began)
        sharding = bus.wall_ms(), layout.shards, layout.copartitioned
        checkpoints = {}
        for shard, state in self.engine.snapshot(self._shards, began).items():
            inputs, ids = self._kept[shard]
            inputs = inputs | self._ingest.positions(shard)
            checkpoints[shard] = Checkpoint(1, *sharding, inputs, outputs, state, ids | layout.ids)
        await self._store.save(checkpoints)
        self._status.checkpointed = sharding[0], layout.ids
        self._status.counts["checkpoints",] += 1
        every = self._settings.kafka.checkpoint_every
        self._checkpoint_due = bus.now() + min(max(every, (bus.now() - began) / UPKEEP), 4 * every)

    def watch(self, versions: Versions) -> None:
        """When it is due: check that every partition answers, warn, and measure."""
        if (now := self._bus.now()) < self._gauges_due:
            return
        self._count_gaps()
        for (topic, partition), answered in self._answered.items():
            if self._fetched_at - answered > WATCHDOG:
                raise BusError(
                    f"{topic}, partition {partition} has not answered for {WATCHDOG:g} s"
                )
        found = mismatches(self.engine.aligner, now)
        for source, mismatch in found.items():
            name = self.engine.fuser.sources[source]
            if self._rejects.is_time_to_log(name, "mismatch"):
                about = {"source": name, "streams": mismatch.streams}
                log.warning("source %r is out of step: %s", name, mismatch.cause, extra=about)
        self._report_events()
        doubts = self._ingest.copartitioning.doubts() if self._ingest.copartitioning else {}
        for name, doubt in doubts.items():
            if self._rejects.is_time_to_log(name, "doubt"):
                log.error("source %r %s, %s", name, doubt, ADVICE, extra={"source": name})
        self._status.gauges = {
            **measure(self.engine, now, found),
            **measure_streams(self.engine, now, self._settings.metrics),
            **versions.measure(self._ingest.versions, now),
            "shards": {(): len(self._shards)},
            "corrupt_partitions": {(): len(self._bus.corrupt)},
            "absent_topics": {(): len(self._layout.absent)},
            "misplaced_sources": {(): len(doubts)},
        }
        for heard in self._ingest.versions.values():
            heard.clear()
        self._gauges_due = now + max(1.0, (self._bus.now() - now) / UPKEEP)

    def _check_topics(self) -> None:
        if (topics := self._bus.topics()) == self._topics:
            return
        self._topics, was, now = topics, self._layout, Layout.found(self._settings, topics)
        remade = any(now.is_recreated(topic, was.ids) for topic in vital_topics(self._settings))
        if remade or (now.shards, now.outputs) != (was.shards, was.outputs):
            raise BusError("the output or state topic was made anew, or has more partitions")
        self.outdated = now != was

    def _count_gaps(self) -> None:
        """Compaction leaves offsets without a record, but so do transactions."""
        counts = self._status.counts
        for topic, count in self._ingest.gaps.items():
            about = {"topic": topic, "offsets": count}
            if compacted := self._bus.is_compacted(topic):
                counts["expired_records", topic] += count
                if self._rejects.is_time_to_log(topic, "compacted"):
                    log.warning("compaction deleted records before they were read", extra=about)
            elif compacted is None:
                if not counts["empty_offsets", topic]:
                    log.warning(
                        "some offsets hold no record. Unless the topic's producer uses "
                        "transactions, it is compacted, and frames are being lost",
                        extra=about,
                    )
                counts["empty_offsets", topic] += count
        self._ingest.gaps.clear()

    def _report_events(self) -> None:
        aligner, names = self.engine.aligner, self.engine.fuser.sources
        events, aligner.sequencer.events = aligner.sequencer.events, []
        for at, event in enumerate(events):
            self._status.counts["id_changes", event.cause] += 1
            if at < LOGGED_EVENTS:
                about = {"stream": event.stream, "cause": event.cause}
                log.warning("%s", describe(event, aligner, names), extra=about)
