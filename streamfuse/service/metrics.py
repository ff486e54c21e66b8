"""Prometheus metrics, built from the status at each scrape so that counting stays cheap.

The settings bound the number of series: a label holds a stream only where they ask for it.
"""

from collections.abc import Iterator
from itertools import accumulate, product
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
)
from prometheus_client.registry import Collector

from streamfuse.consensus import changes
from streamfuse.core.histogram import BOUNDS
from streamfuse.core.records import Reason
from streamfuse.service.settings.schema import Settings
from streamfuse.service.status import Status
from streamfuse.streaming.sequencer import Cause

REJECTED = ("malformed", "invalid", "too_large", "too_many_streams", "misplaced")
IGNORED = ("late", "duplicate", "stray", "unmatched", "uncovered", "muted")
OUTCOMES = ("accepted", "realigned", "delayed", *IGNORED, *REJECTED)

COUNTERS = {
    "records": ("Input records, by what became of them.", "source", "outcome"),
    "frames": ("Frames published, by why they closed.", "closed"),
    "missing": ("Frames that closed without the source, though it was due.", "source"),
    "dropped_boxes": ("Invalid boxes left out of their frames.", "source"),
    "dead_letters": ("Records copied to the dead-letter topic.", "source", "reason"),
    "skipped_frames": ("Frames older than max_age.",),
    "truncated_frames": ("Frames that lost details or boxes to fit the output topic.",),
    "expired_records": ("Records that Kafka deleted before they were read.", "topic"),
    "unclaimed_records": ("Records whose `source_from` names no source.", "topic"),
    "empty_offsets": ("Offsets without a record, in a topic that may be compacted.", "topic"),
    "topic_resets": ("Times that an input topic was found made anew, and read again.", "topic"),
    "lost_checkpoints": ("Shards that began with no checkpoint on an output that had frames.",),
    "lost_dead_letters": ("Dead letters that Kafka did not take.",),
    "id_changes": ("Jumps of frame ids that were followed or corrected.", "cause"),
    "version_changes": ("Times that a new detector version was heard.", "source"),
    "weight_changes": ("Times that it lost or regained its weight.", "source", "change"),
    "checkpoints": ("Checkpoints committed.",),
    "rebalances": ("Times that the replica was handed shards.",),
    "reloads": ("Changes of the settings or the model while running.", "result"),
    "recoveries": ("Times that a Kafka failure made the replica restore.",),
}
GAUGES = {
    "shards": ("Shards that the replica owns.",),
    "streams": ("Streams that the replica remembers.",),
    "live_streams": ("Streams that a source has sent on within silent_after.",),
    "quiet_streams": ("Streams that have stopped, and have not returned or been dismissed.",),
    "open_frames": ("Frames waiting for a source.",),
    "corrupt_partitions": ("Input partitions paused at a corrupt batch.",),
    "absent_topics": ("Input topics that the replica is going on without.",),
    "misplaced_sources": ("Sources whose keys contradict `copartitioned: true`.",),
    "timeout_seconds": ("How long a frame waits for a source, at most.",),
    "source_muted": ("1 while the settings mute the source.", "source"),
    "source_shadow": ("1 while the source is judged but not fused.", "source"),
    "source_quiet_seconds": ("Time since its last readable record, on any stream.", "source"),
    "stream_quiet_seconds": ("Time since any source sent on the stream.", "stream"),
    "stream_weight": ("The source's weight on the stream.", "stream", "source"),
    "lag_records": ("Input records that are waiting to be read.", "source"),
    "silent_streams": ("Live streams on which the source has stopped sending.", "source"),
    "slow_streams": ("Live streams on which it usually misses the timeout.", "source"),
    "learned_rate": ("The share of a live stream's frames that it sends, as a mean.", "source"),
    "learned_delay_seconds": ("From a frame's first record to its own, as a mean.", "source"),
    "unmatched_streams": (
        "Live streams on which the source's frame ids are out of step with the others'.",
        "source",
    ),
    "alarmed_streams": ("Live streams on which the source has the alarm.", "source", "alarm"),
    "least_weight": ("The source's lowest weight on any live stream.", "source"),
    "mean_weight": ("The source's mean weight over live streams.", "source"),
    "mean_trust": ("The mean weight that agreement alone gives it, also as a shadow.", "source"),
    "least_agreement": ("Its lowest agreement on any live stream.", "source"),
    "mean_agreement": ("The mean share of its confidence that another source backs.", "source"),
    "agreement_drift": ("Its mean agreement, minus that in the model.", "source"),
    "confidence_drift": ("Its boxes' mean confidence, minus that in the model.", "source"),
    "learned_labels": ("How many labels it reports, as a mean over live streams.", "source"),
    "own_labels": ("How many of its labels no other source reports.", "source"),
    "box_width_ratio": ("The width of its boxes over the right one, as learned.", "source"),
    "box_height_ratio": ("The height of its boxes over the right one, as learned.", "source"),
    "edge_error": ("The usual error of its boxes' edges, as a share of a side.", "source"),
    "rescaled_score_streams": ("Live streams on which its scores are not in 0..1.", "source"),
    "synonym_streams": ("Live streams on which it seems to need an alias.", "source"),
    "source_version_info": (
        "1 for each version that it sent in the last minute.",
        "source",
        "version",
    ),
    "version_mismatch": ("1 while it runs a version other than the model's.", "source"),
}
HISTOGRAMS = {
    "source_delay": ("From a frame's first record to the source's, late ones too.", "source"),
    "alignment_wait": ("From a frame's first record to its closing.",),
    "latency": ("From the Kafka timestamp of a frame's first record to its publishing.",),
}


