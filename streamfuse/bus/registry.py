"""Looks up the Avro schemas that records name, in a Confluent Schema Registry."""

import asyncio
import logging
import time
from collections.abc import Iterable
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from streamfuse.bus.settings import SchemaRegistry
from streamfuse.bus.web import Service, in_thread
from streamfuse.core.errors import BusError, InputError, RefusedError
from streamfuse.core.throttle import Throttle
from streamfuse.wire.avro import Schema, named_schema
from streamfuse.wire.extras import require
from streamfuse.wire.framing import SchemaId
from streamfuse.wire.naming import Entry

log = logging.getLogger(__name__)

# In seconds: for how long one look-up is tried again, how often, and how long it is believed that
# a schema cannot be used.
PATIENCE, RETRY, BELIEVED = 8.0, 0.25, 60.0


class _Unusable(Exception):
    pass


class Registry:
    """An id's schema never changes, so `schemas` keeps each for good."""

    def __init__(self, settings: SchemaRegistry) -> None:
        require("avro", "kafka.schema_registry")
        settings.secret("password")  # A file that cannot be read should stop the start.
        self._settings, self._throttle = settings, Throttle(time.monotonic)
        self._service = Service("the Schema Registry", settings.url, settings.ca_file)
        self.schemas: dict[SchemaId, Schema | str] = {}
        self._doubted: dict[SchemaId, float] = {}

    async def load(self, entries: Iterable[Entry]) -> None:
        """Return once `schemas` has all that these name. No record is given up for an outage."""
        now = time.monotonic()
        for id in [id for id, until in self._doubted.items() if until < now]:
            del self.schemas[id], self._doubted[id]
        for named in {named_schema(entry)[0] for entry in entries} - self.schemas.keys():
            if named is not None:
                await self._load(named, now + PATIENCE)

    async def _load(self, id: SchemaId, deadline: float) -> None:
        while id not in self.schemas:
            try:
                self.schemas[id] = await asyncio.wrap_future(in_thread(partial(self._fetch, id)))
            except _Unusable as error:
                self.schemas[id], self._doubted[id] = str(error), time.monotonic() + BELIEVED
            except BusError as error:
                if isinstance(error, RefusedError) or time.monotonic() > deadline:
                    raise
                if self._throttle.allows():
                    log.warning("%s; reading waits for the schema %s", error, id)
                await asyncio.sleep(RETRY)

    def _fetch(self, id: SchemaId) -> Schema:
        found = self._get(f"schemas/{'ids' if isinstance(id, int) else 'guids'}/{id}")
        if (kind := found.get("schemaType") or "AVRO") != "AVRO":
            raise _Unusable(f"that is {str(kind)[:20]}, and only Avro and plain JSON are read")
        try:
            return Schema(found["schema"], [*self._references(found, {}).values()])
        except InputError as error:
            raise _Unusable(str(error)) from None

    def _references(self, schema: dict[str, Any], texts: dict[str, str]) -> dict[str, str]:
        for each in schema.get("references") or ():
            path = f"subjects/{quote(each['subject'], safe='')}/versions/{int(each['version'])}"
            if path not in texts:
                self._references(found := self._get(path), texts)
                texts[path] = found["schema"]
        return texts

    def _get(self, path: str) -> dict[str, Any]:
        given, name = self._settings, self._service.name
        try:
            login = None if given.username is None else (given.username, given.secret("password"))
        except InputError as error:
            raise BusError(str(error)) from None
        status, answer = self._service.ask(f"{given.url.rstrip('/')}/{path}", login)
        if status == 200 and "schema" in answer:
            return answer
        # Any other 404 is a proxy's, or that of a wrong URL, and says nothing of the schema.
        if status == 404 and answer.get("error_code") in (40401, 40402, 40403):
            raise _Unusable("the Schema Registry has none such")
        if status in (401, 403):
            raise RefusedError(f"{name} refused the login, with the status {status}")
        raise BusError(f"{name} gave no schema, but the status {status}")


@cache
def registry_of(settings: SchemaRegistry) -> Registry:
    """One for the process, so that what it knows outlasts a lost connection to Kafka."""
    return Registry(settings)
