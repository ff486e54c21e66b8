"""What a fuser remembers of each stream, as rows of arrays that kernels update in place."""

import zlib
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import I64

Setting = Literal["sources", "weights", "window", "model"]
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
    """

    fresh: NDArray[Any]
    depends: tuple[Setting, ...]
    version: int = 1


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


class Streams:
    """Named arrays with a row, its slot, for each stream.

    `tracks` has each slot's temporal memory, packed, since its length varies. Its part describes
    one track.
    """

    def __init__(self, parts: Mapping[str, Part], track: Part) -> None:
        self._parts, self._track = parts, track
        self._arrays = {name: np.stack([part.fresh]) for name, part in parts.items()}
        self._free = [0]
        self.slots: dict[str, int] = {}
        self.tracks: dict[int, bytes] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def slots_of(self, streams: Sequence[str]) -> I64:
        known = self.slots
        return np.array([known[s] if s in known else self._add(s) for s in streams], np.int64)

    def tracks_of(self, slot: int) -> NDArray[Any]:
        track = self._track.fresh
        return np.frombuffer(self.tracks.get(slot, b""), track.dtype).reshape(-1, len(track))

    def forget(self, stream: str) -> None:
        if stream in self.slots:
            self.tracks.pop(self.slots[stream], None)
            self._free.append(self.slots.pop(stream))

    def snapshot(self, stream: str) -> StreamState:
        if stream not in self.slots:
            return {}
        slot, state = self.slots[stream], {}
        for name, part in self._parts.items():
            large = part.fresh.nbytes > COMPRESSED_BYTES
            state[name] = store(self._arrays[name][slot], part.version, large)
        if self.tracks.get(slot):
            state["tracks"] = store(self.tracks_of(slot), self._track.version)
        return state

    def restore(self, stream: str, state: StreamState, changed: Set[str] = frozenset()) -> None:
        """Arrays that are absent, or stale since the `changed` settings changed, start afresh."""
        slot = int(self.slots_of([stream])[0])
        for name, part in self._parts.items():
            self._arrays[name][slot] = part.fresh
            if (stored := _load(state.get(name), part, changed)) is not None:
                _fill(self._arrays[name][slot, ...], stored)
        self.tracks.pop(slot, None)
        if (stored := _load(state.get("tracks"), self._track, changed)) is not None:
            tracks = np.tile(self._track.fresh, (len(stored), 1))
            _fill(tracks, stored)
            self.tracks[slot] = tracks.tobytes()

    def _add(self, stream: str) -> int:
        if not self._free:
            self._free = list(range(len(self.slots), 2 * len(self.slots)))
            self._arrays = {name: np.concatenate([a, a]) for name, a in self._arrays.items()}
        slot = self.slots[stream] = self._free.pop()
        for name, array in self._arrays.items():
            array[slot] = self._parts[name].fresh
        return slot


def _load(saved: bytes | None, part: Part, changed: Set[str]) -> NDArray[Any] | None:
    if saved is None or not changed.isdisjoint(part.depends):
        return None
    stored = _decode(saved)
    if stored.version != part.version:
        return None
    data = zlib.decompress(stored.data) if stored.compressed else stored.data
    return np.frombuffer(data, stored.dtype).reshape(stored.shape)


def _fill(target: NDArray[Any], stored: NDArray[Any]) -> None:
    shared = tuple(slice(min(sizes)) for sizes in zip(target.shape, stored.shape, strict=True))
    target[shared] = stored[shared]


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
