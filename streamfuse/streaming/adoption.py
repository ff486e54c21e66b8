"""Takes up the track ids that a stream's former owner published after its last checkpoint.

Those frames are fused again, but not always to the same tracks: other records may be late, or the
model new. So each published id goes to the track that has its box where it was last seen.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np

from streamfuse.core.arrays import F32, I64, Bools
from streamfuse.core.batch import Batch
from streamfuse.core.records import AlignedFrame
from streamfuse.fuser import Fuser
from streamfuse.shapes.box import Box
from streamfuse.shapes.catalog import envelopes
from streamfuse.streaming.snapshot import Key

# An id goes to a box of its label with at least this IoU, at most so many frames later.
SAME_OBJECT, BRIDGED = 0.5, 15

_key = attrgetter("key")


class Sighting(msgspec.Struct, array_like=True, gc=False):
    """Where an id was last published."""

    id: int
    key: Key
    label: str
    box: list[float]
    velocity: list[float]


class _Tracks(NamedTuple):
    """Those of one fused frame."""

    ids: I64
    boxes: F32
    labels: list[str]


class Adoption(msgspec.Struct):
    """One stream's. Part of the checkpoint format, since a successor can die while it recovers.

    Attributes:
        next_id: above any id that was published.
        sightings: in the order of their frames.
        matched: from the fuser's ids to the published ones.
        unpublished: once it has been `applied`, the fuser's first id that no consumer has seen.
    """

    next_id: int = 1
    sightings: list[Sighting] = []
    matched: dict[int, int] = {}
    unpublished: int = 0

    @property
    def applied(self) -> bool:
        return self.unpublished > 0

    def extend(self, other: "Adoption", after: Key) -> None:
        """Add what else was published. The fuser already knows the ids up to `after`."""
        new = [each for each in other.sightings if each.key > after]
        latest = {each.id: each for each in sorted([*self.sightings, *new], key=_key)}
        renewed = {each.id for each in new}
        self.sightings = sorted(latest.values(), key=_key)
        self.matched = {ours: id for ours, id in self.matched.items() if id not in renewed}
        self.next_id, self.unpublished = max(self.next_id, other.next_id), 0

    def compare(self, frame: AlignedFrame, step: int, fused: Batch, at: int) -> None:
        """Take a frame that has been fused again. A frame has `step` ids."""
        key, sightings = (frame.epoch, frame.frame), self.sightings
        first = bisect_left(sightings, (frame.epoch, frame.frame - BRIDGED * step), key=_key)
        own, stop = bisect_left(sightings, key, key=_key), bisect_right(sightings, key, key=_key)
        taken = set(self.matched.values()) if first < own else set()
        missed = [each for each in sightings[first:own] if each.id not in taken]
        if own < stop or missed:
            tracks = _tracks(fused, at)
            self.matched |= _pairs(sightings[own:stop], frame, tracks, tracks.ids > 0)
            free = (tracks.ids > 0) & ~np.isin(tracks.ids, [*self.matched])
            self.matched |= _pairs(missed, frame, tracks, free)

    def apply(self, fuser: Fuser, stream: str) -> None:
        """Before the first new frame. A track keeps a published id only if it was matched."""
        ids = {each.id: -1 for each in self.sightings} | self.matched
        fuser.renumber(stream, ids, self.next_id)
        self._forget(self.matched.values())
        self.matched, self.unpublished = {}, fuser.next_track_id(stream)

    def bridge(self, frame: AlignedFrame, step: int, fused: Batch, at: int) -> dict[int, int]:
        """Take a new frame. Returns the published ids that its new tracks should have instead."""
        self.sightings = [s for s in self.sightings if 0 < frame.frame - s.key[1] <= BRIDGED * step]
        tracks = _tracks(fused, at)
        found = _pairs(self.sightings, frame, tracks, tracks.ids >= self.unpublished)
        self._forget(found.values())
        self.unpublished = max(self.unpublished, int(tracks.ids.max(initial=0)) + 1)
        return found

    def _forget(self, ids: Iterable[int]) -> None:
        taken = set(ids)
        self.sightings = [each for each in self.sightings if each.id not in taken]


def _tracks(fused: Batch, at: int) -> _Tracks:
    rows = slice(*fused.offsets[at : at + 2])
    labels = [fused.names[label] for label in fused.labels[rows].tolist()]
    return _Tracks(fused.columns["track_ids"][rows], envelopes(fused.boxes[rows]), labels)


def _pairs(
    sightings: Sequence[Sighting], frame: AlignedFrame, tracks: _Tracks, free: Bools
) -> dict[int, int]:
    """From the ids of `free` tracks to those of the sightings, best overlap first."""
    candidates, boxes = [], Box(*tracks.boxes.T.astype(np.float64))
    for each in sightings if free.any() else ():
        with np.errstate(all="ignore"):
            moved = each.box + np.tile(each.velocity, 2) * (frame.frame - each.key[1])
            overlaps = boxes.similarity(Box(*moved))
        for row in np.flatnonzero(free & (overlaps >= SAME_OBJECT)).tolist():
            if tracks.labels[row] == each.label:
                ours = int(tracks.ids[row])
                candidates.append((overlaps[row], ours == each.id, ours, each.id))
    pairs: dict[int, int] = {}
    taken = set()
    for _, _, ours, published in sorted(candidates, reverse=True):
        if ours not in pairs and published not in taken:
            pairs[ours] = published
            taken.add(published)
    return pairs
