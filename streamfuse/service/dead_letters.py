"""Bad input: counted, logged at a limited rate, and copied to the dead-letter topic."""

import logging
import time

from streamfuse.bus.protocol import Bus, TopicPartition
from streamfuse.core.throttle import Throttle
from streamfuse.service.status import Status
from streamfuse.wire.redaction import redacted_key, redacted_value

log = logging.getLogger(__name__)

KEY_BYTES = 1024
# So many kinds of unclaimed record are named, once each; all are counted.
NAMED = 32


class DeadLetters:
    """Without a `bus`, no copies are kept. A copy's URLs have no secrets."""

    def __init__(self, status: Status, bus: Bus | None = None, topic: str = "") -> None:
        self._status, self._bus, self._topic = status, bus, topic
        self._throttle = Throttle(bus.now if bus else time.monotonic)
        self._named: set[tuple[str, str]] = set()

    def unclaimed(self, topic: str, kind: str) -> None:
        """It may be of a detector that is meant to be left out, so no copy is kept."""
        self._status.counts["unclaimed_records", topic] += 1
        if len(self._named) < NAMED and (topic, kind) not in self._named:
            self._named.add((topic, kind))
            log.warning(
                "no source claims the records of %s with %s, so they are ignored. "
                "If one should, set its `source_id`",
                topic,
                kind,
                extra={"topic": topic},
            )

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
            # Cut only afterwards: half a login cannot be told from a host.
            value = value and redacted_value(value)[: self._bus.largest_record(self._topic)]
            self._bus.offer(self._topic, (key and redacted_key(key)[:KEY_BYTES], value, headers))
        if self._throttle.allows(source, reason):
            copy = f"A copy is in {self._topic}; see" if self._bus else "See"
            log.warning(
                "%s sent a bad record: %s. %s docs/messages.md, or run `streamfuse doctor`",
                f"source {source!r}" if source else "an unknown source",
                detail,
                copy,
                extra={**about, "partition": partition, "offset": offset},
            )
