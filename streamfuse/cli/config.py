"""The `--config` option of the commands that talk to Kafka."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from streamfuse.service.settings import Settings

Config = Annotated[Path, typer.Option(metavar="FILE", help="The settings, as YAML.")]


def settings_from(path: Path) -> "Settings":
    """Read the settings, and set up logging as they say."""
    from streamfuse.service.logs import configure_logs
    from streamfuse.service.settings_file import read_settings

    settings = read_settings(path)
    configure_logs(settings.log)
    return settings
