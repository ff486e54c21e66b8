"""A fused batch to one message a frame, without a numpy call for each."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamfuse.core.arrays import I32, I64, U16
from streamfuse.core.batch import Batch
from streamfuse.core.cache import Cache
from streamfuse.core.details import KINDS
from streamfuse.core.labels import LABEL_BYTES, as_given
from streamfuse.core.records import AlignedFrame
from streamfuse.jit.kernel import kernel
from streamfuse.shapes.catalog import envelopes
from streamfuse.wire.fused import FusedMessage, with_nulls
from streamfuse.wire.messages import field_for
from streamfuse.wire.recordings import as_lists
from streamfuse.wire.shedding import shed

Format = Literal["msgpack", "json"]
# The columns that have an entry for each source, and so lose those of the missing ones.
BY_SOURCE = {"members", "member_boxes"}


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
    """Writes fused frames.

    One that would pass `max_bytes` loses details, and if need be its worst boxes, and says so.
    """

    def __init__(self, sources: Sequence[str], model: str | None, form: Format) -> None:
        self._sources, self._model, self._packed = list(sources), model, form == "msgpack"
        self._encode = (msgspec.msgpack if self._packed else msgspec.json).Encoder().encode
        self.truncated = 0

    def encode(self, frames: Sequence[AlignedFrame], fused: Batch, max_bytes: int) -> list[bytes]:
        """A value for each frame that is not late."""
        values = [*map(self._encode, self._messages(frames, fused))]
        if max(map(len, values), default=0) > max_bytes:
            published = [at for at, frame in enumerate(frames) if not frame.late]
            for place, at in enumerate(published):
                if len(values[place]) > max_bytes:
                    values[place] = self._fitted(frames[at], fused, at, max_bytes)
        return values

    def _fitted(self, frame: AlignedFrame, fused: Batch, at: int, max_bytes: int) -> bytes:
        self.truncated += 1
        kept = total = int(fused.offsets[at + 1] - fused.offsets[at])
        while True:
            [message] = self._messages([frame], fused.first(at, kept), total - kept)
            value = shed(message, max_bytes, self._encode)
            if not kept or len(value) <= max_bytes:
                return value
            kept = int(0.95 * kept * max_bytes / len(value))

    def _messages(
        self, frames: Sequence[AlignedFrame], fused: Batch, cut: int = 0
    ) -> Iterator[FusedMessage]:
        """Each of the batch's columns goes into the message's field of the same name."""
        sources, packed, further = self._sources, self._packed, dict(fused.columns)
        spelt, ids = _labels_and_ids(fused.names)
        if packed:
            numbered, lists, list_starts = _number_labels(fused.labels, fused.offsets, ids)
            listed = [fused.names[label] for label in lists[: list_starts[-1]].tolist()]
            labels, starts = self._write(numbered), list_starts.tolist()
        else:
            labels = [spelt[label] for label in fused.labels.tolist()]
        boxes, scores, members = map(
            self._write, (envelopes(fused.boxes), fused.scores, further.pop("members"))
        )
        details = [(kind, further.pop(kind).tolist()) for kind in KINDS if kind in further]
        if (own := field_for(fused.boxes.shape[1])) != "boxes":
            further[own] = fused.boxes
        columns = [(name, self._write(column)) for name, column in further.items()]
        offsets, before, named = fused.offsets.tolist(), None, {}
        all_weights = fused.by_frame["weights"].tolist()
        for at, (frame, weights) in enumerate(zip(frames, all_weights, strict=True)):
            if frame.late:
                continue
            rows = slice(offsets[at], offsets[at + 1])
            if weights != before:
                before, named = weights, dict(zip(sources, weights, strict=True))
            message = FusedMessage(
                v=1,
                stream=frame.stream,
                epoch=frame.epoch,
                frame=frame.frame,
                closed=frame.reason,
                sources=sources,
                missing=[],
                weights=named,
                model=self._model,
                boxes=boxes[rows],
                scores=scores[rows],
                labels=labels[rows],
                members=members[rows],
                time_ns=frame.time_ns,
                width=frame.width,
                height=frame.height,
                truncated=cut,
                frame_id=frame.frame_id,
            )
            for name, column in columns:
                setattr(message, name, column[rows])
            for kind, entries in details:
                # Whether another frame of the batch has some must make no difference.
                if any(its := entries[rows]):
                    setattr(message, kind, [e or {} for e in its] if kind == "attributes" else its)
            if frame.fields:
                message.fields = {sources[at]: its for at, its in sorted(frame.fields.items())}
            if packed and (starts[at] < starts[at + 1] or not message.scores):
                message.names = listed[starts[at] : starts[at + 1]]
            if not all(frame.records):
                heard = [source for source, record in enumerate(frame.records) if record]
                message.sources = [sources[source] for source in heard]
                message.missing = [name for name in sources if name not in message.sources]
                message.weights = {sources[source]: weights[source] for source in heard}
                for name in fused.columns.keys() & BY_SOURCE:
                    theirs = fused.columns[name][rows].take(heard, axis=1)
                    setattr(message, name, self._write(theirs))
            yield message

    def _write(self, column: NDArray[Any]) -> Any:
        if self._packed:
            # msgspec writes a memoryview as `bin`, and slicing one by rows copies nothing.
            return column.data if column.size else b""
        if column.dtype.kind != "f":
            return column.tolist()
        return with_nulls(as_lists(column)) if column.ndim == 3 else as_lists(column)
