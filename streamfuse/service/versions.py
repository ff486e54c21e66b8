"""Follows the `version` that each detector puts in its messages."""

import logging
from collections.abc import Iterable, Mapping

from streamfuse.model.format import Model
from streamfuse.service.status import Gauges, Status

log = logging.getLogger(__name__)

# A rollout runs a few versions side by side; more than this would only swell the metrics.
MOST, REMEMBERED = 4, 60.0


class Versions:
    def __init__(self, sources: Iterable[str], model: Model | None, status: Status) -> None:
        fitted = model.sources if model else {}
        self._fitted = {name: fitted[name].version if name in fitted else None for name in sources}
        self._seen: dict[str, dict[str, float]] = {name: {} for name in self._fitted}
        self._status = status

    def measure(self, heard: Mapping[str, set[str | None]], now: float) -> Gauges:
        """`heard` has each source's versions since the last call."""
        for name, seen in self._seen.items():
            versions = sorted(version for version in heard[name] if version is not None)[:MOST]
            new, fitted = [each for each in versions if each not in seen], self._fitted[name]
            if new and (seen or fitted not in (None, *new)):
                self._status.counts["version_changes", name] += bool(seen)
                about = {"source": name, "version": new[0], "version_in_model": fitted}
                log.warning(
                    "source %r runs another version; its scores may differ", name, extra=about
                )
            if versions:
                seen |= dict.fromkeys(versions, now)
                recent = sorted(seen.items(), key=lambda pair: pair[1])[-MOST:]
                self._seen[name] = {each: at for each, at in recent if now - at < REMEMBERED}
        return {
            "source_version_info": {
                (n, each): 1 for n, seen in self._seen.items() for each in seen
            },
            "version_mismatch": {
                (name,): bool(self._seen[name].keys() - {fitted})
                for name, fitted in self._fitted.items()
                if fitted is not None
            },
        }
