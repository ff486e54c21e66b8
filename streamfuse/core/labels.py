"""Labels. Each is a name; a bare id is the name that its digits spell, so 3 and "3" are one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from struct import pack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.core.cache import Cache
from streamfuse.core.errors import InputError

DEFAULT_LABEL = "object"
MAX_NAMES = 1 << 16
# What a label takes in memory beside its text.
LABEL_BYTES = 57
# The most labels in the list that reports share.
MOST_SHARED = 2048
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_-]+|[\s_-]+(?![\d\s_-])")


@dataclass(frozen=True, eq=False, slots=True)
class Names:
    """The list that a report's label ids index. Compared by identity: get one from `intern`.

    A `declared` list is all that the source can report, so its silence about any other label is
    no evidence. An undeclared one merely covers the report. `size` is about its bytes in memory.
    `base` is the list that it begins with, if it was made by adding to one.
    """

    labels: tuple[str, ...]
    declared: bool
    size: int = 0
    base: "Names | None" = None

    def among(self, wanted: set[str]) -> set[str]:
        """Its labels that are `wanted` once they are `folded`, however many it has."""
        if self.base:
            added = self.labels[len(self.base.labels) :]
            return self.base.among(wanted) | {label for label in added if folded(label) in wanted}
        if (spelt := _spelt.get(self)) is None:
            spelt = _spelt.put(self, {folded(label): label for label in self.labels}, 3 * self.size)
        return {spelt[key] for key in spelt.keys() & wanted}


NO_NAMES = Names((), False)
_interned: Cache[tuple[tuple[str, ...], bool | Names], Names] = Cache()
_declared: Cache[int, tuple[Sequence[object], Names]] = Cache()
_spelt: Cache[Names, dict[str, str]] = Cache()
_placed: Cache[Names, dict[str | int, int]] = Cache()


def intern(labels: tuple[str, ...], declared: bool) -> Names:
    if not labels:
        return NO_NAMES
    if (names := _interned.get((labels, declared))) is None:
        names = Names(labels, declared, _size(labels))
        _interned.put((labels, declared), names, names.size)
    return names


def _extended(base: Names, extra: tuple[str, ...]) -> Names:
    if not base.labels:
        return intern(extra, False)
    if (names := _interned.get((extra, base))) is None:
        size = base.size + _size(extra, len(base.labels))
        names = Names(base.labels + extra, base.declared, size, base)
        _interned.put((extra, base), names, size)
    return names


def _size(labels: tuple[str, ...], others: int = 0) -> int:
    if others + len(labels) > MAX_NAMES:
        raise InputError(f"{others + len(labels)} different labels; the limit is {MAX_NAMES}")
    return LABEL_BYTES * len(labels) + "".join(labels).__sizeof__()


def declare(given: Iterable[object] | Mapping[int, object]) -> Names:
    """A user's list, which comes with every frame. It is only compared with what it was before."""
    if isinstance(given, (tuple, list)):
        now = given
    else:
        now = list(given.values() if isinstance(given, Mapping) else given)
    before, names = _declared.get(id(given), ((), NO_NAMES))
    if now is not before and now != before:
        names = intern(tuple(map(str, now)), True)
        _declared.put(id(given), (now[:], names), 2 * names.size)
    return names


def folded(label: str) -> str:
    """What all spellings of a label share: `Traffic light` and `traffic_light` are one label.

    Signs and separators between digits mean something, so -1 is not 1, nor 1-2 the same as 12.
    """
    return label.casefold() if label.isalnum() else _SEPARATORS.sub("", label.casefold()) or label


def as_id(label: str) -> int | None:
    """The id that a label spells exactly, or None if it is a name."""
    digits = label.removeprefix("-")
    whole = digits.isascii() and digits.isdigit() and len(digits) < 20
    if whole and str(int(label)) == label and int(digits) < 1 << 63:
        return int(label)
    return None


def as_given(label: str) -> str | int:
    return label if (number := as_id(label)) is None else number


def all_ids(labels: Iterable[str]) -> bool:
    return None not in map(as_id, labels)


def label_array(labels: Sequence[str]) -> NDArray[Any]:
    """Labels as users get them back: integers if all are ids, otherwise names."""
    return (
        np.array(list(map(int, labels)), np.int64) if all_ids(labels) else np.array(labels, object)
    )


def pack_labels(labels: Sequence[str | int], known: Names = NO_NAMES) -> tuple[bytes, Names]:
    """Labels as uint16 positions in `known`, which grows by those that it lacks."""
    position = _positions(known)
    try:
        return _packed(labels, position), known
    except KeyError:
        distinct = set(labels)
    texts = set(map(str, distinct))
    extra = tuple(sorted(texts.difference(position)))
    here: dict[str | int, int] = dict(zip(extra, count(len(known.labels))))
    here.update({text: position[text] for text in texts.difference(here)})
    here.update({number: here[str(number)] for number in distinct.difference(here)})
    known = _extended(known, extra) if extra else known
    return _packed(labels, here), known


def _packed(labels: Sequence[str | int], position: dict[str | int, int]) -> bytes:
    if labels and labels[0] == labels[-1] and labels.count(labels[0]) == len(labels):
        return pack("<H", position[labels[0]]) * len(labels)
    return pack(f"<{len(labels)}H", *map(position.__getitem__, labels))


def _positions(names: Names) -> dict[str | int, int]:
    if (position := _placed.get(names)) is None:
        position = _placed.put(names, dict(zip(names.labels, count())), 2 * names.size)
    return position


class SharedNames:
    """Packs the labels of reports that declare none into one list, for which a fuser is ready.

    A report with a new label gets a short list of its own. The shared one is made again only after
    several times its length in boxes, so labels that never repeat cost little more.
    """

    def __init__(self) -> None:
        self._names, self._boxes = NO_NAMES, 0
        self._position: dict[str | int, int] = {}
        self._missed: set[str | int] = set()

    def pack(self, labels: Sequence[str | int]) -> tuple[bytes, Names]:
        self._boxes += len(labels)
        try:
            return _packed(labels, self._position), self._names
        except KeyError:
            packed = pack_labels(labels)
        self._missed.update(labels)
        if self._boxes >= 4 * len(self._position):
            met = self._missed.union(self._position)
            met = met if len(met) <= MOST_SHARED else set()
            self._names = intern(tuple(sorted(set(map(str, met)))), False)
            place = _positions(self._names)
            self._position = {label: place[str(label)] for label in met}
            self._missed, self._boxes = set(), 0
        return packed
