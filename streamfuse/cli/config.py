"""The options of the commands that talk to Kafka."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streamfuse.core.errors import InputError

if TYPE_CHECKING:
    from streamfuse.service.settings.schema import Settings

Config = Annotated[Path, typer.Option(metavar="FILE", help="The settings, as YAML.")]


def settings_from(path: Path) -> "Settings":
    """Read the settings, and set up logging as they say."""
    from streamfuse.service.logs import configure_logs
    from streamfuse.service.settings.loader import read_settings

    settings = read_settings(path)
    configure_logs(settings.log)
    return settings


def moment_of(option: str, text: str) -> Literal["earliest", "latest"] | int:
    if text == "earliest":
        return "earliest"
    if text == "latest":
        return "latest"
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{option} {text!r} is not earliest, latest or an ISO 8601 time") from None
    if time.tzinfo is None:
        raise InputError(
            f"{option} {text!r} has no time zone; end it with Z or an offset like +01:00"
        )
    return max(int(1000 * time.timestamp()), 0)
