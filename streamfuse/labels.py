"""Labels. Each is a name; a bare id is the name that its digits spell, so 3 and "3" are one."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from struct import pack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.errors import InputError

DEFAULT_LABEL = "object"
MAX_NAMES = 1 << 16


@dataclass(frozen=True, eq=False, slots=True)
class Names:
    """The list that a report's label ids index. Compared by identity: get one from `intern`.

    A `declared` list is all that the source can report, so its silence about any other label is
    no evidence. An undeclared one merely covers the report. `size` is about its bytes in memory.
    """

    labels: tuple[str, ...]
    declared: bool
    size: int


@lru_cache(maxsize=1024)
def intern(labels: tuple[str, ...], declared: bool) -> Names:
    if len(labels) > MAX_NAMES:
        raise InputError(f"{len(labels)} different labels; the limit is {MAX_NAMES}")
    size = sys.getsizeof(labels) + sum(map(sys.getsizeof, labels))
    return Names(labels, declared and bool(labels), size)


NO_NAMES = intern((), False)


def as_id(label: str) -> int | None:
    """The id that a label spells exactly, or None if it is a name."""
    digits = label.removeprefix("-")
    whole = digits.isascii() and digits.isdigit() and len(digits) < 20
    if whole and str(int(label)) == label and int(digits) < 1 << 63:
        return int(label)
    return None


def as_given(label: str) -> str | int:
    return label if (number := as_id(label)) is None else number


def label_array(labels: Sequence[str]) -> NDArray[Any]:
    """Labels as users get them back: integers if all are ids, otherwise names."""
    ids = [as_id(label) for label in labels]
    return np.array(labels, dtype=object) if None in ids else np.array(ids, dtype=np.int64)


def pack_labels(labels: Sequence[str | int], known: Names = NO_NAMES) -> tuple[bytes, Names]:
    """Labels as uint16 positions in `known`, which grows by those that it lacks."""
    position, distinct = _positions(known), set(labels)
    if unknown := distinct.difference(position):
        extra = {str(label) for label in unknown}.difference(position)
        known = intern(known.labels + tuple(sorted(extra)), known.declared)
        position = _positions(known)
    if len(distinct) == 1:
        return pack("<H", position[labels[0]]) * len(labels), known
    return pack(f"<{len(labels)}H", *map(position.__getitem__, labels)), known


@lru_cache(maxsize=256)
def _positions(names: Names) -> dict[str | int, int]:
    """By each label as text, and as an id if it spells one."""
    return {key: at for at, label in enumerate(names.labels) for key in (label, as_given(label))}
