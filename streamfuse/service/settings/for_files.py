"""The settings as the commands on files read them: nothing about Kafka is needed, or used."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from streamfuse.service.settings.loader import read_settings
from streamfuse.service.settings.schema import Settings


class _ForFiles(Settings):
    complete = False

    @model_validator(mode="before")
    @classmethod
    def _without_kafka(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A laptop has no password for the broker, and a file for files alone has no topics."""
        values = given | {"kafka": {"bootstrap_servers": "unused:0"}}
        if isinstance(output := given.get("output", {}), dict):
            values["output"] = output | {"topic": "output"}
        if isinstance(sources := given.get("sources"), dict):
            values["sources"] = {
                name: (own or {}) | {"topic": str(at)} if isinstance(own, dict | None) else own
                for at, (name, own) in enumerate(sources.items())
            }
        return values


def read_for_files(path: Path) -> Settings:
    return read_settings(path, _ForFiles)
