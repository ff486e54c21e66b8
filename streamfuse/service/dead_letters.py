"""Bad input: counted, logged at a limited rate, and copied to the dead-letter topic."""

import logging
import time

from streamfuse.bus.protocol import Bus, TopicPartition
from streamfuse.core.throttle import Throttle
from streamfuse.service.status import Status

log = logging.getLogger(__name__)

KEY_BYTES = 1024


class DeadLetters:
    """Without a `bus`, no copies are kept."""

    def __init__(self, status: Status, bus: Bus | None = None, topic: str = "") -> None:
        self._status, self._bus, self._topic = status, bus, topic
        self._throttle = Throttle(bus.now if bus else time.monotonic)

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
        if self._bus:
            value = value and value[: self._bus.largest_record(self._topic)]
            self._bus.offer(self._topic, (key and key[:KEY_BYTES], value, headers))
        if self._throttle.allows(source, reason):
            copy = f"A copy is in {self._topic}; see" if self._bus else "See"
            log.warning(
                "source %r sent a bad record: %s. %s docs/messages.md, or run `streamfuse doctor`",
                source,
                detail,
                copy,
                extra={**about, "partition": partition, "offset": offset},
            )