class _StatusCollector(Collector):
    def __init__(self, status: Status, settings: Settings) -> None:
        self._status = status
        self._values = {
            "source": tuple(settings.sources),
            "topic": tuple(settings.topics),
            "result": ("applied", "refused"),
            "outcome": OUTCOMES,
            "reason": (*REJECTED, "bad_boxes", "bad_details", "no_size"),
            "closed": get_args(Reason),
            "cause": get_args(Cause),
            "change": changes.KINDS,
        }

    def collect(self) -> Iterator[Metric]:
        info = InfoMetricFamily("streamfuse_model", "Each model and method in use.")
        for about in {each[:2]: each for each in self._status.about.values()}.values():
            info.add_metric([], about.labels)
        yield info
        refused = self._status.refused_change
        text = "1 while the settings or the model on disk have been refused."
        yield GaugeMetricFamily("streamfuse_change_refused", text, refused)
        yield GaugeMetricFamily(
            "streamfuse_ready", "1 while in the consumer group.", self._status.joined
        )
        yield from self._histograms()
        for name, (text, *labels) in COUNTERS.items():
            counter = CounterMetricFamily(f"streamfuse_{name}", text, labels=labels)
            # Every series starts at 0, so that `increase` sees its first event.
            for values in product(*(self._values[label] for label in labels)):
                counter.add_metric(values, self._status.counts[name, *values])
            yield counter
        gauges = self._status.gauges
        for name, (text, *labels) in GAUGES.items():
            gauge = GaugeMetricFamily(f"streamfuse_{name}", text, labels=labels)
            for values, value in gauges.get(name, {} if labels else {(): 0}).items():
                gauge.add_metric(values, value)
            yield gauge

    def _histograms(self) -> Iterator[Metric]:
        for name, (text, *labels) in HISTOGRAMS.items():
            sampled = f"{text} One frame in seven is timed."
            family = HistogramMetricFamily(f"streamfuse_{name}_seconds", sampled, labels=labels)
            for values in product(*(self._values[label] for label in labels)):
                found = self._status.histograms[name, *values]
                buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(found.counts), strict=True)
                family.add_metric(values, list(buckets), found.total)
            yield family


def registry(status: Status, settings: Settings) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_StatusCollector(status, settings))
    ProcessCollector(registry=collectors)
    return collectors
