"""A replica's fusers. The streams that are fused alike share one: their lane."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from streamfuse.consensus.health import Health
from streamfuse.core.batch import Batch
from streamfuse.core.options import ShapeName
from streamfuse.fuser import Fuser
from streamfuse.streaming.patterns import ByStream

# A checkpoint that does not name a setting was made under this value of it.
UNNAMED = {"shape": "box"}


def state_settings(sources: Sequence[str], weights: str, window: int, model: str) -> dict[str, str]:
    listed = msgspec.json.encode(sources).decode()
    return {"sources": listed, "weights": weights, "window": str(window), "model": model}


@dataclass(frozen=True, eq=False)
class Lane:
    """A fuser with the id of its model, and the least score that it publishes."""

    fuser: Fuser
    model_id: str | None = None
    min_score: float = 0.0

    @property
    def settings(self) -> dict[str, str]:
        """Those whose change can make a stream's state stale."""
        plan = self.fuser.plan
        model = f"{self.model_id} {plan.method_name}"
        fusing = state_settings(self.fuser.sources, plan.fusion.weights, plan.fusion.window, model)
        return fusing | {"shape": plan.shape_name}

    @property
    def input_shape(self) -> ShapeName:
        """That of its records' boxes."""
        shape = self.fuser.plan.shape_name
        return "box" if shape == "floor" else shape

    def to_publish(self, fused: Batch) -> Batch:
        if not self.min_score:
            return fused
        rows = np.flatnonzero(fused.scores >= np.float32(self.min_score))
        offsets = np.searchsorted(rows, fused.offsets)
        return replace(fused.select(rows), offsets=offsets, by_frame=fused.by_frame)


def health_of(lanes: ByStream[Lane], streams: Iterable[str]) -> Health:
    """As `Fuser.health`, whichever fuser has each stream."""
    if not lanes.by_pattern:
        return lanes.usual.fuser.health(streams)
    names: defaultdict[Lane, list[str]] = defaultdict(list, {lanes.usual: []})
    for stream in streams:
        names[lanes.of(stream)].append(stream)
    parts = [lane.fuser.health(its) for lane, its in names.items()]
    by_stream = (each.name for each in fields(Health) if each.name != "sources")
    return replace(parts[0], **{n: _joined([getattr(p, n) for p in parts]) for n in by_stream})


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return tuple(chain(*parts)) if isinstance(parts[0], tuple | list) else _Joined(parts)


@dataclass(frozen=True)
class _Joined:
    """Objects whose attributes go by stream, and may be worked out only when they are read."""

    _parts: list[Any]

    def __getattr__(self, name: str) -> Any:
        return _joined([getattr(part, name) for part in self._parts])
