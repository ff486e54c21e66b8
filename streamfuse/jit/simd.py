"""One comparison over a block of numbers, as vector instructions on any processor.

Written as a loop, the compiler gathers the answers into bits several times slower.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 64


@intrinsic  # type: ignore[untyped-decorator]
def lanes_between(_: Any, values: Any, start: Any, low: Any, high: Any) -> Any:
    """A bit for each of LANES flat float32 `values` from `start`: set if within `low`..`high`."""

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
