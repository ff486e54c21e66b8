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
def _shared_code() -> str:
    """A digest of the packages whose kernels are called from other files."""
    root = Path(__file__).parent
    files = [root / "batches.py", *root.glob("model/*.py"), *root.glob("fusion/*.py")]
    files += root.glob("consensus/*.py")
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in sorted(files))):08x}"


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk."""
    # numba's cache notices a change to the kernel's own file, but not to one that it calls.
    function.__qualname__ += f"_{_shared_code()}"
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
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
