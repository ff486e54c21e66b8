"""From labelled frames to a model."""

from streamfuse.fitting.models import fit

__all__ = ["fit"]
