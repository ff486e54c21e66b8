"""Fuses the detections of several object detectors, live from Kafka or from files."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamfuse.bus.publisher import Publisher
    from streamfuse.core.detections import Detections, FusedDetections
    from streamfuse.core.errors import StreamfuseError
    from streamfuse.core.options import Source
    from streamfuse.fuser import Fuser
    from streamfuse.wire.fused import FusedFrame, read_fused

__all__ = [
    "Detections",
    "FusedDetections",
    "FusedFrame",
    "Fuser",
    "Publisher",
    "Source",
    "StreamfuseError",
    "read_fused",
]

# Loaded on first use, so that a detector that only publishes never pays for numba.
_HOMES = {
    "Detections": "core.detections",
    "FusedDetections": "core.detections",
    "FusedFrame": "wire.fused",
    "Fuser": "fuser",
    "Publisher": "bus.publisher",
    "Source": "core.options",
    "StreamfuseError": "core.errors",
    "read_fused": "wire.fused",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamfuse' has no attribute {name!r}")
    return getattr(import_module(f"streamfuse.{_HOMES[name]}"), name)
