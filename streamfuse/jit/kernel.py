"""How a function gets compiled. Never with `fastmath`: results must be repeatable."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.types.misc import unliteral

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _called_code(package: str) -> str:
    """A digest of the files whose kernels those of a package can call."""
    root, packages = Path(__file__).parents[1], {"jit", "shapes", "model", "fusion", package}
    files = sorted(file for name in packages for file in root.glob(f"{name}/**/*.py"))
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk."""
    # numba's cache notices a change to the kernel's own file, but not to one that it calls.
    function.__qualname__ += f"_{_called_code(Path(function.__code__.co_filename).parent.name)}"
    # Without `_nrt`, one that a step calls would inherit the step's ban on allocating.
    options = {"_nrt": True, "no_cfunc_wrapper": True}
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return cast(Function, compile_(function))


def step(function: Function) -> Function:
    """A part of a kernel: it allocates no array, and Python calls it only as `.py_func`.

    Counting references to its array arguments would cost more than most steps' own work, and
    wrappers for Python would double the time to compile.
    """
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = numba.njit(error_model="numpy", forceinline=True, **options)(function)
    # numba would compile it once more for each constant that an argument starts out as.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, named: template(list(map(unliteral, args)), named)
    return cast(Function, compiled)
