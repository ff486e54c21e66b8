"""From frames, labelled or not, to a model."""

from streamfuse.fitting.models import fit, refit
from streamfuse.fitting.unlabelled import fit_unlabelled

__all__ = ["fit", "fit_unlabelled", "refit"]
