"""What the service's own metrics say of each source, over all streams."""

from collections import deque

import msgspec

from streamfuse.service.status import Status

# Delays are averaged over about so many readings, which are at least a second apart.
READINGS = 5


class Source(msgspec.Struct):
    """Attributes:
    role: `fused`, `muted`, `shadow`, or `unused` if its weight is 0 everywhere.
    rate: the share of the frames that it sends.
    delay: the recent mean, in seconds, from a frame's first record to its own.
    late: that delay is beyond the timeout, and yet frames wait for it.
    silent: on some stream it is no longer waited for.
    out_of_step: on how many streams its frame ids do not meet the others'.
    trusted: `consensus` trusts it on every stream, so a low weight is by design.
    """

    name: str
    role: str
    rate: float | None
    delay: float | None
    late: bool
    silent: bool
    out_of_step: int
    trusted: bool


class Sources:
    def __init__(self, status: Status) -> None:
        self._status = status
        self._readings: deque[dict[str, tuple[float, int]]] = deque(maxlen=READINGS)
        self._read_at = -1.0
        self._known: list[Source] = []

    def read(self, now: float) -> list[Source]:
        """In the fuser's order. While the replica has no gauges, the last that were known."""
        gauges = self._status.gauges
        if not (names := [name for (name,) in gauges.get("source_muted", ())]):
            return self._known
        delays, timeout = self._delays(names, now), gauges["timeout_seconds"][()]

        def describe(name: str) -> Source:
            def of(gauge: str) -> float | None:
                return gauges[gauge].get((name,))

            roles = {"muted": of("source_muted"), "shadow": of("source_shadow")}
            roles["unused"] = of("mean_weight") == 0
            return Source(
                name,
                next((role for role, holds in roles.items() if holds), "fused"),
                of("learned_rate"),
                delays.get(name),
                delays.get(name, 0) > timeout and not of("slow_streams"),
                bool(of("silent_streams")),
                int(of("unmatched_streams") or 0),
                of("mean_trust") == 1,
            )

        self._known = [describe(name) for name in names]
        return self._known

    def _delays(self, names: list[str], now: float) -> dict[str, float]:
        histograms = {name: self._status.histograms["source_delay", name] for name in names}
        sums = {name: (each.total, sum(each.counts)) for name, each in histograms.items()}
        if now - self._read_at >= 1 or not self._readings:
            self._readings.append(sums)
            self._read_at = now
        return {
            name: (sums[name][0] - total) / (sums[name][1] - count)
            for name, (total, count) in self._readings[0].items()
            if sums[name][1] > count
        }
