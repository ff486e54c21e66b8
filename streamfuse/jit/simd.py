"""One comparison over a block of numbers, as vector instructions on any processor.

Written as a loop, the compiler gathers the answers into bits several times slower.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from streamfuse.core.arrays import F32
from streamfuse.jit.kernel import STEP

LANES = 64


def lanes_between(values: F32, start: int, low: float, high: float) -> np.uint64:
    """A bit for each of LANES flat `values` from `start`: set if within `low`..`high`."""
    block = values.reshape(-1)[start : start + LANES]
    within = (np.float32(low) <= block) & (block <= np.float32(high))
    return np.uint64(int.from_bytes(np.packbits(within, bitorder="little").tobytes(), "little"))


def trailing_zeros(lanes: np.uint64) -> int:
    """The number of the lowest bit that is set, or LANES if none is."""
    bits = int(lanes) | 1 << LANES
    return (bits & -bits).bit_length() - 1


@intrinsic  # type: ignore[untyped-decorator]
def _compare_vectors(_: Any, values: Any, start: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, *limits = arguments
        vector, first = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)(0)
        data = context.make_array(signature.args[0])(context, builder, array).data
        address = builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())
        block, same = builder.load(address, align=4), ir.VectorType(first.type, LANES)(None)
        least, most = (
            builder.shuffle_vector(
                builder.insert_element(vector(None), x, first), vector(None), same
            )
            for x in limits
        )
        above, below = (
            builder.fcmp_ordered("<=", least, block),
            builder.fcmp_ordered("<=", block, most),
        )
        return builder.bitcast(builder.and_(above, below), ir.IntType(LANES))

    return types.uint64(values, types.int64, types.float32, types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def _count_zeros(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


# In kernels, these stand in for the plain versions above.
overload(lanes_between, jit_options=STEP)(
    lambda values, start, low, high: (
        lambda values, start, low, high: _compare_vectors(values, start, low, high)
    )
)
overload(trailing_zeros, jit_options=STEP)(lambda lanes: lambda lanes: _count_zeros(lanes))
