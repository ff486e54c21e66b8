"""Settings, a model and a sample: all that a check is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from streamfuse.model.format import Model
from streamfuse.service.settings.schema import Settings
from streamfuse.service.setup import Setup
from streamfuse.shapes.planes import Size
from streamfuse.streaming.sizes import largest
from streamfuse.tools.doctor.changes import Changes, changed
from streamfuse.tools.doctor.samples import Sample
from streamfuse.tools.doctor.traces import SourceSample, Trace, ledgers_of, read_topic

# Fewer records than this show no pattern.
ENOUGH = 20


@dataclass(frozen=True)
class Case:
    settings: Settings
    sample: Sample
    model: Model | None = None
    models: Mapping[Path, Model] = field(default_factory=dict)
    # Shared with the cases made from this one, most of whose topics read the same.
    _read: dict[str, dict[str, SourceSample]] = field(default_factory=dict)
    _part: dict[str, SourceSample] | None = None

    def within(self, pattern: str | None) -> "Case":
        """The streams of one entry of `streams`, or of none, with their own settings and model."""
        setups = Setup(self.settings, self.model, self.models).by_stream
        its, chosen = setups.at(pattern), setups.pattern_of
        part = {
            name: reading.on(lambda stream: chosen(stream) == pattern)
            for name, reading in self.readings.items()
        }
        return replace(self, settings=its.settings, model=its.model, _part=part)

    def after(self, changes: Changes) -> "Case":
        return replace(self, settings=changed(self.settings, changes))

    @cached_property
    def shaped(self) -> Settings:
        return self.settings.with_shapes(Setup(self.settings, self.model, self.models).all_models)

    @cached_property
    def in_space(self) -> set[str]:
        """The streams whose boxes are 3D, and so in no image."""
        settings = self.shaped.by_stream()
        return {stream for stream in self.streams if settings.of(stream).shape == "box3d"}

    def read(self, topic: str) -> dict[str, SourceSample]:
        settings, timing = self.settings, self.settings.alignment
        sources = {name: settings.sources[name] for name in settings.topics[topic].values()}
        if (key := repr((sources, timing.match, timing.fps, settings.streams))) not in self._read:
            self._read[key] = read_topic(self.shaped, topic, self.sample.topics[topic])
        return self._read[key]

    @cached_property
    def readings(self) -> dict[str, SourceSample]:
        """Of the sources that are not muted, and whose topics could be read."""
        if self._part is not None:
            return self._part
        settings, samples = self.settings, self.sample.topics
        topics = {
            name: source.topic
            for name, source in sorted(settings.sources.items())
            if source.topic in samples and not source.muted
        }
        readings = {name: self.read(topic)[name] for name, topic in topics.items()}
        ledgers = ledgers_of(readings.values())
        named = {topics[name] for name, reading in readings.items() if reading.named}
        again = {topic: read_topic(self.shaped, topic, samples[topic], ledgers) for topic in named}
        return {n: again[t][n] if t in again else readings[n] for n, t in topics.items()}

    @cached_property
    def strangers(self) -> set[str]:
        """The sources whose frame ids are text that no other source of their streams sends."""
        ids = {
            name: {(record.stream, record.frame_id) for record in reading.records}
            for name, reading in self.readings.items()
            if name not in self.stale
        }
        found = set()
        for name, own in ids.items():
            named = self.readings[name].named
            others = [ids[n] for n in ids if n != name and named & self.readings[n].traces.keys()]
            if others and all(map(own.isdisjoint, others)):
                found.add(name)
        return found

    @cached_property
    def stale(self) -> set[str]:
        sample, sources = self.sample, self.settings.sources
        return {n for n in self.readings if sample.topics[sources[n].topic].is_stale(sample.now_ms)}

    @cached_property
    def traces(self) -> dict[str, dict[str, Trace]]:
        """By source and stream, for comparing: without strangers, or sources that alone stopped."""
        heard = {
            n: r.traces for n, r in self.readings.items() if r.traces and n not in self.strangers
        }
        return {name: each for name, each in heard.items() if name not in self.stale} or heard

    @cached_property
    def streams(self) -> list[str]:
        return sorted({stream for traces in self.traces.values() for stream in traces})

    def by_time(self, name: str) -> bool:
        return self.settings.sources[name].by_time(self.settings.alignment)

    def on(self, stream: str) -> dict[str, Trace]:
        return {name: each[stream] for name, each in self.traces.items() if stream in each}

    def shared(self, one: str, other: str, most: int = 8) -> list[str]:
        """The streams that two sources both send, the best sampled first."""
        ours, theirs = self.traces[one], self.traces[other]
        depth = {s: min(len(ours[s].records), len(theirs[s].records)) for s in ours if s in theirs}
        return sorted(depth, key=lambda stream: -depth[stream])[:most]

    def image(self, stream: str) -> Size | None:
        """The size that a stream's boxes are scaled to."""
        stated = {size for trace in self.on(stream).values() if (size := trace.size)}
        return largest(stated) if stated else None
