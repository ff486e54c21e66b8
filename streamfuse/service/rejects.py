"""Bad input: counted, logged at a limited rate, and copied to the dead-letter topic."""

import logging
from math import inf

from streamfuse.kafka.reading import Place
from streamfuse.kafka.sending import Outgoing
from streamfuse.service.bus import Bus
from streamfuse.service.status import Status

log = logging.getLogger(__name__)

LOG_EVERY = 10.0
KEY_BYTES = 1024


class Rejects:
    def __init__(self, bus: Bus, topic: str, status: Status) -> None:
        self._bus, self._topic, self._status = bus, topic, status
        self._letters: list[Outgoing] = []
        self._logged: dict[tuple[str, str], float] = {}

    def add(
        self,
        source: str,
        reason: str,
        detail: str,
        origin: tuple[Place, int],
        key: bytes | None,
        value: bytes | None,
    ) -> None:
        self._status.counts["dead_letters", source, reason] += 1
        (topic, partition), offset = origin
        about = {"source": source, "reason": reason, "topic": topic}
        about |= {"partition": str(partition), "offset": str(offset)}
        headers = [(name, text.encode(errors="replace")) for name, text in about.items()]
        headers.append(("error", detail.encode(errors="replace")[:KEY_BYTES]))
        # Cut to fit, since a copy that the broker refuses would stop the good frames too.
        value = value and value[: self._bus.largest_record(self._topic)]
        self._letters.append((key and key[:KEY_BYTES], value, headers))
        if self.is_time_to_log(source, reason):
            log.warning(
                "source %r sent a bad record: %s. A copy is in %s; see docs/messages.md",
                source,
                detail,
                self._topic,
                extra={**about, "partition": partition, "offset": offset},
            )

    def is_time_to_log(self, source: str, reason: str) -> bool:
        now = self._bus.now()
        if due := now - self._logged.get((source, reason), -inf) >= LOG_EVERY:
            self._logged[source, reason] = now
        return due

    async def send(self) -> None:
        if self._letters:
            letters, self._letters = self._letters, []
            await self._bus.send(self._topic, letters)
