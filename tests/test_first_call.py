"""Until another process has compiled a kernel, a small input is served by the interpreter."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from streamfuse.jit.interpreting import Budget

ROOT = Path(__file__).parents[1]
# A compiler that imports this signs the list, and then waits for the gate to open.
TOY = """
import os, pathlib, sys, time
from numba.extending import overload
from streamfuse.jit.interpreting import briefly, compile_ahead, meanwhile
from streamfuse.jit.kernel import kernel

HERE = pathlib.Path(__file__).parent
if sys.flags.safe_path:
    with (HERE / "compilers").open("a") as compilers:
        print(os.getpid(), file=compilers)
    for _ in range(6000):
        if (HERE / "gate").exists():
            break
        time.sleep(0.02)
    if (HERE / "fatal").exists():
        os._exit(1)

def _how():
    return 0

overload(_how)(lambda: lambda: 1)

@kernel
def inner():
    return _how()

@kernel
def outer(number):
    return _how() * inner()

def how(context, number=0):
    with context:
        return ["interpreted", "compiled"][outer(number)]

def until_compiled():
    while how(meanwhile()) == "interpreted":
        time.sleep(0.02)
    return "here" if outer.overloads and inner.overloads else "elsewhere"
"""
FUSING = """
import numpy as np
from streamfuse import Detections, Fuser
from streamfuse.jit import compiling, interpreting

compiling.Queue.start_compiler = lambda _: False
compiling.Queue.turn = lambda _, request: exit(f"{request.name} was to be compiled")
interpreting.Budget.SPARE = float("inf")
mask = np.ones((1, 20, 20), bool)
for box, more in [
    ([0, 0, 10, 10], {}),
    ([0, 0, 10, 10], {"masks": mask}),
    ([5, 5, 10, 4, 0.3], {"shape": "oriented"}),
    ([5, 5, 1, 4, 2, 2, 0.3], {"shape": "box3d"}),
]:
    fuser, seen = Fuser(), Detections([box], [0.9], ["car"], **more)
    for frame in range(4):
        fused = fuser.fuse({"a": seen, "b": None if frame % 2 else seen}, frame=frame)
    print(np.allclose(fused.boxes, [box], atol=0.01))
"""


@pytest.fixture
def run(tmp_path):
    def run(script, **variables):
        places = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
        environment = os.environ | {"STREAMFUSE_INTERPRET": "", **places, **variables}
        command = sys.executable, "-Werror", "-c", f"from toy import *\n{script}"
        # This returns only once nothing holds the pipe open.
        return subprocess.check_output(
            command, env=environment, cwd=tmp_path, text=True, timeout=100
        ).split()

    (tmp_path / "toy.py").write_text(TOY)
    yield run
    (tmp_path / "gate").touch()


def compilers(folder):
    return len((folder / "compilers").read_text().split())


def test_short_scripts_share_one_compiler_which_fills_the_cache_after_they_end(run, tmp_path):
    assert run("print(how(briefly(True)))") == ["interpreted"]
    assert run("print(how(briefly(True), 0.5))") == ["interpreted"]
    (tmp_path / "gate").touch()
    deadline = time.monotonic() + 100
    while any(tmp_path.rglob("*.request")) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert run("print(how(briefly(True)), how(briefly(True), 0.5))") == ["compiled"] * 2
    assert compilers(tmp_path) == 1


def test_a_loop_ends_up_compiled_even_in_a_thread_of_a_daemonic_fork(run, tmp_path):
    script = """if True:
        import multiprocessing, threading
        def loop():
            print(how(meanwhile()))
            (HERE / "gate").touch()
            print(until_compiled(), flush=True)
        def in_a_thread():
            (thread := threading.Thread(target=loop)).start()
            thread.join()
        child = multiprocessing.get_context("fork").Process(target=in_a_thread, daemon=True)
        child.start()
        child.join()"""
    assert run(script) == ["interpreted", "elsewhere"]


def test_large_inputs_spent_budgets_and_those_who_ask_get_compiled_code(run):
    script = """if True:
        from contextlib import nullcontext
        from streamfuse.jit.compiling import Queue
        Queue.start_compiler = lambda _: False
        print(how(briefly(False), 1), how(nullcontext(), 1.0))
        os.environ["STREAMFUSE_INTERPRET"] = "0"
        print(how(meanwhile(), True))
        del os.environ["STREAMFUSE_INTERPRET"]
        for turn in range(2):
            with briefly(True):
                print(how(nullcontext(), 1j))
                time.sleep(2 * (turn == 0))"""
    assert run(script) == ["compiled"] * 3 + ["interpreted", "compiled"]


def test_the_service_compiles_nothing_in_its_own_process(run):
    script = """if True:
        for _ in range(2):
            compile_ahead(lambda: outer(0), lambda: (print("waiting"), (HERE / "gate").touch()))
        print(until_compiled())"""
    assert run(script, STREAMFUSE_INTERPRET="0") == ["waiting", "elsewhere"]


def test_a_compiler_that_keeps_dying_is_given_up_on(run, tmp_path):
    (tmp_path / "gate").touch()
    (tmp_path / "fatal").touch()
    assert run("print(until_compiled())") == ["here"]
    assert compilers(tmp_path) <= 3


def test_a_kernel_from_the_cache_can_be_compiled_into_another(run):
    assert run("print(inner())") == ["1"]
    assert run("print(inner(), len(inner.stats.cache_hits), outer(0))") == ["1"] * 3


def test_kernels_run_where_no_folder_can_be_written(run, tmp_path):
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "toy.py" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert run("print(how(briefly(True)))", **nowhere) == ["compiled"]


def test_the_first_frames_of_every_shape_wait_for_no_compiler(run):
    assert run(FUSING) == ["True"] * 4


@pytest.mark.parametrize(("pause", "frames"), [(0.02, 1000), (0, 50)])
def test_a_loop_with_pauses_keeps_the_interpreter_and_a_benchmark_loses_it(pause, frames):
    budget, served = Budget(), 0
    for now in np.arange(1000) * (0.0151 + pause):
        if budget.lasts(now):
            budget.charge(now, now + 0.0151)
            served += 1
    assert served == pytest.approx(frames, rel=0.4)
    assert budget.lasts(1e9) == (pause > 0)
