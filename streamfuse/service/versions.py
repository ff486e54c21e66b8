"""Follows the `version` that each detector puts in its messages."""

import logging
from collections.abc import Mapping

from streamfuse.service.setup import Setup
from streamfuse.service.status import Gauges, Status

log = logging.getLogger(__name__)

# A rollout runs a few versions side by side; more than this would only swell the metrics.
MOST, REMEMBERED = 4, 60.0


class Versions:
    """A version is held against that in the model of the streams on which it is heard."""

    def __init__(self, setup: Setup, status: Status) -> None:
        models = setup.by_stream.map(lambda its: its.model.sources if its.model else {})
        self._fitted = models.map(lambda sources: {n: s.version for n, s in sources.items()})
        # By source, then by the version in a model: when each version was last heard.
        self._seen: dict[str, dict[str | None, dict[str, float]]] = {
            name: {fitted.get(name): {} for fitted in self._fitted.values()}
            for name in setup.settings.sources
        }
        self._status = status

    def measure(self, heard: Mapping[str, set[tuple[str, str | None]]], now: float) -> Gauges:
        """`heard` has each source's versions since the last call, each with a pattern."""
        for name, by_fitted in self._seen.items():
            for fitted in by_fitted:
                its = {v for v, at in heard[name] if self._fitted.at(at).get(name) == fitted}
                if its:
                    self._note(name, fitted, sorted(its)[:MOST], now)
        return {
            "source_version_info": {
                (name, version): 1
                for name, by_fitted in self._seen.items()
                for seen in by_fitted.values()
                for version in seen
            },
            "version_mismatch": {
                (name,): any(seen.keys() - {f} for f, seen in by_fitted.items() if f is not None)
                for name, by_fitted in self._seen.items()
                if by_fitted.keys() - {None}
            },
        }

    def _note(self, name: str, fitted: str | None, versions: list[str], now: float) -> None:
        seen = self._seen[name][fitted]
        new = [each for each in versions if each not in seen]
        if new and (seen or fitted not in (None, *new)):
            self._status.counts["version_changes", name] += bool(seen)
            about = {"source": name, "version": new[0], "version_in_model": fitted}
            log.warning("source %r runs another version; its scores may differ", name, extra=about)
        seen |= dict.fromkeys(versions, now)
        recent = sorted(seen.items(), key=lambda pair: pair[1])[-MOST:]
        self._seen[name][fitted] = {each: at for each, at in recent if now - at < REMEMBERED}
