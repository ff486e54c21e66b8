"""A fused batch to one message a frame, without a numpy call for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np

from streamfuse.core.arrays import F32, I32, I64, U16
from streamfuse.core.batch import FusedBatch
from streamfuse.core.cache import Cache
from streamfuse.core.labels import LABEL_BYTES, as_given
from streamfuse.core.records import AlignedFrame
from streamfuse.jit.kernel import kernel
from streamfuse.wire.fused import FusedMessage, with_nulls
from streamfuse.wire.recordings import as_lists

Format = Literal["msgpack", "json"]


@kernel
def _number_labels(labels: I32, offsets: I64, ids: I64) -> tuple[U16, I32, I64]:
    """Give each row an id: its label's own if the frame has only such, else a place in a list.

    Returns the ids, each frame's list of labels, and the lists' offsets.
    """
    numbered, listed = np.empty(len(labels), np.uint16), np.empty(len(labels), np.int32)
    starts, place = np.empty(len(offsets), np.int64), np.empty(len(ids), np.int64)
    for label in range(len(ids)):
        place[label] = -1
    starts[0] = count = 0
    for frame in range(len(offsets) - 1):
        named = False
        for row in range(offsets[frame], offsets[frame + 1]):
            named |= not 0 <= ids[labels[row]] <= 0xFFFF
        for row in range(offsets[frame], offsets[frame + 1]):
            label = labels[row]
            if named and place[label] < starts[frame]:
                place[label], listed[count] = count, label
                count += 1
            numbered[row] = place[label] - starts[frame] if named else ids[label]
        starts[frame + 1] = count
    return numbered, listed, starts


# By the identity of a list of labels, which the entry keeps alive: hashing it would read it all.
_spelt: Cache[int, tuple[tuple[str, ...], list[str | int], I64]] = Cache()


def _labels_and_ids(names: tuple[str, ...]) -> tuple[list[str | int], I64]:
    if (found := _spelt.get(id(names))) is None:
        # What starts with a letter is no id.
        labels = [as_given(name) if name < "A" else name for name in names]
        ids = np.array([-1 if isinstance(x, str) else x for x in labels], np.int64)
        size = 2 * LABEL_BYTES * len(names) + sum(map(len, names))
        found = _spelt.put(id(names), (names, labels, ids), size)
    return found[1:]


class Encoder:
    """Writes fused frames. One that would pass `max_bytes` loses its worst boxes, and says so."""

    def __init__(self, sources: Sequence[str], model: str | None, form: Format) -> None:
        self._sources, self._model, self._packed = list(sources), model, form == "msgpack"
        self._encode = (msgspec.msgpack if self._packed else msgspec.json).Encoder().encode
        self.truncated = 0

    def encode(
        self, frames: Sequence[AlignedFrame], fused: FusedBatch, max_bytes: int
    ) -> list[bytes]:
        fused = _members_as_sent(frames, fused)
        values = self._messages(frames, fused)
        for at in [at for at, value in enumerate(values) if len(value) > max_bytes]:
            self.truncated += 1
            kept = total = int(fused.offsets[at + 1] - fused.offsets[at])
            while kept and len(values[at]) > max_bytes:
                kept = int(0.95 * kept * max_bytes / len(values[at]))
                [values[at]] = self._messages([frames[at]], _best(fused, at, kept), total - kept)
        return values

    def _messages(
        self, frames: Sequence[AlignedFrame], fused: FusedBatch, cut: int = 0
    ) -> list[bytes]:
        sources, packed, names = self._sources, self._packed, fused.names
        spelt, ids = _labels_and_ids(names)
        boxes: Any
        scores: Any
        labels: Any
        members: Any
        quality: Any = fused.quality
        carried: Any = fused.carried
        if packed:
            numbered, lists, list_starts = _number_labels(fused.labels, fused.offsets, ids)
            listed = [names[label] for label in lists[: list_starts[-1]].tolist()]
            starts = list_starts.tolist()
            columns = fused.boxes, fused.scores, numbered, fused.members
            # msgspec writes a memoryview as `bin`, and slicing one by rows copies nothing.
            boxes, scores, labels, members = (c.data if c.size else b"" for c in columns)
            quality, carried = (c if c is None else c.data for c in (quality, carried))
        else:
            boxes, scores = as_lists(fused.boxes), as_lists(fused.scores)
            labels = [spelt[label] for label in fused.labels.tolist()]
            members = fused.members.tolist()
            quality = None if quality is None else as_lists(quality)
            carried = None if carried is None else carried.tolist()
        offsets, values, before, named = fused.offsets.tolist(), [], None, {}
        for at, (frame, weights) in enumerate(zip(frames, fused.weights.tolist(), strict=True)):
            rows = slice(offsets[at], offsets[at + 1])
            if weights != before:
                before, named = weights, dict(zip(sources, weights, strict=True))
            message = FusedMessage(
                1,
                frame.stream,
                frame.epoch,
                frame.frame,
                frame.reason,
                sources,
                [],
                named,
                self._model,
                boxes[rows],
                scores[rows],
                labels[rows],
                members[rows],
                None,
                frame.time_ns,
                frame.width,
                frame.height,
                cut,
                None if quality is None else quality[rows],
                None if carried is None else carried[rows],
            )
            if packed and (starts[at] < starts[at + 1] or not message.scores):
                message.names = listed[starts[at] : starts[at + 1]]
            if not all(frame.records):
                heard = [source for source, record in enumerate(frame.records) if record]
                message.sources = [sources[source] for source in heard]
                message.missing = [name for name in sources if name not in message.sources]
                message.weights = {sources[source]: weights[source] for source in heard}
                theirs = fused.members[rows].take(heard, axis=1)
                message.members = theirs.tobytes() if packed else theirs.tolist()
            if fused.member_boxes is not None:
                heard = [source for source, record in enumerate(frame.records) if record]
                self._add_floor(message, fused.boxes[rows], fused.member_boxes[rows][:, heard])
            values.append(self._encode(message))
        return values

    def _add_floor(self, message: FusedMessage, squares: F32, member_boxes: F32) -> None:
        positions = (squares[:, :2] / 2 + squares[:, 2:] / 2).astype(np.float32)
        if self._packed:
            message.positions, message.member_boxes = positions.tobytes(), member_boxes.tobytes()
        else:
            message.positions = as_lists(positions)
            message.member_boxes = with_nulls(as_lists(member_boxes))


def _members_as_sent(frames: Sequence[AlignedFrame], fused: FusedBatch) -> FusedBatch:
    """Members index a record's boxes, but its message may also have had entries that are none."""
    members = None
    for at, frame in enumerate(frames):
        for record in frame.records:
            if record and record.indices:
                members = fused.members.copy() if members is None else members
                theirs = members[fused.offsets[at] : fused.offsets[at + 1], record.source]
                theirs[:] = np.array([*record.indices, -1])[theirs]
    return fused if members is None else replace(fused, members=members)


def _best(fused: FusedBatch, frame: int, count: int) -> FusedBatch:
    rows, one = slice(fused.offsets[frame], fused.offsets[frame] + count), slice(frame, frame + 1)
    return FusedBatch(
        boxes=fused.boxes[rows],
        scores=fused.scores[rows],
        labels=fused.labels[rows],
        members=fused.members[rows],
        offsets=np.array([0, count]),
        weights=fused.weights[one],
        dropped=fused.dropped[one],
        names=fused.names,
        quality=None if fused.quality is None else fused.quality[rows],
        carried=None if fused.carried is None else fused.carried[rows],
        member_boxes=None if fused.member_boxes is None else fused.member_boxes[rows],
    )
