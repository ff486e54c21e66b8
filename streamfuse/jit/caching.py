"""numba's cache on disk, made to load a kernel's machine code alone.

numba also parses a kernel's bitcode, in case a later one calls it. That would make a short script
take half as long again, and keep 30 MB.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from llvmlite.binding import parse_assembly, parse_bitcode
from numba.core.caching import CompileResultCacheImpl, FunctionCache


class _Unparsed(CompileResultCacheImpl):  # type: ignore[misc]
    def rebuild(self, context: Any, payload: Any) -> Any:
        match payload:
            case (name, "object", (code, bitcode)), about, *rest:
                stub = _defining(about.llvm_func_name, about.llvm_cpython_wrapper_name)
                loaded = super().rebuild(context, ((name, "object", (code, stub)), about, *rest))
                loaded.library._get_module_for_linking = partial(parse_bitcode, bitcode)
                return loaded
        return super().rebuild(context, payload)


class KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Unparsed


def _defining(*symbols: str) -> bytes:
    """numba looks up only those symbols in the machine code that the bitcode defines."""
    module = ir.Module()
    for symbol in symbols:
        ir.GlobalVariable(module, ir.IntType(8), symbol).initializer = ir.IntType(8)(0)
    return bytes(parse_assembly(str(module)).as_bitcode())
