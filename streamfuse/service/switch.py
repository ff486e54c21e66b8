"""Tells whose a record is, on a topic that several detectors share."""

from collections.abc import Mapping

from streamfuse.service.avro import transcoder_of
from streamfuse.service.deserializer import Deserializer
from streamfuse.service.settings.schema import Settings
from streamfuse.wire.decoding import Decoder
from streamfuse.wire.naming import REPLAYED, Entry, field_reader, header
from streamfuse.wire.redaction import redacted_key

# So much of an id that no source has is shown.
SHOWN = 60


class Switch:
    """Chooses among one topic's deserializers by its sources' `source_from`."""

    def __init__(self, settings: Settings, topic: str, shards: int) -> None:
        by_stream, senders = settings.by_stream(), settings.senders(topic)
        self.where = settings.source_from(topic) or ""
        kind, _, self._name = self.where.partition(":")
        self._field = field_reader(self._name) if kind == "field" else None
        first = settings.sources[min(settings.topics[topic].values())]
        self._transcoder = transcoder_of(settings, first)
        self._check_size = Decoder(settings.limits).check_size
        self._by_id: Mapping[bytes | None, Deserializer] = {
            id.encode(): Deserializer(by_stream, names, shards) for id, names in senders.items()
        }
        self._ids = {n.encode(): id.encode() for id, its in senders.items() for n in its.values()}

    def id_of(self, entry: Entry) -> bytes | None:
        """Raises BadRecord if the id is in a value that cannot be read."""
        if entry.headers and entry.headers[0][0] == REPLAYED:
            return self._ids.get(entry.headers[0][1])
        if self._field is None:
            return header(entry, self._name)
        self._check_size(entry.value)
        return self._field(self._transcoder.plain(entry) if self._transcoder else entry.value)

    def pick(self, entry: Entry) -> Deserializer | None:
        """None if no source claims it."""
        return self._by_id.get(self.id_of(entry))

    def describe(self, entry: Entry) -> str:
        """Such as: the header detector = 'yolo'."""
        place, id = self.where.replace(":", " ", 1), self.id_of(entry)
        if id is None:
            return f"no {place}"
        return f"the {place} = {redacted_key(id)[:SHOWN].decode(errors='replace')!r}"


def switches(settings: Settings, shards: int) -> dict[str, Switch]:
    """For the topics whose sources have a `source_from`."""
    return {t: Switch(settings, t, shards) for t in settings.topics if settings.source_from(t)}
