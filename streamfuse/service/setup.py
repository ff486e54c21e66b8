"""The settings together with their models: all that a replica fuses by."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from streamfuse.core.detections import Detections
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.options import Fusion, Source
from streamfuse.core.records import AlignedFrame, Record
from streamfuse.fuser import Fuser
from streamfuse.fusion.plan import method_of
from streamfuse.model.format import Model
from streamfuse.service.settings.schema import Settings
from streamfuse.service.settings.sources import SourceSettings
from streamfuse.service.status import About, Role
from streamfuse.shapes.box import BOX
from streamfuse.shapes.geometry import Geometry
from streamfuse.shapes.planes import affine
from streamfuse.shapes.transforms import warp
from streamfuse.streaming.engine import fuse_closed
from streamfuse.streaming.lanes import Lane
from streamfuse.streaming.patterns import ByStream
from streamfuse.streaming.scenes import Scenes
from streamfuse.streaming.units import Units
from streamfuse.wire.encoding import Encoder


@dataclass(frozen=True)
class Setup:
    """`model` is the usual one. `models` has, by path, the others that `streams` names."""

    settings: Settings
    model: Model | None
    models: Mapping[Path, Model] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        models = {path: Model.load(path) for path in settings.model_paths}
        return cls(settings, models.pop(settings.model) if settings.model else None, models)

    @property
    def all_models(self) -> dict[Path | None, Model]:
        pairs = (self.settings.model, self.model), *self.models.items()
        return {path: model for path, model in pairs if model}

    @cached_property
    def by_stream(self) -> ByStream["Setup"]:
        return self.settings.by_stream().map(lambda its: Setup(its, self.all_models.get(its.model)))

    @cached_property
    def _ids(self) -> dict[Path | None, str]:
        return {path: model.id for path, model in self.all_models.items()}

    @cached_property
    def about(self) -> ByStream[About]:
        def about(setup: Setup) -> About:
            roles = [_role(source) for _, source in sorted(setup.settings.sources.items())]
            return About(self._ids.get(setup.settings.model, ""), setup._method, tuple(roles))

        return self.by_stream.map(about)

    @property
    def _method(self) -> str:
        return method_of(self._fusion, self.model)

    @property
    def _fusion(self) -> Fusion:
        fusion = self.settings.fusion
        return replace(fusion, shape="floor", iou=None) if self.settings.floor else fusion

    @property
    def _sources(self) -> dict[str, Source]:
        return {name: source.fused_as for name, source in self.settings.sources.items()}

    def new_fuser(self) -> Fuser:
        return Fuser(self.model, sources=self._sources, only_these=True, **vars(self._fusion))

    def new_lanes(self) -> ByStream[Lane]:
        """Patterns that differ only in timing share a lane, so that their batches stay large."""
        lanes: dict[str, Lane] = {}

        def lane_of(setup: Setup) -> Lane:
            model, least = self._ids.get(setup.settings.model), setup.settings.output.min_score
            if (key := repr((model, least, setup.settings.fusion, setup._sources))) not in lanes:
                lanes[key] = Lane(setup.new_fuser(), model, least)
            return lanes[key]

        return self.by_stream.map(lane_of)

    def new_units(self) -> Units:
        names = sorted(self.settings.sources)
        return Units(len(names), lambda stream, at: self.settings.guesses_unit(stream, names[at]))

    def new_scenes(self) -> Scenes | None:
        return scenes_of(self.settings, sorted(self.settings.sources))

    def warm_up(self) -> None:
        """Use every kernel before joining the group: compiling would hold up heartbeats."""
        # Two labels may be disputed.
        box = SourceDetections.of(Detections([[0, 0, 1, 1]] * 2, [0.5] * 2, ["a", "b"]))
        names = [*self.settings.sources]
        upright = warp(box.boxes, affine(1, 1))
        for lane in dict.fromkeys(self.new_lanes().values()):
            shape = lane.fuser.plan.sent_shape
            boxes = upright if shape is BOX else np.ones((2, len(shape)), np.float32).tobytes()
            record = Record(
                warp(boxes, affine(1, 1), shape=shape), box.scores, box.labels, box.names
            )
            # The sources skip frames, as slow ones do.
            each = ([None if frame % 2 else record] * len(names) for frame in range(4))
            frames = [AlignedFrame("", 0, at, [*sent], "complete") for at, sent in enumerate(each)]
            fused = fuse_closed(frames, lane, self.new_scenes()).fused
            Encoder(names, None, self.settings.output.format).encode(frames, fused, 1 << 20)


def scenes_of(
    settings: Settings, names: Sequence[str], stream_of: Callable[[str], str] = str
) -> Scenes | None:
    """None if every source sees everything. So does one that the settings lack."""
    sources = [settings.sources.get(name) or SourceSettings(topic=name) for name in names]
    given = [geometry for source in sources for geometry in source.geometries]
    if not any(each.area or (each.matrix is not None and each.size) for each in given):
        return None

    def geometries(stream: str) -> tuple[Geometry, ...]:
        return tuple(source.geometry_of(stream_of(stream)) for source in sources)

    return Scenes(geometries, max(len(each.area or ()) for each in given), settings.floor)


def _role(source: SourceSettings) -> Role:
    if source.muted:
        return "muted"
    return "shadow" if source.shadow else "fused" if source.weight else "unused"
