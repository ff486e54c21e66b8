"""What a check has to say, and the settings that it advises."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from streamfuse.service.settings.schema import Settings
from streamfuse.service.settings.sources import SourceSettings
from streamfuse.shapes.geometry import Geometry

# By the path of a setting, such as ("sources", "yolo", "stride"): its value.
Changes = Mapping[tuple[str | int, ...], Any]


class Seconds(float):
    """A setting that is written with its unit."""

    def __str__(self) -> str:
        return (
            f"{1000 * self:.0f}ms"
            if abs(self) < 10
            else f"{self:.3f}".rstrip("0").rstrip(".") + "s"
        )


@dataclass(frozen=True)
class Finding:
    """A `problem` costs frames or boxes. Anything else is only worth knowing."""

    text: str
    changes: Changes = field(default_factory=dict)
    problem: bool = True


def note(text: str, changes: Changes | None = None) -> Finding:
    return Finding(text, changes or {}, problem=False)


def of_source(name: str, /, *within: str, **values: Any) -> Changes:
    return {("sources", name, *within, setting): value for setting, value in values.items()}


def listed(names: Iterable[str], most: int = 5) -> str:
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def changed(settings: Settings, changes: Changes) -> Settings:
    for path, value in changes.items():
        settings = _with(settings, path, value)
    return settings


def _with(owner: Any, path: tuple[str | int, ...], value: Any) -> Any:
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(owner, Mapping):
        # Only `stream_geometry` has sections that may not be there yet.
        return {**owner, key: _with(owner.get(key, Geometry()), rest, value)}
    new = {str(key): _with(getattr(owner, str(key)), rest, value)}
    if isinstance(owner, BaseModel):
        return owner.model_copy(update=new)
    if key == "format" and owner.silence == SourceSettings(topic="t", format=owner.format).silence:
        new["silence"] = None  # Its default goes by the format.
    return replace(owner, **new)
