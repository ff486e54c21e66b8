"""What a fuser remembers of each stream, as rows of arrays that kernels update in place."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfuse.arrays import I64


class Streams:
    """Named arrays with a row, its slot, for each stream. `fresh` gives a new stream's rows.

    `tracks` has each slot's temporal memory, packed, since its length varies.
    """

    def __init__(self, fresh: Mapping[str, NDArray[Any]]) -> None:
        self._fresh = fresh
        self._arrays = {name: np.stack([row]) for name, row in fresh.items()}
        self._free = [0]
        self.slots: dict[str, int] = {}
        self.tracks: dict[int, bytes] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name]

    def slots_of(self, streams: Sequence[str]) -> I64:
        known = self.slots
        return np.array([known[s] if s in known else self._add(s) for s in streams], np.int64)

    def forget(self, stream: str) -> None:
        if stream in self.slots:
            self.tracks.pop(self.slots[stream], None)
            self._free.append(self.slots.pop(stream))

    def snapshot(self, stream: str) -> dict[str, bytes]:
        if stream not in self.slots:
            return {}
        slot = self.slots[stream]
        rows = {name: array[slot].tobytes() for name, array in self._arrays.items()}
        return {**rows, "tracks": self.tracks.get(slot, b"")}

    def restore(self, stream: str, rows: Mapping[str, bytes]) -> None:
        slot = self.slots_of([stream])[0]
        self.tracks[int(slot)] = rows.get("tracks", b"")
        for name, array in self._arrays.items():
            if name in rows:
                array[slot] = np.frombuffer(rows[name], array.dtype).reshape(array.shape[1:])

    def _add(self, stream: str) -> int:
        if not self._free:
            self._free = list(range(len(self.slots), 2 * len(self.slots)))
            self._arrays = {name: np.concatenate([a, a]) for name, a in self._arrays.items()}
        slot = self.slots[stream] = self._free.pop()
        for name, array in self._arrays.items():
            array[slot] = self._fresh[name]
        return slot
