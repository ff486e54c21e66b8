"""Models and data sets that are made once and shared. No test may change them."""

from functools import cache

from streamfuse.fitting import fit
from tests.fusion.scenes import Scene, scene


@cache
def scene_model():
    """For the sources a, b and c of any `scene`."""
    return fit(*scene(seed=1000, frames=100))


@cache
def real_scene(data, name, split):
    from benchmarks.accuracy import read_split

    return Scene(*read_split(data / name / split))


@cache
def real_model(data, name):
    return fit(*real_scene(data, name, "fit"))
