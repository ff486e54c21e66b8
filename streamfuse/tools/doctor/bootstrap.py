"""The settings to start from: a file that may still lack something, or only topics' names."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError
from pydantic_settings import SettingsError

from streamfuse.core.errors import InputError
from streamfuse.files.disk import reporting
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.settings.schema import Settings
from streamfuse.tools.doctor.changes import Changes, as_yaml, nested

OUTPUT = "streamfuse.fused"


class _Unfinished(Settings):
    complete = False


def read_unfinished(path: Path) -> Settings:
    """As the service reads it, except that `alignment.fps` and `paths` are found if lacking."""
    return read_settings(path, _Unfinished)


def outline(servers: str, topics: Sequence[str], source_from: str | None = None) -> Changes:
    """Each topic is TOPIC or NAME=TOPIC. A name is otherwise what follows the topic's last dot."""
    ends = [topic.rpartition(".")[2] for topic in topics]
    found: dict[tuple[str | int, ...], str] = {("kafka", "bootstrap_servers"): servers}
    for given, end in zip(topics, ends, strict=True):
        name, _, topic = given.rpartition("=")
        name = name or (end if end and ends.count(end) == 1 and "=" not in end else topic)
        if ("sources", name, "topic") in found:
            raise InputError(f"--topic {name!r} is given twice")
        found["sources", name, "topic"] = topic
        if source_from and sum(each.rpartition("=")[2] == topic for each in topics) > 1:
            found["sources", name, "source_from"] = source_from
    return found | {("output", "topic"): OUTPUT}


def settings_of(outlined: Changes) -> Settings:
    """With what the environment adds, such as a login."""
    try:
        return Settings(**nested(outlined))
    except SettingsError as error:
        raise InputError(f"a STREAMFUSE_ environment variable is wrong: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        where, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(f"{where}: {cause}" if where else cause) from None


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and is never overwritten; check it with --config")


def write_first(path: Path, changes: Changes) -> None:
    """Only what was given and found, so that no secret of the environment's gets in."""
    heading = "# Written by `streamfuse doctor`. docs/reference.md describes every setting.\n"
    with reporting(path, "written"), path.open("x", encoding="utf-8") as file:
        file.write(heading + as_yaml(changes))
