"""Settings, a model and a sample: all that a check is given."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from streamfuse.model.format import Model
from streamfuse.service.settings.schema import Settings
from streamfuse.shapes.planes import Size
from streamfuse.tools.doctor.findings import Changes, changed
from streamfuse.tools.doctor.samples import Sample
from streamfuse.tools.doctor.tracks import Reading, Track, read_topic

# Fewer records than this show no habit.
ENOUGH = 20


@dataclass(frozen=True)
class Case:
    settings: Settings
    sample: Sample
    model: Model | None = None
    # Shared with the cases made from this one, most of whose topics read the same.
    _read: dict[str, dict[str, Reading]] = field(default_factory=dict)

    def after(self, changes: Changes) -> "Case":
        return replace(self, settings=changed(self.settings, changes))

    def read(self, topic: str) -> dict[str, Reading]:
        settings, timing = self.settings, self.settings.alignment
        sources = [settings.sources[name] for name in settings.topics[topic].values()]
        if (key := repr((sources, timing.match, timing.fps))) not in self._read:
            self._read[key] = read_topic(settings, topic, self.sample.topics[topic])
        return self._read[key]

    @cached_property
    def readings(self) -> dict[str, Reading]:
        """Of the sources that are not muted, and whose topics could be read."""
        return {
            name: self.read(source.topic)[name]
            for name, source in sorted(self.settings.sources.items())
            if source.topic in self.sample.topics and not source.muted
        }

    @cached_property
    def stale(self) -> set[str]:
        sample, sources = self.sample, self.settings.sources
        return {n for n in self.readings if sample.topics[sources[n].topic].is_stale(sample.now_ms)}

    @cached_property
    def tracks(self) -> dict[str, dict[str, Track]]:
        """By source and stream, for comparing: without sources that stopped while others go on."""
        heard = {name: reading.tracks for name, reading in self.readings.items() if reading.tracks}
        return {name: each for name, each in heard.items() if name not in self.stale} or heard

    def by_time(self, name: str) -> bool:
        return self.settings.sources[name].by_time(self.settings.alignment)

    def on(self, stream: str) -> dict[str, Track]:
        return {name: each[stream] for name, each in self.tracks.items() if stream in each}

    def shared(self, one: str, other: str, most: int = 8) -> list[str]:
        """The streams that two sources both send, the best sampled first."""
        ours, theirs = self.tracks[one], self.tracks[other]
        depth = {s: min(len(ours[s].records), len(theirs[s].records)) for s in ours if s in theirs}
        return sorted(depth, key=lambda stream: -depth[stream])[:most]

    def image(self, stream: str) -> Size | None:
        """The size that a stream's boxes are scaled to."""
        stated = [size for track in self.on(stream).values() if (size := track.size)]
        return max(stated, key=lambda size: size[0] * size[1], default=None)
