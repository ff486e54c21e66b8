"""Moves the boxes of a held word on to the present frame, with the help of the quick sources."""

from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.core.state import Memo, Streams, read, store
from streamfuse.core.timeline import ORDER, SLOT
from streamfuse.fusion.groups import Groups
from streamfuse.fusion.spaces import LabelSpace
from streamfuse.holding.forecasts import COLUMNS, FIRST_SCENE, GUIDE_COLUMNS, forecast
from streamfuse.holding.holder import Words

# A source with less than this share of the greatest weight guides no other.
LEAST_WEIGHT = 0.1


class Following(NamedTuple):
    """What `forecast` keeps of one slow source on one stream."""

    anchors: F32 = np.zeros((0, COLUMNS), np.float32)
    present: F32 = np.zeros((0, COLUMNS), np.float32)
    guides: F32 = np.zeros((0, GUIDE_COLUMNS), np.float32)
    scene: F64 = FIRST_SCENE


class Forecaster:
    def __init__(self) -> None:
        self.parts = {"forecasts": Memo(_encode, _decode, ("sources",))}

    def move(
        self,
        groups: Groups,
        weights: F64,
        space: LabelSpace,
        words: Words,
        timeline: I64,
        streams: Streams,
    ) -> Groups:
        """Changes the held rows of `groups` and their `weights` in place, and marks them."""
        kept, order = streams["forecasts"], timeline[ORDER]
        guiding = (words.ages <= 0) & (LEAST_WEIGHT * weights.max(axis=1, initial=0) <= weights.T).T
        rows = groups.boxes, groups.values, groups.source, groups.position
        layout = groups.starts, groups.frames, space.short_keys[groups.label], groups.largest
        arrays, slots, ages = (
            (*rows, *layout, groups.shape),
            timeline[SLOT].tolist(),
            words.ages.tolist(),
        )
        stop = 0
        for slot, each in groupby(order.tolist(), slots.__getitem__):
            own = [ages[frame] for frame in each]
            frames, before, after = order[stop : (stop := stop + len(own))], kept[slot] or {}, {}
            for source, its in enumerate(zip(*own, strict=True)):
                if max(its) < 0:
                    continue
                anchors, present, guides, scene = before.get(source) or Following()
                times = frames, words.gaps, words.ages, words.new, guiding, weights
                followed = forecast(arrays, source, times, anchors, present, guides, scene.copy())
                if its[-1] >= 0:
                    after[source] = Following(*followed)
            kept[slot] = after or None
        return groups._replace(ages=words.ages.clip(0))


def _encode(followed: dict[int, Following]) -> bytes:
    saved = {source: [store(array, 1) for array in each] for source, each in followed.items()}
    return msgspec.msgpack.encode(saved)


def _decode(data: bytes) -> dict[int, Following]:
    saved = msgspec.msgpack.decode(data, type=dict[int, list[bytes]])
    return {at: Following(*(read(array)[1].copy() for array in each)) for at, each in saved.items()}
