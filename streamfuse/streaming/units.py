"""Notices a source that sends fractions of the image beside one that sends pixels."""

from collections.abc import Callable, Sequence, Set
from functools import lru_cache

from streamfuse.core.records import AlignedFrame, Record
from streamfuse.shapes.catalog import envelopes, name_of
from streamfuse.shapes.units import fraction_votes
from streamfuse.streaming.scaling import rows_of, scaled

# A source that has sent pixels is doubted only after so many records that look like fractions.
SURE = 10
NOBODY: frozenset[int] = frozenset()
# The bit of a float32's last byte that is set from 2 upward.
_TWO_OR_MORE = 0x40


class Units:
    """For each stream and source, a *lean*: up to SURE for pixels, and down to -SURE for fractions.

    `guessed` says whether a source's settings leave its unit open on a stream. `scaled` has, for
    each source whose fractions were made pixels, a stream on which that happened.
    """

    def __init__(self, sources: int, guessed: Callable[[str, int], bool]) -> None:
        self._sources, self._guessed = sources, lru_cache(maxsize=1 << 15)(guessed)
        self._leans: dict[str, list[int]] = {}
        self.scaled: dict[int, str] = {}

    def fractions(self, frame: AlignedFrame) -> Set[int]:
        """The sources whose records in a stream's next frame are fractions."""
        leans, found = self._leans.get(frame.stream), NOBODY
        if leans is None:
            leans = self._leans[frame.stream] = [0] * self._sources
        for record in frame.records:
            if record and (boxes := record.boxes):
                # The first box's far corner, or its sides, are enough to show no change.
                if (boxes[11] | boxes[15]) & _TWO_OR_MORE:
                    if leans[record.source] == SURE:
                        continue
                elif leans[record.source] == -SURE:
                    found |= {record.source}
                    continue
                elif not self._guessed(frame.stream, record.source):
                    continue
                if self._judge(frame.stream, record, leans):
                    found |= {record.source}
        return found

    def _judge(self, stream: str, record: Record, leans: list[int]) -> bool:
        source, lean = record.source, leans[record.source]
        if name_of(boxes := rows_of(record)) == "box3d":
            return False  # Those are in no image.
        small, large = fraction_votes(envelopes(boxes))
        if large.any() and large.sum() >= small.sum():
            # One wild record does not undo what a source has long shown.
            leans[source] = lean + 1 if lean < -1 else SURE
            return False
        if not self._guessed(stream, source):
            return False
        if small.any():
            leans[source] = max(lean - 1, -SURE)
        return lean < 0 or leans[source] < 0

    def to_pixels(self, frame: AlignedFrame, fractions: Set[int]) -> list[Record]:
        """Scale those records, if another source sends pixels. Takes out any that cannot be."""
        if max(self._leans[frame.stream]) <= 0:
            return []
        records = [record for record in frame.records if record and record.source in fractions]
        frame.records = [*frame.records]
        if not (frame.width and frame.height and frame.width * frame.height > 1):
            for record in records:
                frame.records[record.source] = None
            frame.reason = "passed" if frame.reason == "complete" else frame.reason
            return records
        for record in records:
            self.scaled[record.source] = frame.stream
            size = frame.width, frame.height
            frame.records[record.source] = scaled(record, *size, size)
        return []

    def forget(self, stream: str) -> None:
        self._leans.pop(stream, None)

    def snapshot(self, streams: Sequence[str], sources: Sequence[str]) -> dict[str, dict[str, int]]:
        known = (stream for stream in streams if stream in self._leans)
        return {stream: dict(zip(sources, self._leans[stream], strict=True)) for stream in known}

    def restore(self, stream: str, leans: Sequence[int]) -> None:
        self._leans[stream] = [
            lean if lean > 0 or self._guessed(stream, source) else 0
            for source, lean in enumerate(leans)
        ]
