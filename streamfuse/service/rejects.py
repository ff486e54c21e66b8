"""Bad input: counted, logged at a limited rate, and copied to the dead-letter topic."""

import logging
from collections.abc import Callable
from math import inf

from streamfuse.bus.kafka.consumer import TopicPartition
from streamfuse.bus.kafka.producer import Outgoing
from streamfuse.bus.protocol import Bus
from streamfuse.service.status import Status

log = logging.getLogger(__name__)

LOG_EVERY = 10.0
KEY_BYTES = 1024


class Rejects:
    """Without a `topic`, no copies are kept."""

    def __init__(self, clock: Callable[[], float], status: Status, topic: str | None) -> None:
        self._clock, self._status, self._topic = clock, status, topic
        self._letters: list[Outgoing] = []
        self._logged: dict[tuple[str, str], float] = {}

    def add(
        self,
        source: str,
        reason: str,
        detail: str,
        origin: tuple[TopicPartition, int],
        key: bytes | None,
        value: bytes | None,
    ) -> None:
        self._status.counts["dead_letters", source, reason] += 1
        (topic, partition), offset = origin
        about = {"source": source, "reason": reason, "topic": topic}
        about |= {"partition": str(partition), "offset": str(offset)}
        headers = [(name, text.encode(errors="replace")) for name, text in about.items()]
        headers.append(("error", detail.encode(errors="replace")[:KEY_BYTES]))
        if self._topic:
            self._letters.append((key and key[:KEY_BYTES], value, headers))
        if self.is_time_to_log(source, reason):
            copy = f"A copy is in {self._topic}; see" if self._topic else "See"
            log.warning(
                "source %r sent a bad record: %s. %s docs/messages.md, or run `streamfuse doctor`",
                source,
                detail,
                copy,
                extra={**about, "partition": partition, "offset": offset},
            )

    def is_time_to_log(self, source: str, reason: str) -> bool:
        now = self._clock()
        if due := now - self._logged.get((source, reason), -inf) >= LOG_EVERY:
            self._logged[source, reason] = now
        return due

    def send(self, bus: Bus) -> None:
        if self._topic and self._letters:
            room = bus.largest_record(self._topic)
            letters = [(key, value and value[:room], about) for key, value, about in self._letters]
            self._letters = []
            bus.offer(self._topic, letters)
