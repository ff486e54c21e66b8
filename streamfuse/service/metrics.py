"""Prometheus metrics, built from the status at each scrape so that counting stays cheap.

No label holds a stream, so the number of series is fixed by the settings.
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector

from streamfuse.records import Reason
from streamfuse.service.settings import Settings
from streamfuse.service.status import Status

REJECTED = ("malformed", "invalid", "too_large", "too_many_streams", "misplaced")
OUTCOMES = ("accepted", "late", "duplicate", "stray", "unmatched", "uncovered", *REJECTED)

COUNTERS = {
    "records": ("Input records, by what became of them.", "source", "outcome"),
    "frames": ("Frames published, by why they closed.", "closed"),
    "missing": ("Frames published without the source.", "source"),
    "dropped_boxes": ("Invalid boxes left out of their frames.", "source"),
    "dead_letters": ("Records copied to the dead-letter topic.", "source", "reason"),
    "skipped_frames": ("Frames older than max_age.",),
    "truncated_frames": ("Frames that lost their worst boxes to fit the output topic.",),
    "expired_records": ("Records that Kafka deleted before they were read.", "topic"),
    "version_changes": ("Times that a new detector version was heard.", "source"),
    "checkpoints": ("Checkpoints committed.",),
    "assignments": ("Times that the replica was handed shards.",),
    "recoveries": ("Times that a Kafka failure made the replica restore.",),
}
GAUGES = {
    "shards": ("Shards that the replica owns.",),
    "streams": ("Streams that the replica remembers.",),
    "quiet_streams": ("Streams that no source has spoken on for silent_after.",),
    "open_frames": ("Frames waiting for a source.",),
    "corrupt_partitions": ("Input partitions paused at a corrupt batch.",),
    "misplaced_sources": ("Sources whose keys contradict `copartitioned: true`.",),
    "lag": ("Input records not yet aligned.", "source"),
    "silent_streams": ("Live streams on which the source is no longer waited for.", "source"),
    "unmatched_streams": ("Live streams on which it has never met another's frames.", "source"),
    "alarmed_streams": ("Live streams on which the source has the alarm.", "source", "alarm"),
    "least_weight": ("The source's lowest weight on any live stream.", "source"),
    "mean_weight": ("The source's mean weight over live streams.", "source"),
    "mean_trust": ("The mean weight that agreement alone gives it, also as a shadow.", "source"),
    "least_agreement": ("The lowest share of its confidence that another backs.", "source"),
    "mean_agreement": ("The mean share of its confidence that another backs.", "source"),
    "agreement_drift": ("Its mean agreement, less that in the model.", "source"),
    "confidence_drift": ("Its boxes' mean confidence, less that in the model.", "source"),
    "source_version_info": ("The detector versions heard of late.", "source", "version"),
    "version_mismatch": ("1 while it runs a version other than the model's.", "source"),
}


class _StatusCollector(Collector):
    def __init__(self, status: Status, settings: Settings, about: Mapping[str, str]) -> None:
        self._status, self._about = status, dict(about)
        self._values = {
            "source": tuple(settings.sources),
            "topic": tuple(source.topic for source in settings.sources.values()),
            "outcome": OUTCOMES,
            "reason": (*REJECTED, "bad_boxes"),
            "closed": get_args(Reason),
        }

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("streamfuse_model", "The model and method in use.", self._about)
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


def registry(status: Status, settings: Settings, about: Mapping[str, str]) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_StatusCollector(status, settings, about))
    ProcessCollector(registry=collectors)
    return collectors
