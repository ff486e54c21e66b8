"""Rounds numbers so that they print short and lose nothing, a whole column at a time."""

import numpy as np

from streamfuse.core.arrays import F64, I64

_DIGITS = 9
# Powers of ten that a float holds exactly. A value that needs another is left as it is.
_POWERS = np.append(10.0 ** np.arange(23), np.nan)


def rounded(values: F64) -> F64:
    """To nine significant digits, which tell any two float32 values apart."""
    return _round(values, _decimals(values))


def shortened(values: F64) -> F64:
    """Drop the noise that widening float32 adds: 0.9, not 0.8999999761581421.

    Each result rounds back to the same float32, so order and ties are kept.
    """
    return _shorten(values, _decimals(values))


def _decimals(values: F64) -> I64:
    with np.errstate(all="ignore"):
        decimals: F64 = np.fmin(_DIGITS - 1 - np.floor(np.log10(np.abs(values))), len(_POWERS))
        return decimals.astype(np.int64)


def _round(values: F64, decimals: I64) -> F64:
    scale = _POWERS.take(decimals, mode="clip")
    result: F64 = np.rint(values * scale) / scale
    np.copyto(result, values, where=np.isnan(result))
    return result


def _shorten(values: F64, decimals: I64) -> F64:
    short = _round(values, decimals - 2)
    with np.errstate(over="ignore"):
        return np.where(short.astype(np.float32) == values, short, _round(values, decimals))


def left_top_size(boxes: F64) -> list[list[float]]:
    """Corners as four columns: left, top, width and height."""
    edges = np.ascontiguousarray(boxes.T)
    decimals = _decimals(edges)
    edges = _shorten(edges, decimals)
    with np.errstate(invalid="ignore"):
        edges[2:] = _round(edges[2:] - edges[:2], np.minimum(decimals[:2], decimals[2:]))
    columns: list[list[float]] = edges.tolist()
    return columns
