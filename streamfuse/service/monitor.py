"""Warns of what a session's input shows, and measures it, about once a second."""

import logging
from math import inf

from streamfuse.bus.protocol import Bus
from streamfuse.core.throttle import Throttle
from streamfuse.service.copartitioning import ADVICE
from streamfuse.service.gauges import measure, measure_streams
from streamfuse.service.session import UPKEEP, Session
from streamfuse.service.status import Status
from streamfuse.service.versions import Versions
from streamfuse.streaming.mismatch import describe, mismatches

log = logging.getLogger(__name__)

# So many changes of frame ids, and streams that stop, are logged a second; all are counted.
LOGGED_EVENTS = 10


class Monitor:
    def __init__(self, session: Session, bus: Bus, status: Status, versions: Versions) -> None:
        self._session, self._bus, self._status, self._versions = session, bus, status, versions
        self._engine, self._ingest = session.engine, session.ingest
        self._throttle, self._due = Throttle(bus.now), -inf

    def look(self) -> None:
        if (now := self._bus.now()) < self._due:
            return
        self._count_gaps()
        self._session.check_answers()
        found = mismatches(self._engine.aligner, now)
        for source, mismatch in found.items():
            name = self._engine.fuser.sources[source]
            if self._throttle.allows(name, "mismatch"):
                about = {"source": name, "streams": mismatch.streams}
                log.warning("source %r is out of step: %s", name, mismatch.cause, extra=about)
        self._report_events()
        doubts = self._ingest.copartitioning.doubts() if self._ingest.copartitioning else {}
        for name, doubt in doubts.items():
            if self._throttle.allows(name, "doubt"):
                log.error("source %r %s, %s", name, doubt, ADVICE, extra={"source": name})
        quiet = self._call_roll(now)
        self._status.gauges = {
            **measure(self._engine, now, found),
            **measure_streams(self._engine, now, self._session.settings.metrics),
            **self._versions.measure(self._ingest.versions, now),
            "quiet_streams": {(): quiet},
            "shards": {(): len(self._session.shards)},
            "corrupt_partitions": {(): len(self._bus.corrupt)},
            "absent_topics": {(): len(self._session.layout.absent)},
            "misplaced_sources": {(): len(doubts)},
        }
        if sampler := self._status.sampler:
            sampler.look_at(self._engine, now, self._bus.wall_ms())
        for heard in self._ingest.versions.values():
            heard.clear()
        self._due = now + max(1.0, (self._bus.now() - now) / UPKEEP)

    def _call_roll(self, now: float) -> int:
        """Returns how many streams have stopped."""
        status, roll = self._status, self._session.roll
        roll.dismiss(dismissed := status.dismissed.copy())
        silences = roll.call(now, self._bus.wall_ms())
        stopped = [name for name, silence in silences.items() if silence.fault]
        for name in [name for name in stopped if name not in status.silences][:LOGGED_EVENTS]:
            log.warning(
                "stream %r has stopped: no source sends on it", name, extra={"stream": name}
            )
        status.silences = silences
        status.dismissed -= dismissed
        return len(stopped)

    def _count_gaps(self) -> None:
        """Compaction leaves offsets without a record, but so do transactions."""
        counts = self._status.counts
        for topic, count in self._ingest.gaps.items():
            about = {"topic": topic, "offsets": count}
            if compacted := self._bus.is_compacted(topic):
                counts["expired_records", topic] += count
                if self._throttle.allows(topic, "compacted"):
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
        aligner, names = self._engine.aligner, self._engine.fuser.sources
        events, aligner.sequencer.events = aligner.sequencer.events, []
        for at, event in enumerate(events):
            self._status.counts["id_changes", event.cause] += 1
            if at < LOGGED_EVENTS:
                about = {"stream": event.stream, "cause": event.cause}
                log.warning("%s", describe(event, aligner, names), extra=about)
