"""Settings as YAML, in which users' names stay the text that they are."""

from collections.abc import Mapping
from typing import Any

import yaml

from streamfuse.tools.doctor.findings import Changes, Seconds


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
