"""What can be checked without building the image. The rest is in built_image.py."""

import os
import shutil
import sys

from tests.deploy.programs import DEPLOY, run

KERNEL = """
import numba

@numba.njit(cache=True)
def double(x):
    return 2 * x

double(1)
print(len(double.stats.cache_hits), double.targetctx.codegen().magic_tuple()[1:])
"""


def test_the_dockerfile_lints():
    assert run("dockerfile-utils", "lint", DEPLOY / "Dockerfile") == ""


def test_a_start_finds_the_kernels_of_the_build_whatever_the_processor(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "kernels").mkdir()
    (script := tmp_path / "double.py").write_text(KERNEL)
    entry = shutil.copy(DEPLOY / "image/with-kernels", tmp_path / "bin")

    def start(cache):
        env = {"PATH": os.environ["PATH"], "NUMBA_CACHE_DIR": str(tmp_path / cache)}
        return run(entry, sys.executable, script, env=env).strip().split(maxsplit=1)

    hits, processor = start("kernels")
    assert hits == "0"
    assert processor in ("('x86-64-v3', '')", "('generic', '')")
    # Layers of an image need not keep the times of files.
    os.utime(script, (0, 0))
    assert start("copy") == ["1", processor]
