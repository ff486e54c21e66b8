"""Comparisons over a block of numbers, written so that they compile to vector instructions."""

from typing import Any

import numpy as np
from numba.extending import overload

from streamfuse.core.arrays import F32
from streamfuse.jit.kernel import STEP, step

Limits = tuple[float, ...]
LANES, HALF = 64, 32
# Times any one bit, a de Bruijn sequence has other top bits.
DE_BRUIJN, TO_TOP = np.uint64(0x03F79D71B4CB0A89), np.uint64(58)
BIT_OF_TOP = np.argsort(DE_BRUIJN << np.arange(LANES, dtype=np.uint64) >> TO_TOP).astype(np.uint8)


def lanes_between(values: F32, start: int, lows: Limits, highs: Limits) -> np.uint64:
    """A bit for each lane whose values all lie within their limits.

    From `start`, the flat `values` have a row of LANES for each of the `lows` and `highs`.
    """
    rows = values.reshape(-1)[start : start + LANES * len(lows)].reshape(-1, LANES)
    least, most = np.array((lows, highs), np.float32)[..., None]
    within = np.logical_and.reduce((least <= rows) & (rows <= most))
    return np.uint64(np.packbits(within, bitorder="little").view("<u8")[0])


def _as_a_loop(values: F32, start: int, lows: Limits, highs: Limits) -> Any:
    """`lanes_between` in kernels. In halves, since vectors want the bits as wide as the values."""
    flat, lanes = values.flat, ~np.uint64(0)
    for row in range(len(lows)):
        least, most, at = np.float32(lows[row]), np.float32(highs[row]), start + LANES * row
        lower = upper = none = np.uint32(0)
        for lane in range(np.uint64(HALF)):
            first, second = flat[np.uint64(at) + lane], flat[np.uint64(at + HALF) + lane]
            bit = np.uint32(np.uint64(1) << lane)
            lower = np.uint32(lower | (bit if (least <= first) & (first <= most) else none))
            upper = np.uint32(upper | (bit if (least <= second) & (second <= most) else none))
        lanes &= np.uint64(lower) | np.uint64(upper) << np.uint64(HALF)
    return lanes


overload(lanes_between, jit_options=STEP, strict=False)(lambda *_: _as_a_loop)


@step
def trailing_zeros(lanes: np.uint64) -> int:
    """The number of the lowest bit that is set, or 0 if none is."""
    lowest = lanes & ~(lanes - np.uint64(1))
    return int(np.int64(BIT_OF_TOP[lowest * DE_BRUIJN >> TO_TOP]))
