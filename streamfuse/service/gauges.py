"""Measures an engine for the metrics."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from itertools import islice

import numpy as np

from streamfuse.consensus.alarms import Alarm
from streamfuse.consensus.health import Health
from streamfuse.core.arrays import F64
from streamfuse.service.settings.schema import Metrics
from streamfuse.service.status import Gauges
from streamfuse.streaming.engine import Engine
from streamfuse.streaming.mismatch import Mismatch
from streamfuse.streaming.rhythm import Rhythm


def measure(engine: Engine, now: float, mismatches: Mapping[int, Mismatch]) -> Gauges:
    aligner, names = engine.aligner, engine.fuser.sources
    live = [s for s in aligner.streams.values() if now - s.heard <= s.timing.silent_after]
    health = engine.health(stream.name for stream in live)
    learned = health.learned
    suspects = [{synonym.source for synonym in stream} for stream in learned.synonyms if stream]

    def over_streams(
        values: F64, summary: Callable[[F64], np.floating]
    ) -> dict[tuple[str, ...], float]:
        known = (column[~np.isnan(column)] for column in values.T)
        return {(name,): float(summary(c)) for name, c in zip(names, known, strict=True) if len(c)}

    def by_source(count: Callable[[int], float]) -> dict[tuple[str, ...], float]:
        return {(name,): count(source) for source, name in enumerate(names)}

    def of_rhythms(read: Callable[[Rhythm, int], float | None]) -> dict[tuple[str, ...], float]:
        values = np.array([[read(state.rhythm, s.step) for state in s.states] for s in live], float)
        return over_streams(values.reshape(-1, len(names)), np.mean)

    # Whose an unread record is cannot be known, so the sources of one topic share its lag.
    behind = [(p.sources, max(p.end - p.position, 0) / len(p.sources)) for p in aligner.partitions]
    timings, plans = aligner.timings.values(), [lane.fuser.plan for lane in engine.lanes.values()]
    return {
        "streams": {(): len(aligner.streams)},
        "live_streams": {(): len(live)},
        "open_frames": {(): aligner.open_frames},
        "source_muted": by_source(lambda source: timings[0].sources[source].muted),
        "source_shadow": by_source(lambda s: all(p.sources[names[s]].shadow for p in plans)),
        "source_quiet_seconds": by_source(lambda source: now - aligner.closing.spoke[source]),
        "timeout_seconds": {(): max(each.timing.timeout for each in timings)},
        "lag_records": by_source(lambda source: sum(lag for its, lag in behind if source in its)),
        "silent_streams": by_source(lambda source: sum(s.states[source].silent for s in live)),
        "slow_streams": by_source(lambda source: sum(s.states[source].rhythm.slow for s in live)),
        "learned_rate": of_rhythms(Rhythm.rate),
        "learned_delay_seconds": of_rhythms(lambda rhythm, _: rhythm.delay),
        "unmatched_streams": by_source(lambda s: mismatches[s].streams if s in mismatches else 0),
        "least_weight": over_streams(_where_fused(engine, health), np.min),
        "mean_weight": over_streams(health.weights, np.mean),
        "mean_trust": over_streams(health.trust, np.mean),
        "least_agreement": over_streams(health.agreement, np.min),
        "mean_agreement": over_streams(health.agreement, np.mean),
        "agreement_drift": over_streams(health.agreement_drift, np.mean),
        "confidence_drift": over_streams(health.confidence_drift, np.mean),
        "learned_labels": over_streams(learned.label_count, np.mean),
        "own_labels": over_streams(learned.own_label_count, np.mean),
        "box_width_ratio": over_streams(learned.box_scale[..., 0], np.mean),
        "box_height_ratio": over_streams(learned.box_scale[..., 1], np.mean),
        "edge_error": over_streams(learned.edge_error, np.mean),
        "rescaled_score_streams": by_source(lambda s: np.sum(learned.scores[:, s] != "unit")),
        "synonym_streams": by_source(
            lambda source: sum(names[source] in each for each in suspects)
        ),
        "alarmed_streams": {
            (name, alarm.name.lower()): int(np.sum(health.alarms[:, source] == alarm))
            for source, name in enumerate(names)
            for alarm in Alarm
            if alarm != Alarm.NONE
        },
    }


def _where_fused(engine: Engine, health: Health) -> F64:
    """The weights, less those that a pattern takes away: no alert is for what was asked for."""
    if not engine.lanes.by_pattern or not health.streams:
        return health.weights
    sources = engine.lanes.map(lambda lane: lane.fuser.plan.sources.values())
    unused = sources.map(lambda each: [source.shadow or not source.weight for source in each])
    left_out = np.array([unused.of(stream) for stream in health.streams])
    return np.where(left_out & ~left_out.all(axis=0), np.nan, health.weights)


def measure_streams(engine: Engine, now: float, wanted: Metrics) -> Gauges:
    """For the streams that have series of their own: the first to come, so that none churns."""
    streams = engine.aligner.streams if wanted.streams else {}
    listed = (name for name in streams if any(fnmatchcase(name, each) for each in wanted.streams))
    chosen = list(islice(listed, wanted.max_streams))
    return {
        "stream_quiet_seconds": {(name,): now - streams[name].heard for name in chosen},
        "stream_weight": {
            (name, source): weight
            for name in chosen
            for source, weight in engine.fuser_of(name).weights(name).items()
        },
    }
