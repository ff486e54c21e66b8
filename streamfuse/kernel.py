"""The one way in which a function becomes a compiled kernel."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _shared_code() -> str:
    """A digest of the packages whose kernels are called from other files."""
    root = Path(__file__).parent
    files = [root / "batches.py", *root.glob("model/*.py"), *root.glob("fusion/*.py")]
    files += root.glob("consensus/*.py")
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in sorted(files))):08x}"


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. No `fastmath`: results must be repeatable."""
    # numba's cache notices a change to the kernel's own file, but not to one that it calls.
    function.__qualname__ += f"_{_shared_code()}"
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
