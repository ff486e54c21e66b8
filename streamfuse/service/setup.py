"""The settings together with their model: all that a replica fuses by."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from streamfuse.core.detections import Detections
from streamfuse.core.inputs import SourceDetections
from streamfuse.core.records import AlignedFrame, Record
from streamfuse.fuser import Fuser
from streamfuse.fusion.plan import method_of
from streamfuse.model.format import Model
from streamfuse.service.settings.schema import Settings
from streamfuse.shapes.planes import affine
from streamfuse.shapes.transforms import warp
from streamfuse.streaming.engine import fuse_closed
from streamfuse.streaming.scenes import FLOOR_IOU, Scenes
from streamfuse.wire.encoding import Encoder


@dataclass(frozen=True)
class Setup:
    settings: Settings
    model: Model | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings, Model.load(settings.model) if settings.model else None)

    @cached_property
    def about(self) -> dict[str, str]:
        method = method_of(self.settings.fusion, self.model)
        return {
            "model": self.model.id if self.model else "",
            "method": "wbf" if self.settings.floor else method,
        }

    def new_fuser(self) -> Fuser:
        sources = {name: source.fused_as for name, source in self.settings.sources.items()}
        fusion: dict[str, Any] = vars(self.settings.fusion) | {"method": self.about["method"]}
        if self.settings.floor:
            fusion |= {"iou": FLOOR_IOU, "on_floor": True}
        return Fuser(self.model, sources=sources, only_these=True, **fusion)

    def new_scenes(self) -> Scenes | None:
        """None if every source sees everything."""
        sources = [source for _, source in sorted(self.settings.sources.items())]
        given = [geometry for source in sources for geometry in source.geometries]
        if not any(each.area or (each.matrix is not None and each.size) for each in given):
            return None
        corners, floor = max(len(each.area or ()) for each in given), self.settings.floor
        return Scenes(lambda stream: tuple(s.geometry_of(stream) for s in sources), corners, floor)

    def warm_up(self) -> None:
        """Use every kernel before joining the group: compiling would hold up heartbeats."""
        fuser, box = self.new_fuser(), SourceDetections.of(Detections([[0, 0, 1, 1]], [0.5]))
        record = Record(warp(box.boxes, affine(1, 1)), box.scores, box.labels, box.names)
        frames = [AlignedFrame("", 0, 0, [record] * len(fuser.sources), "complete")]
        fused = fuse_closed(frames, fuser, self.new_scenes()).fused
        Encoder(fuser.sources, None, self.settings.output.format).encode(frames, fused, 1 << 20)
