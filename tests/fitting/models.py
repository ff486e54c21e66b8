"""Models and data sets that are made once and shared. No test may change them."""

from functools import cache

from benchmarks.splits import fitted, read_split
from streamfuse.core.registry import METHODS
from streamfuse.fitting import fit
from tests.fusion.scenes import Scene, scene, walk


@cache
def scene_model():
    """Of every method, for the sources a, b and c of any `scene`."""
    return fit(*scene(seed=1000, frames=100), methods=METHODS, method="evidence")


@cache
def walk_model():
    """With a tracker, for the sources of any `walk`."""
    return fit(*walk(seed=1000, frames=150), methods=["evidence"])


def real_scene(data, name, split):
    return Scene(*read_split(data / name / split))


def real_model(data, name):
    return fitted(data / name / "fit")
