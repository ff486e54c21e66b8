"""From labelled frames to a model."""

from streamfuse.fitting.models import fit, refit

__all__ = ["fit", "refit"]
