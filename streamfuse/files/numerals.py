"""Numbers as short text that loses nothing, a whole column at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from streamfuse.arrays import F64, I64

_POWERS = 10.0 ** np.arange(23)
_BLOCK = 8192


def rounded(values: F64, digits: int = 9) -> F64:
    """To so many significant digits. Nine tell any two float32 values apart."""
    with np.errstate(all="ignore"):
        decimals = digits - 1 - np.floor(np.log10(np.abs(values)))
        scale = _POWERS.take(decimals.astype(np.intp), mode="clip")
        return np.where(decimals < len(_POWERS), np.rint(values * scale) / scale, values)


def shortened(values: F64) -> F64:
    """Drop the noise that widening float32 adds: 0.9, not 0.8999999761581421.

    Each result rounds back to the same float32, so order and ties are kept.
    """
    short = rounded(values, 7)
    with np.errstate(over="ignore"):
        return np.where(short.astype(np.float32) == values, short, rounded(values))


def ranked(scores: F64) -> F64:
    """Scores as short as they can be without changing their ranking."""
    with np.errstate(over="ignore"):
        single = np.array_equal(scores.astype(np.float32), scores, equal_nan=True)
    return shortened(scores) if single else scores


def left_top_size(boxes: F64) -> list[list[float]]:
    """Corners as four columns: left, top, width and height."""
    edges = shortened(np.ascontiguousarray(boxes.T))
    with np.errstate(invalid="ignore"):
        edges[2:] = rounded(edges[2:] - edges[:2])
    columns: list[list[float]] = edges.tolist()
    return columns


def lines(columns: Iterable[Iterable[Any]], delimiter: bytes) -> bytes:
    """Columns of numbers as text. JSON's encoder formats floats many times faster than `%`."""
    text = msgspec.json.encode(list(zip(*columns, strict=False)))[2:-2].replace(b"],[", b"\n")
    return text and text.replace(b",", delimiter).replace(b"null", b"nan") + b"\n"


def blocks(rows: I64) -> Iterator[I64]:
    """Rows a few thousand at a time, so that their Python objects never pile up."""
    return (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))


def groups(keys: I64, count: int) -> list[I64]:
    """The rows of each key below `count`, in their order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(1, count)))[:count]
