"""One spell of owning some shards: from restoring them to their last checkpoint."""

import time
from collections.abc import Mapping
from math import inf

from streamfuse.bus.protocol import Bus, Topic
from streamfuse.core.errors import BusError
from streamfuse.service.checkpoints import Checkpoint
from streamfuse.service.dead_letters import DeadLetters
from streamfuse.service.ingest import Ingest
from streamfuse.service.layout import Layout
from streamfuse.service.output import Output
from streamfuse.service.recovery import Restored
from streamfuse.service.roll import Roll
from streamfuse.service.setup import Setup
from streamfuse.service.status import Status
from streamfuse.streaming.engine import Engine

# How long to wait for records, with frames open and with none.
BUSY_WAIT, IDLE_WAIT = 0.01, 0.1
# A partition that answers no fetch for this long has a stuck client or broker behind it.
WATCHDOG = 20.0
# Checkpoints and gauges are spaced out so that each takes at most this share of the time.
UPKEEP = 0.05


class Session:
    """Once it is `outdated`, an input topic has changed, and the next session must take over."""

    def __init__(self, setup: Setup, bus: Bus, status: Status, restored: Restored) -> None:
        layout, self._store, checkpoints, starts, published, adoptions, frame_ids = restored
        self.settings = settings = setup.settings
        self._bus, self._status = bus, status
        self.layout, self.shards = layout, list(starts)
        now = bus.now()
        dead_letters = DeadLetters(status, bus, settings.kafka.dead_letter_topic)
        shaped = settings.with_shapes(setup.all_models)
        self.ingest = ingest = Ingest(shaped, layout, starts, dead_letters, now)
        self.engine = Engine(
            ingest.aligner, setup.new_lanes(), setup.new_units(), setup.new_scenes()
        )
        self.roll = Roll(ingest.aligner, settings.metrics.transient)
        for shard, checkpoint in checkpoints.items():
            self.engine.restore(shard, checkpoint.state, now)
            ingest.numbering.restore(checkpoint.ledgers, now)
            self.roll.restore(checkpoint.roll, now)
        for stream, ids in frame_ids.items():
            ingest.numbering.adopt(stream, ids, now)
        for stream, key in published.items():
            self.engine.note_published(stream, key)
        for stream, adoption in adoptions.items():
            self.engine.note_ids(stream, adoption)
        delays = [status.histograms["source_delay", name] for name in self.engine.fuser.sources]
        ingest.aligner.frames.delays = delays
        ingest.aligner.waits = status.histograms["alignment_wait",]
        self._output = Output(settings, bus, self.engine, ingest.tps, dead_letters, status)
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
        self._checkpoint_due = inf
        bus.follow(followed)

    async def step(self) -> None:
        bus, engine, full = self._bus, self.engine, self.ingest.full()
        wait = 0 if self._more else BUSY_WAIT if engine.aligner.open_frames else IDLE_WAIT
        fetched = await bus.fetch(wait, full)
        now, wall_ms = bus.now(), bus.wall_ms()
        self._check_topics()
        if self.outdated:
            return  # What was fetched may be of another topic, at the old one's offsets.
        self.ingest.take(fetched, [*bus.corrupt, *self._absent], now, wall_ms)
        answered = [*(each.tp for each in fetched), *full, *bus.corrupt]
        self._answered.update(dict.fromkeys(answered, now))
        if answered or not self._answered:
            self._status.answered = time.time()
        self._more, self._fetched_at = self.ingest.align(now), now
        await self._output.publish()
        if now >= self._checkpoint_due:
            await self.checkpoint()

    async def checkpoint(self) -> None:
        bus, layout = self._bus, self.layout
        await bus.flush()
        outputs, began = await bus.offsets(layout.outputs, "latest"), bus.now()
        self.engine.forget_quiet(began)
        sharding = bus.wall_ms(), layout.shards, layout.copartitioned
        checkpoints, ledgers = {}, self.ingest.numbering.snapshot(self.shards, began)
        rolls = self.roll.snapshot(self.shards, began, sharding[0])
        for shard, state in self.engine.snapshot(self.shards, began).items():
            inputs, ids = self._kept[shard]
            inputs = inputs | self.ingest.positions(shard)
            checkpoints[shard] = Checkpoint(1, *sharding, inputs, outputs, state, ids | layout.ids)
            checkpoints[shard].ledgers, checkpoints[shard].roll = ledgers[shard], rolls[shard]
        await self._store.save(checkpoints)
        self._status.checkpointed = sharding[0], layout.ids
        self._status.counts["checkpoints",] += 1
        every = self.settings.kafka.checkpoint_every
        self._checkpoint_due = bus.now() + min(max(every, (bus.now() - began) / UPKEEP), 4 * every)

    def check_answers(self) -> None:
        for (topic, partition), answered in self._answered.items():
            if self._fetched_at - answered > WATCHDOG:
                raise BusError(
                    f"{topic}, partition {partition} has not answered for {WATCHDOG:g} s"
                )

    def _check_topics(self) -> None:
        if (topics := self._bus.topics()) == self._topics:
            return
        self._topics, was, now = topics, self.layout, Layout.found(self.settings, topics)
        remade = any(now.is_recreated(topic, was.ids) for topic in self.settings.topology.vital)
        if remade or (now.shards, now.outputs) != (was.shards, was.outputs):
            raise BusError("the output or state topic was made anew, or has more partitions")
        self.outdated = now != was
