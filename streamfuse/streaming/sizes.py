"""Scales a frame's records to one image, where they state different sizes."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from streamfuse.core.records import AlignedFrame, Record
from streamfuse.shapes.planes import Size
from streamfuse.streaming.scaling import scaled

UNSTATED = 0, 0
# A source's new size counts once it has been stated this many times in a row.
STEADY = 3


@dataclass(slots=True)
class _Statements:
    """One source's size that counts; what it last stated, and how many times in a row."""

    counted: Size
    last: Size
    times: int = 1
    steady: bool = False


class Sizes:
    """A stream's image is the largest of its sources', also while that source is missing.

    A source that changes its size alone does not enlarge the image that the others still state.
    """

    def __init__(self) -> None:
        self._streams: dict[str, dict[int, _Statements]] = {}

    def __bool__(self) -> bool:
        return bool(self._streams)

    def unify(self, frame: AlignedFrame, fractions: Set[int] = frozenset()) -> None:
        """`fractions` are the sources whose records fit an image of any size."""
        sizes = {
            r.source: (r.width, r.height) if r.width and r.height else UNSTATED
            for r in frame.records
            # Some detectors state a size only beside their boxes.
            if r and (r.width or r.scores)
        }
        stated = set(sizes.values()) - {UNSTATED}
        known = self._streams.get(frame.stream)
        if known is None:
            if not stated:
                return
            known = self._streams[frame.stream] = {}
        for source, size in sizes.items():
            if (its := known.get(source)) is None:
                known[source] = _Statements(size, size)
            elif not (its.steady and size == its.last == its.counted):
                its.times, its.last = its.times + 1 if size == its.last else 1, size
                its.steady |= size == its.counted and its.times >= STEADY
        if any(its.last != its.counted for its in known.values()):
            _reconsider(known, [known[source] for source in sizes])
        # Where no size counts, the frame's records must still meet in one image.
        size = largest({its.counted for its in known.values()} - {UNSTATED} or stated)
        if size != UNSTATED:
            frame.width, frame.height = size
            if stated - {size}:
                frame.records = [
                    _resized(r, size) if r and r.source not in fractions else r
                    for r in frame.records
                ]

    def forget(self, stream: str) -> None:
        self._streams.pop(stream, None)

    def snapshot(
        self, streams: Sequence[str], sources: Sequence[str]
    ) -> dict[str, dict[str, Size]]:
        known = ((name, self._streams[name]) for name in streams if name in self._streams)
        return {name: {sources[s]: its.counted for s, its in all_.items()} for name, all_ in known}

    def restore(self, saved: Mapping[str, Mapping[str, Size]], sources: Sequence[str]) -> None:
        for stream, sizes in saved.items():
            kept = ((source, sizes[name]) for source, name in enumerate(sources) if name in sizes)
            self._streams[stream] = {s: _Statements(size, size, STEADY, True) for s, size in kept}


def _reconsider(known: Mapping[int, _Statements], present: Sequence[_Statements]) -> None:
    image = largest({its.counted for its in known.values()})
    together = all(its.last != its.counted for its in present if its.counted != UNSTATED)
    upheld = any(its.last == image != UNSTATED for its in known.values())
    for its in present:
        enlarges = upheld and largest({image, its.last}) != image
        withdrawn = its.last == UNSTATED and not its.steady
        agreed = together and not upheld and its.last != UNSTATED
        if (
            its.last != its.counted
            and not enlarges
            and (its.times >= STEADY or agreed or withdrawn)
        ):
            its.counted, its.steady = its.last, its.times >= STEADY


def largest(sizes: set[Size]) -> Size:
    return max(sizes, key=lambda size: (size[0] * size[1], size), default=UNSTATED)


def _resized(record: Record, size: Size) -> Record:
    if not (record.width and record.height) or (record.width, record.height) == size:
        return record
    record = scaled(record, size[0] / record.width, size[1] / record.height, size)
    record.width, record.height = size
    return record
