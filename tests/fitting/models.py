"""Models and data sets that are made once and shared. No test may change them."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.splits import fitted, read_split
from streamfuse.core.registry import METHODS
from streamfuse.fitting import fit
from streamfuse.jit.kernel import COMPILED
from streamfuse.model.format import Model
from tests.fusion.scenes import Scene, scene, walk


def shared(make):
    """Fitting takes minutes as plain Python, so a run without the JIT has it done with it."""

    def elsewhere():
        code = f"import sys, {__name__} as m; m.{make.__name__}().save(m.Path(sys.argv[1]))"
        with TemporaryDirectory() as folder:
            path, compiled = Path(folder, "model.json"), os.environ | {"NUMBA_DISABLE_JIT": "0"}
            subprocess.run(
                [sys.executable, "-c", code, path],
                env=compiled,
                cwd=Path(__file__).parents[2],
                check=True,
            )
            return Model.load(path)

    return cache(make if COMPILED else elsewhere)


@shared
def scene_model():
    """Of every method, for the sources a, b and c of any `scene`."""
    return fit(*scene(seed=1000, frames=100), methods=METHODS, method="evidence")


@shared
def walk_model():
    """With a tracker, for the sources of any `walk`."""
    return fit(*walk(seed=1000, frames=150), methods=["evidence"])


def real_scene(data, name, split):
    return Scene(*read_split(data / name / split))


def real_model(data, name):
    return fitted(data / name / "fit")
