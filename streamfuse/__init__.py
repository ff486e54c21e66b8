"""Fuses the detections of several object detectors, live from Kafka or from files."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamfuse.detections import Detections, FusedDetections
    from streamfuse.errors import StreamfuseError
    from streamfuse.fuser import Fuser
    from streamfuse.options import Source
    from streamfuse.publisher import Publisher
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
    "Detections": "detections",
    "FusedDetections": "detections",
    "FusedFrame": "wire.fused",
    "Fuser": "fuser",
    "Publisher": "publisher",
    "Source": "options",
    "StreamfuseError": "errors",
    "read_fused": "wire.fused",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamfuse' has no attribute {name!r}")
    return getattr(import_module(f"streamfuse.{_HOMES[name]}"), name)
