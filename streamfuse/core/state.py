"""What a fuser remembers of each stream, as rows of arrays that kernels update in place."""

import zlib
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import I64

Setting = Literal["sources", "weights", "window", "model", "shape"]
# By name: a `Stored` array, as msgpack.
StreamState = dict[str, bytes]
# Arrays by pair of sources are mostly zeros once they are this large. Smaller ones gain little.
COMPRESSED_BYTES = 4096


@dataclass(frozen=True)
class Part:
    """One array of a stream's state.

    Attributes:
        fresh: what a new stream starts with, and what fills the columns that a stored one lacks.
        depends: the settings whose change makes it stale.
        version: raise it when stored values come to mean something else, which makes them stale.
            Another dtype, or more columns at the end, needs no new version.
        ragged: a stream has any number of rows, at first none. `fresh` is then one row.
    """

    fresh: NDArray[Any]
    depends: tuple[Setting, ...]
    version: int = 1
    ragged: bool = False

    def filled(self, stored: NDArray[Any] | None = None) -> NDArray[Any]:
        """A stream's array, with as much of a `stored` one as fits."""
        rows = 0 if stored is None or not self.ragged else len(stored)
        array = np.tile(self.fresh, (rows, 1)) if self.ragged else self.fresh.copy()
        if stored is not None:
            shared = tuple(slice(min(n)) for n in zip(array.shape, stored.shape, strict=True))
            array[shared] = stored[shared]
        return array

    def save(self, array: NDArray[Any]) -> bytes:
        return store(array, self.version, self.fresh.nbytes > COMPRESSED_BYTES)

    def load(self, saved: bytes | None) -> NDArray[Any]:
        version, stored = read(saved) if saved else (None, None)
        return self.filled(stored if version == self.version else None)


@dataclass(frozen=True)
class Memo:
    """A part of a stream's state that is a Python object, or None, as it is at first."""

    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]
    depends: tuple[Setting, ...]

    def save(self, value: object) -> bytes:
        return b"" if value is None else self.encode(value)

    def load(self, saved: bytes | None) -> Any:
        return self.decode(saved) if saved else None


class Stored(msgspec.Struct, array_like=True, gc=False):
    """Part of the checkpoint format: old ones must keep opening."""

    version: int
    dtype: str
    shape: tuple[int, ...]
    data: bytes
    compressed: bool = False


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Stored).decode


def store(array: NDArray[Any], version: int, compress: bool = False) -> bytes:
    data = zlib.compress(array.tobytes(), 1) if compress else array.tobytes()
    return _encode(Stored(version, array.dtype.str, array.shape, data, compress))


def read(saved: bytes) -> tuple[int, NDArray[Any]]:
    """The inverse of `store`. The array is read-only."""
    stored = _decode(saved)
    data = zlib.decompress(stored.data) if stored.compressed else stored.data
    return stored.version, np.frombuffer(data, stored.dtype).reshape(stored.shape)


class Streams:
    """Named arrays with an entry, its slot, for each stream. A ragged part's entries are arrays."""

    def __init__(self, parts: Mapping[str, Part | Memo]) -> None:
        self._parts = parts
        self._arrays = {
            name: np.stack([part.fresh])
            if isinstance(part, Part) and not part.ragged
            else np.empty(1, object)
            for name, part in parts.items()
        }
        self._fresh = {name: part.load(None) for name, part in parts.items()}
        self._together: dict[tuple[str, ...], tuple[NDArray[Any], ...]] = {}
        self._free = [0]
        self.slots: dict[str, int] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def of(self, names: tuple[str, ...]) -> tuple[NDArray[Any], ...]:
        """Several arrays at once."""
        if (arrays := self._together.get(names)) is None:
            arrays = self._together[names] = tuple(map(self.__getitem__, names))
        return arrays

    def slots_of(self, streams: Sequence[str]) -> I64:
        known = self.slots
        return np.array([known[s] if s in known else self._add(s) for s in streams], np.int64)

    def gather(self, name: str, slots: Sequence[int]) -> tuple[NDArray[Any], I64]:
        """The rows of a ragged part, slot after slot, and how many each slot has."""
        each = [*map(self._arrays[name].__getitem__, slots)]
        rows = each[0] if len(each) == 1 else np.concatenate([self._fresh[name], *each])
        return rows, np.array([*map(len, each)], np.int64)

    def scatter(self, name: str, slots: Sequence[int], rows: NDArray[Any], counts: I64) -> None:
        """The inverse of `gather`."""
        entries, start = self._arrays[name], 0
        for slot, count in zip(slots, counts.tolist(), strict=True):
            entries[slot] = rows[start : (start := start + count)].copy()

    def forget(self, stream: str) -> None:
        if stream in self.slots:
            self._free.append(self._cleared(self.slots.pop(stream)))

    def snapshot(self, stream: str) -> StreamState:
        if stream not in self.slots:
            return {}
        slot = self.slots[stream]
        return {name: part.save(self._arrays[name][slot]) for name, part in self._parts.items()}

    def restore(self, stream: str, state: StreamState, changed: Set[str] = frozenset()) -> None:
        """Arrays that are absent, or stale since the `changed` settings changed, start afresh."""
        slot = int(self.slots_of([stream])[0])
        for name, part in self._parts.items():
            saved = state.get(name) if changed.isdisjoint(part.depends) else None
            self._arrays[name][slot] = part.load(saved)

    def _add(self, stream: str) -> int:
        if not self._free:
            self._free = list(range(len(self.slots), 2 * len(self.slots)))
            self._arrays = {name: np.concatenate([a, a]) for name, a in self._arrays.items()}
            self._together.clear()
        slot = self.slots[stream] = self._cleared(self._free.pop())
        return slot

    def _cleared(self, slot: int) -> int:
        for name, array in self._arrays.items():
            array[slot] = self._fresh[name]
        return slot


def described(raw: Mapping[str, bytes], sources: int) -> StreamState:
    """The state of a checkpoint that holds bare bytes. These shapes are those of 0.1, for ever."""
    layouts = {
        "weights": ("<f8", (sources,)),
        "counts": ("<i8", (1 + sources,)),
        "probes": ("<f4", (sources, 24, 5 + sources)),
        "ledger": ("<f8", (sources, sources, 8)),
        "standing": ("<f8", (sources, 9)),
        "kin": ("<f8", (sources, sources)),
        "window": ("<f8", (10, sources, 2)),
        "seen": ("<i8", ()),
        "focus": ("<f8", (sources,)),
        "squashed": ("<i4", (sources,)),
        "last": ("<i8", (2,)),
        "tracks": ("<f4", (len(raw.get("tracks", b"")) // 60, 15)),
    }
    return {name: _encode(Stored(1, *layouts[name], data)) for name, data in raw.items()}
