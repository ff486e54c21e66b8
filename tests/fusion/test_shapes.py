import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from streamfuse import Detections, Fuser
from streamfuse.core.errors import InputError
from streamfuse.core.registry import METHODS
from streamfuse.model.format import Model
from streamfuse.shapes.box import Box
from tests.fusion.cuboid import CUBOID

MERGED, FIRST, ABOVE = [0, 0, 0.8, 10, 10, 10.8], [0, 0, 0, 10, 10, 10], [0, 0, 20, 10, 10, 30]
WORKED = {
    "wbf": (MERGED, [0.75, 0.25]),
    "dbf": (MERGED, [(0.81 + 0.0216 / 2) / 0.85, 0.625]),
    "nms": (FIRST, [0.9, 0.5]),
}


def fused(weights, methods, **environment):
    """In a process of its own, so that the package's cache never names a class of the tests."""
    code = "from tests.fusion.cuboid import main; main()"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, weights, *methods],
        env=os.environ | environment,
        cwd=Path(__file__).parents[2],
    )
    results = json.loads(printed)
    for method, (box, scores) in WORKED.items():
        np.testing.assert_allclose(results[method][0], [box, ABOVE], rtol=1e-6)
        assert results[method][1:] == [pytest.approx(scores), [[0, 1]]]
    return results


def test_every_method_fuses_another_shape_as_plain_python():
    results = fused("consensus", METHODS, NUMBA_DISABLE_JIT="1")
    for method in METHODS:
        assert ABOVE in results[method][0]
    assert results["evidence"][0][0] == pytest.approx(MERGED, abs=0.2)


def test_kernels_are_compiled_for_another_shape_once(tmp_path):
    environment = {"NUMBA_DISABLE_JIT": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert [fused("fixed", WORKED, **environment)["cached"] for _ in range(2)] == [False, True]


def test_boxes_and_models_of_the_wrong_shape_are_refused():
    with pytest.raises(InputError, match="4 numbers, but a Cuboid has 6"):
        Fuser(shape=CUBOID).fuse({"a": Detections([[0, 0, 1, 1]], [0.5])})
    with pytest.raises(InputError, match="of upright boxes, not of a Cuboid"):
        Fuser(Model(format=1, method="wbf", sources={}, methods={}), shape=CUBOID)


def test_a_box_of_columns_answers_for_each_row():
    rows = np.array([[1, 0, 3, 1], [2, 0, 1, 1], [0, 0, np.inf, 1], [np.nan, 0, 1, 1]])
    assert Box(*rows.T).is_valid().tolist() == [True, False, False, False]
    assert Box(*rows[:1].T).similarity(Box(0, 0, 2, 1)).tolist() == [1 / 3]
