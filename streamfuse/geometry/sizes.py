"""Scales a frame's records to one image, where they state different sizes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import msgspec

from streamfuse.geometry.planes import Size, affine
from streamfuse.geometry.warping import warp
from streamfuse.records import Closed, Record

_scaling = lru_cache(maxsize=256)(affine)


class Sizes:
    """A stream's image is the largest that its sources last stated.

    So the output keeps its coordinates while that source is missing.
    """

    def __init__(self) -> None:
        self._stated: dict[str, dict[int, Size]] = {}

    def __bool__(self) -> bool:
        return bool(self._stated)

    def unify(self, frame: Closed) -> None:
        stated = self._stated.get(frame.stream)
        for record in frame.records:
            if record and record.width and record.height:
                stated = stated or self._stated.setdefault(frame.stream, {})
                stated[record.source] = record.width, record.height
        if not stated:
            return
        if len(sizes := set(stated.values())) == 1:
            [(frame.width, frame.height)] = sizes
        else:
            size = frame.width, frame.height = max(sizes, key=lambda s: (s[0] * s[1], s))
            frame.records = [record and _resized(record, size) for record in frame.records]

    def forget(self, stream: str) -> None:
        self._stated.pop(stream, None)

    def snapshot(
        self, streams: Sequence[str], sources: Sequence[str]
    ) -> dict[str, dict[str, Size]]:
        stated = ((name, self._stated[name]) for name in streams if name in self._stated)
        return {name: {sources[s]: size for s, size in sizes.items()} for name, sizes in stated}

    def restore(self, saved: Mapping[str, Mapping[str, Size]], sources: Sequence[str]) -> None:
        for stream, sizes in saved.items():
            self._stated[stream] = {
                s: sizes[name] for s, name in enumerate(sources) if name in sizes
            }


def _resized(record: Record, size: Size) -> Record:
    if not (record.width and record.height) or (record.width, record.height) == size:
        return record
    boxes = warp(record.boxes, _scaling(size[0] / record.width, size[1] / record.height))
    return msgspec.structs.replace(record, boxes=boxes, width=size[0], height=size[1])
