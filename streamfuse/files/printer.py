"""Columns of numbers as text, a block of rows at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.digits import shortened

_BLOCK = 2048


def ranked(scores: F64) -> F64:
    """Scores as short as they can be without changing their ranking."""
    with np.errstate(over="ignore"):
        single = np.array_equal(scores.astype(np.float32), scores, equal_nan=True)
    if not single:
        return scores
    return np.concatenate(
        [shortened(part) for part in np.array_split(scores, 1 + len(scores) // _BLOCK)]
    )


def lines(columns: Iterable[Iterable[Any]], delimiter: bytes) -> bytes:
    """Columns of numbers as text. JSON's encoder formats floats many times faster than `%`."""
    text = msgspec.json.Encoder().encode_lines(zip(*columns, strict=False))
    text = text.translate(bytes.maketrans(b",", delimiter), b"[]")
    # Looking for one byte is many times as fast as looking for a word.
    return text.replace(b"null", b"nan") if b"n" in text else text


def blocks(rows: I64) -> Iterator[I64]:
    """Rows a few thousand at a time, so that their Python objects never pile up."""
    return (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))


def groups(keys: I64, count: int) -> list[I64]:
    """The rows of each key below `count`, in their order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(1, count)))[:count]
