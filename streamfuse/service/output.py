"""Publishes what the engine fused, and accounts for what it could not use."""

import logging
from collections.abc import Sequence

import numpy as np

from streamfuse.bus.protocol import Bus, TopicPartition
from streamfuse.core.histogram import SAMPLED
from streamfuse.core.records import AlignedFrame, Record
from streamfuse.core.throttle import Throttle
from streamfuse.service.dead_letters import DeadLetters
from streamfuse.service.settings.schema import Settings
from streamfuse.service.status import Status
from streamfuse.streaming.engine import Engine, Step
from streamfuse.streaming.relaying import add_fields
from streamfuse.wire.encoding import Encoder
from streamfuse.wire.messages import write_message

log = logging.getLogger(__name__)


class Output:
    def __init__(
        self,
        settings: Settings,
        bus: Bus,
        engine: Engine,
        tps: Sequence[TopicPartition],
        dead_letters: DeadLetters,
        status: Status,
    ) -> None:
        self._topic, self._bus, self._engine = settings.output.topic, bus, engine
        self._tps, self._dead_letters, self._counts = tps, dead_letters, status.counts
        self._sources, self._status = engine.fuser.sources, status
        self._said: set[int] = set()
        self._offsets, self._throttle = settings.output.offsets, Throttle(bus.now)
        self._changes = [lane.fuser.weigher.changes.counts for lane in engine.lanes.values()]
        models, form = {lane.model_id for lane in engine.lanes.values()}, settings.output.format
        self._encoders = {model: Encoder(self._sources, model, form) for model in models}

    async def publish(self) -> None:
        bus, engine = self._bus, self._engine
        for step in engine.fuse(bus.wall_ms()):
            encoder = self._encoders[step.model]
            if self._offsets:
                self._add_offsets(step.frames)
            values = encoder.encode(step.frames, step.fused, bus.largest_record(self._topic))
            if encoder.truncated:
                self._report_truncated(encoder)
            frames = [frame for frame in step.frames if not frame.late]
            pairs = zip(frames, values, strict=True)
            await bus.send(self._topic, [(f.stream.encode(), v, f.headers) for f, v in pairs])
            self._count(frames)
            self._report_dropped(step)
            if sampler := self._status.sampler:
                sampler(step)
        for record in engine.aligner.refused:
            source, limit = record.source, "limits.streams"
            engine.aligner.outcomes[source, "too_many_streams"] += 1
            detail = f"its stream is new, and {limit} is {engine.aligner.limits.streams}"
            self._reject(source, record, "too_many_streams", detail)
        engine.aligner.refused.clear()
        if engine.unsized or engine.units.scaled:
            self._report_units()
        for (source, outcome), count in engine.aligner.outcomes.items():
            self._counts["records", self._sources[source], outcome] += count
        engine.aligner.outcomes.clear()
        for changes in self._changes:
            while changes:
                (name, change), count = changes.popitem()
                self._counts["weight_changes", name, change] += count
        if engine.skipped:
            self._counts["skipped_frames",] += engine.skipped
            engine.skipped = 0

    def _add_offsets(self, frames: Sequence[AlignedFrame]) -> None:
        for frame in frames:
            for record in frame.records:
                if record and record.offset >= 0:
                    where = {"partition": self._tps[record.partition][1], "offset": record.offset}
                    add_fields(frame, record.source, {"kafka": where})

    def _report_truncated(self, encoder: Encoder) -> None:
        self._counts["truncated_frames",] += encoder.truncated
        encoder.truncated = 0
        if self._throttle.allows():
            log.warning(
                "a fused frame was too large for %s, so it lost details or boxes, as its `omitted` "
                "and `truncated` say. Raise the topic's max.message.bytes, or output.min_score",
                self._topic,
            )

    def _report_units(self) -> None:
        unsized, self._engine.unsized = self._engine.unsized, []
        for record in unsized:
            detail = (
                f"its boxes on {record.stream!r} are fractions of the image and another source's "
                "are pixels, but no source states the image's size. Send `width` and `height`, "
                "or set its `geometry.size`"
            )
            self._reject(record.source, record, "no_size", detail)
        for source in self._engine.units.scaled.keys() - self._said:
            self._said.add(source)
            log.info(
                "source %r sends fractions of the image beside pixels, so they are scaled",
                self._sources[source],
                extra={"stream": self._engine.units.scaled[source]},
            )

    def _count(self, frames: Sequence[AlignedFrame]) -> None:
        reasons = [frame.reason for frame in frames]
        for reason in set(reasons):
            self._counts["frames", reason] += reasons.count(reason)
        latency, wall_ms = self._status.histograms["latency",], self._bus.wall_ms()
        for frame in frames:
            if not frame.frame % SAMPLED:
                sent = [r.timestamp for r in frame.records if r and r.offset >= 0]
                latency.add(max(wall_ms - min(sent, default=wall_ms), 0) / 1000)
            if frame.reason != "complete":
                for source in frame.overdue or range(len(frame.records)):
                    self._counts["missing", self._sources[source]] += frame.records[source] is None

    def _report_dropped(self, step: Step) -> None:
        dropped = step.fused.by_frame["dropped"]
        if np.count_nonzero(dropped):
            for at, source in np.argwhere(dropped).tolist():
                count, record = int(dropped[at, source]), step.frames[at].records[source]
                self._counts["dropped_boxes", self._sources[source]] += count
                detail = f"{count} of its boxes had no area, finite value or known label id"
                if record:
                    self._reject(source, record, "bad_boxes", f"{detail}; the rest were fused")

    def _reject(self, source: int, record: Record, reason: str, detail: str) -> None:
        # Keeping every record's bytes for this would double the memory, so it is written anew.
        origin = self._tps[record.partition], record.offset
        value = write_message(record.stream, record.frame_id or record.frame, record, record.fields)
        key = record.stream.encode()
        self._dead_letters.add(self._sources[source], reason, detail, origin, key, value)
