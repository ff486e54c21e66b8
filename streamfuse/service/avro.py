"""Which schemas each source's values are read by."""

from collections.abc import Iterable

from streamfuse.bus.registry import registry_of
from streamfuse.service.settings.schema import Settings
from streamfuse.service.settings.sources import SourceSettings
from streamfuse.wire.avro import Transcoder
from streamfuse.wire.naming import Entry


def transcoder_of(settings: Settings, source: SourceSettings) -> Transcoder | None:
    if source.own_schema:
        return Transcoder(source.own_schema)
    registry = settings.kafka.schema_registry
    return Transcoder(registry_of(registry).schemas) if registry else None


async def load_schemas(settings: Settings, read: Iterable[tuple[str, Iterable[Entry]]]) -> None:
    """Must come before any of these topics' entries are deserialized."""
    if registry := settings.kafka.schema_registry:
        topics = {source.topic for source in settings.sources.values() if not source.avro_schema}
        entries = (entry for topic, its in read if topic in topics for entry in its)
        await registry_of(registry).load(entries)
