"""Advised changes to the settings: applied, or as YAML in which users' names stay text."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import yaml
from pydantic import BaseModel

from streamfuse.service.settings.schema import Settings
from streamfuse.service.settings.sources import SourceSettings
from streamfuse.shapes.geometry import Geometry
from streamfuse.wire.formats.custom import Paths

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


def changed(settings: Settings, changes: Changes) -> Settings:
    for path, value in changes.items():
        settings = _with(settings, path, value)
    return settings


def _with(owner: Any, path: tuple[str | int, ...], value: Any) -> Any:
    if not path:
        return value
    key, rest = path[0], path[1:]
    if key == "paths" and isinstance(owner, SourceSettings):
        return replace(owner, paths=value and Paths(**value))
    if isinstance(owner, Mapping):
        return {**owner, key: _with(owner.get(key, {}), rest, value)}
    inner = getattr(owner, str(key))
    if key == "stream_geometry" and rest:
        inner = {**inner, rest[0]: inner.get(rest[0], Geometry())}
    new = {str(key): _with(inner, rest, value)}
    if isinstance(owner, BaseModel):
        return owner.model_copy(update=new)
    if key == "format" and owner.silence == SourceSettings(topic="t", format=owner.format).silence:
        new["silence"] = None  # Its default goes by the format.
    return replace(owner, **new)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.Node:
        # Only within double quotes does an escape that a terminal needs still mean the same.
        style = None if text.isascii() and text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def row(self, items: tuple[Any, ...]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(tuple, _Dumper.row)
_Dumper.add_representer(Seconds, lambda dumper, seconds: dumper.text(str(seconds)))


def nested(changes: Changes) -> dict[Any, Any]:
    tree: dict[Any, Any] = {}
    for (*sections, key), value in changes.items():
        section = tree
        for name in sections:
            section = section.setdefault(name, {})
        section[key] = dict(value) if isinstance(value, Mapping) else value
    return tree


def as_yaml(changes: Changes) -> str:
    tree = nested(changes)
    text = yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
    if text.replace("\n", "").isprintable():
        return text
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, width=1 << 20)
