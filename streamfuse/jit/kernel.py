"""How a function gets compiled. Never with `fastmath`: results must be repeatable.

With NUMBA_DISABLE_JIT=1 nothing is compiled, and a debugger can step through every kernel.
"""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload, register_jitable

from streamfuse.jit.dispatcher import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILED = not numba.config.DISABLE_JIT
# `_nrt` is private to numba. It turns off the counting of references to arrays, which would make
# fusion four times slower.
STEP = {"error_model": "numpy", "forceinline": True, "_nrt": False}
_IMPORT = re.compile(r"^from streamfuse\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
_CONSTANT = re.compile(r"\b[A-Z][A-Z\d_]+\b")
_COMPILES = re.compile(r"^from numba\.extending|^@(kernel|step|compiled_methods)|jit\.kernel", re.M)


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. `interpreting` says what may happen until then."""
    if not COMPILED:
        # Compiled arithmetic gives inf and NaN without a warning, and kernels count on that.
        return np.errstate(all="ignore")(function)
    # numba's cache notices a change to the kernel's own file, but not to one that it calls.
    version = digest(Path(__file__).parents[1])
    function.__qualname__ += f"_{version}"
    # Without `_nrt`, one that a step calls would inherit the step's ban on allocating.
    return cast(Function, Kernel(function, version, nogil=True, error_model="numpy", _nrt=True))


def step(function: Function) -> Function:
    """A part of a kernel, which neither allocates nor returns an array. Python can call it too."""
    return cast(Function, register_jitable(**STEP)(function))


def subroutine(function: Function) -> Function:
    """A step that is long and has many callers, so it is compiled once and not into each."""
    return cast(Function, register_jitable(**STEP | {"forceinline": False})(function))


def unsigned(index: int) -> int:
    """Spares a compiled read from first asking whether the index counts from the end."""
    return index


def _as_unsigned(index: int) -> Any:
    return np.uint64(index)


# Only in kernels, since Python takes several times as long to index with numpy's type.
overload(unsigned, jit_options=STEP, strict=False)(lambda *_: _as_unsigned)


@cache
def digest(package: Path) -> str:
    """Of the files with compiled code, and those that give them constants or named tuples."""
    texts = {file: file.read_text("utf-8") for file in package.rglob("*.py")}
    compiled = {file for file, text in texts.items() if _COMPILES.search(text)}
    files = set(compiled)
    for module, names in (found for file in compiled for found in _IMPORT.findall(texts[file])):
        file = package / f"{module.replace('.', '/')}.py"
        if file in texts and (_CONSTANT.search(names) or "NamedTuple" in texts[file]):
            files.add(file)
    return f"{zlib.crc32(''.join(texts[file] for file in sorted(files)).encode()):08x}"
