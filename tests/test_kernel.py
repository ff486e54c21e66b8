import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from streamfuse.jit.kernel import digest
from streamfuse.jit.simd import LANES, lanes_between, trailing_zeros
from streamfuse.shapes.box import mapped
from tests.fitting.models import walk_model

FUSING = """
import sys
from streamfuse import Fuser
from tests.fusion.scenes import walk
for method in "wbf", "evidence":
    fuser = Fuser.load(sys.argv[1], method=method, carry=method == "evidence")
    for number, frame in enumerate(walk(seed=0, frames=8)()):
        fused = fuser.fuse(frame, frame=number)
        print(*fused.boxes.ravel(), *fused.scores)
"""
PACKAGE = {
    "deep/er/steps.py": "from streamfuse.jit.kernel import step\n"
    "from streamfuse.limits import (\n    MOST,\n)\n"
    "from streamfuse.rows import Row\n"
    "from streamfuse.errors import InputError\n",
    "shape.py": "@compiled_methods\nclass Point: ...\n",
    "limits.py": "MOST = 1\n",
    "rows.py": "class Row(NamedTuple): ...\n",
    "errors.py": "class InputError: ...\n",
    "deep/other.py": "from streamfuse.deep.er.steps import go\n",
}


def test_python_can_call_a_step():
    assert mapped(np.diag([2, 3, 2]), 1, 2) == (1, 3)


def test_plain_python_fuses_and_tracks_as_the_kernels_do(tmp_path):
    def numbers(plain):
        command = sys.executable, "-Werror::RuntimeWarning", "-c", FUSING, tmp_path / "model.json"
        environment = os.environ | {"NUMBA_DISABLE_JIT": plain}
        printed = subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[1])
        return list(map(float, printed.split()))

    walk_model().save(tmp_path / "model.json")
    compiled = numbers("0")
    assert len(compiled) > 200
    np.testing.assert_allclose(numbers("1"), compiled, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("edited", PACKAGE)
def test_an_edit_recompiles_only_if_it_can_change_a_kernel(tmp_path, edited):
    for tree in ("before", "after"):
        for name, text in PACKAGE.items():
            (file := tmp_path / tree / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text + "#" * (tree == "after" and name == edited))
    same = digest(tmp_path / "before") == digest(tmp_path / "after")
    assert same == (edited in ("errors.py", "deep/other.py"))


def test_lanes_are_the_same_compiled_as_in_python():
    def search(values, start, low, high):
        lanes = lanes_between(values, start, low, high)
        return lanes, trailing_zeros(lanes)

    compiled, random = numba.njit(search), np.random.default_rng(0)
    values = random.choice([np.nan, np.inf, -np.inf, *range(20)], (3, LANES)).astype(np.float32)
    for start in [*range(LANES + 1)] * 2:
        drawn = random.choice([-np.inf, np.inf, 3 + 1e-9, *range(20)], (2, 2))
        limits = tuple(drawn.min(axis=0)), tuple(drawn.max(axis=0))
        lanes, first = compiled(values, start, *limits)
        assert lanes == lanes_between(values, start, *limits)
        assert not lanes or 1 << first == lanes & -lanes


@pytest.mark.parametrize(("given", "used"), [({}, "1"), ({"OPENBLAS_NUM_THREADS": "2"}, "2")])
def test_commands_use_one_thread_for_matrices_unless_told_otherwise(given, used):
    script = """if True:
        import os, sys, streamfuse.cli as cli
        cli.app = lambda **_: print(os.environ["OPENBLAS_NUM_THREADS"], "numpy" in sys.modules)
        cli.main()"""
    environment = {k: v for k, v in os.environ.items() if k != "OPENBLAS_NUM_THREADS"} | given
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == [used, "False"]
