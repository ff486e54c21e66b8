"""Reads back what is on the output: each stream's last frame, and its track ids."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from streamfuse.bus.protocol import Bus, TopicPartition
from streamfuse.shapes.catalog import envelopes
from streamfuse.streaming.adoption import Adoption, Sighting
from streamfuse.streaming.snapshot import Key
from streamfuse.wire.decoding import BadRecord
from streamfuse.wire.fused import parse_name, read_fused


@dataclass
class Published:
    """One stream. `messages` has, by track id, the last message that had it, still encoded."""

    last: Key = 0, 0
    messages: dict[int, bytes] = field(default_factory=dict)
    # By frame, the id that its sources sent, where that is text.
    frame_ids: dict[int, str] = field(default_factory=dict)

    @property
    def next_id(self) -> int:
        return max([0, *self.messages]) + 1

    def adoption(self) -> Adoption:
        return Adoption(self.next_id, sorted(self._sightings(), key=lambda each: each.key))

    def _sightings(self) -> Iterator[Sighting]:
        for value in dict.fromkeys(self.messages.values()):
            with suppress(BadRecord):
                frame = read_fused(value)
                found, key = frame.detections, (frame.epoch, frame.frame)
                boxes = envelopes(found.boxes)
                for row, id in enumerate(found.track_ids.tolist()):
                    if self.messages.get(id) == value:
                        motion = boxes[row].tolist(), found.velocities[row].tolist()
                        yield Sighting(id, key, str(found.labels[row]), *motion)


async def read_published(bus: Bus, ranges: Mapping[TopicPartition, range]) -> dict[str, Published]:
    streams: dict[str, Published] = {}
    async for entries in bus.scan(ranges):
        for entry in entries:
            try:
                name = parse_name(entry.value)
            except BadRecord:
                continue  # Not ours.
            known, key = streams.setdefault(name.stream, Published()), (name.epoch, name.frame)
            ids = dict.fromkeys(name.ids, entry.value or b"")
            if key > known.last or not known.messages:
                known.messages |= ids
            else:
                # Consumers discard a frame that a stalled replica repeats, but its ids are spent.
                known.messages = ids | known.messages
            if name.frame_id:
                known.frame_ids.setdefault(name.frame, name.frame_id)
            known.last = max(key, known.last)
    return streams
