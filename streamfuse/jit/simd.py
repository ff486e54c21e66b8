"""One comparison over a block of numbers, written so that it compiles to vector instructions."""

from typing import Any

import numpy as np
from numba.extending import overload

from streamfuse.core.arrays import F32
from streamfuse.jit.kernel import STEP, step

LANES, HALF = 64, 32
# Times any one bit, a de Bruijn sequence has other top bits.
DE_BRUIJN, TO_TOP = np.uint64(0x03F79D71B4CB0A89), np.uint64(58)
BIT_OF_TOP = np.argsort(DE_BRUIJN << np.arange(LANES, dtype=np.uint64) >> TO_TOP).astype(np.uint8)


def lanes_between(values: F32, start: int, low: float, high: float) -> np.uint64:
    """A bit for each of LANES flat `values` from `start`: set if within `low`..`high`."""
    block = values.reshape(-1)[start : start + LANES]
    within = (np.float32(low) <= block) & (block <= np.float32(high))
    return np.uint64(int.from_bytes(np.packbits(within, bitorder="little").tobytes(), "little"))


def _as_a_loop(values: F32, start: int, low: float, high: float) -> Any:
    """`lanes_between` in kernels. In halves, since vectors want the bits as wide as the values."""
    flat, least, most = values.flat, np.float32(low), np.float32(high)
    lower = upper = none = np.uint32(0)
    for lane in range(np.uint64(HALF)):
        first, second = flat[np.uint64(start) + lane], flat[np.uint64(start + HALF) + lane]
        bit = np.uint32(np.uint64(1) << lane)
        lower = np.uint32(lower | (bit if (least <= first) & (first <= most) else none))
        upper = np.uint32(upper | (bit if (least <= second) & (second <= most) else none))
    return np.uint64(lower) | np.uint64(upper) << np.uint64(HALF)


overload(lanes_between, jit_options=STEP, strict=False)(lambda *_: _as_a_loop)


@step
def trailing_zeros(lanes: np.uint64) -> int:
    """The number of the lowest bit that is set, or 0 if none is."""
    lowest = lanes & ~(lanes - np.uint64(1))
    return int(np.int64(BIT_OF_TOP[lowest * DE_BRUIJN >> TO_TOP]))
