"""Reads the settings file, and turns whatever is wrong with it into one line."""

import os
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsError

from streamfuse.core.errors import InputError
from streamfuse.service.settings.schema import Settings

_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")
_BRANCH = re.compile(r"Tls|bool|str|constrained-\w+|[\w-]+\[.*\]")
_NULLS = ("", "~", "null", "Null", "NULL")


def read_settings(path: Path, kind: type[Settings] = Settings) -> Settings:
    """Relative paths in the file are taken from the file's own folder."""
    lines: dict[tuple[str, ...], int] = {}
    try:
        tree = yaml.compose(path.read_text(encoding="utf-8-sig"), yaml.BaseLoader)
        values = _values(tree, (), lines, path) if tree else {}
    except OSError as error:
        raise InputError(f"{path}: cannot read the settings: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        raise InputError(f"{path}, line {line}: the settings are not UTF-8 text") from None
    except (yaml.YAMLError, RecursionError) as error:
        # Its own message quotes the line, which may hold a password.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = re.sub(r" '[^']{3,}'$", "", problem or "unreadable")
        raise InputError(f"{where}: not valid YAML: {problem}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected settings such as `kafka:`, `sources:` and `output:`")
    try:
        # Only the constructor reads the environment, and it takes these as options of its own.
        if private := [name for name in values if name.startswith("_") or name == "self"]:
            raise InputError(f"{path}: {private[0]} is not a setting")
        return kind(**values)
    except SettingsError as error:
        raise InputError(f"a STREAMFUSE_ environment variable is wrong: {error}") from None
    except ValidationError as error:
        # A misspelt name also makes the real one missing, and is the more useful of the two.
        first = min(error.errors(), key=lambda each: each["type"] not in _UNKNOWN)
        raise InputError(_explain(first, path, lines)) from None


class Ending:
    """How a settings file ends. The first part of a file is often valid, and only this tells."""

    def __init__(self, path: Path) -> None:
        self._target = path.resolve()
        try:
            text = path.read_text(encoding="utf-8-sig")
            self._tree, self._newline = yaml.load(text, yaml.BaseLoader), text.endswith("\n")
        except (OSError, ValueError, yaml.YAMLError, RecursionError):
            self._tree, self._newline = {}, False

    def lacks(self, before: "Ending") -> str | None:
        """What an earlier version ended with, if that is gone."""
        # Kubernetes moves a link, and only once the file is whole.
        if self._target != before._target:
            return None
        last, node = [], before._tree
        while keys := _keys(node):
            last.append(keys[-1])
            node = node[keys[-1]]
        if not self._has(last):
            return f"its last setting, {'.'.join(map(str, last))}"
        return "its last line break" if before._newline and not self._newline else None

    def clears(self, name: str) -> bool:
        """Whether it says `name: null`. A bare `name:` may be a line that was cut."""
        return self._has([name]) and self._tree[name] in _NULLS[1:]

    def _has(self, setting: Sequence[str | int]) -> bool:
        node = self._tree
        for key in setting:
            if key not in _keys(node):
                return False
            node = node[key]
        return True


def _keys(node: Any) -> Sequence[str | int]:
    return range(len(node)) if isinstance(node, list) else [*node] if isinstance(node, dict) else ()


def _values(
    node: yaml.Node, at: tuple[str, ...], lines: dict[tuple[str, ...], int], path: Path
) -> Any:
    """Scalars stay text for pydantic to type, so that a stream 007 or a label `no` is kept."""
    if isinstance(node, yaml.SequenceNode):
        return [_values(item, at, lines, path) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        if node.style is None and node.value in _NULLS:
            return None
        is_model = at == ("model",) or (at[:1], at[2:]) == (("streams",), ("model",))
        is_schema = (at[:1], at[2:]) == (("sources",), ("avro_schema",))
        is_path = is_model or is_schema or (at[:1] == ("kafka",) and at[-1].endswith("_file"))
        return path.parent / Path(node.value).expanduser() if is_path else node.value
    values: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        here = (*at, name := str(key.value))
        if name in values:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: {name} is given twice")
        lines[here] = key.start_mark.line + 1
        if name == "<<" and isinstance(value, yaml.MappingNode):
            merged = _values(value, at, lines, path)
        elif at[:1] != ("streams",) or len(at) == 1 or value.value != "" or value.style:
            values[name] = _values(value, here, lines, path)
    # A setting left empty has its default, unless that would drop a source or turn TLS off.
    # For some streams, it has the usual value, and only a written `null` takes that away.
    given, kept = (merged | values).items(), at == ("sources",) or at[:1] == ("streams",)
    return {k: v for k, v in given if v is not None or kept or k == "tls"}


def _explain(error: ErrorDetails, path: Path, lines: dict[tuple[str, ...], int]) -> str:
    # Pydantic also names the branch of a union that it tried.
    at = tuple(str(part) for part in error["loc"] if not _BRANCH.fullmatch(str(part)))
    known = next((at[:depth] for depth in range(len(at), 0, -1) if at[:depth] in lines), None)
    where, name = f"{path}, line {lines[known]}" if known else str(path), ".".join(at)
    if (variable := f"STREAMFUSE_{'__'.join(at)}".upper()) in map(str.upper, os.environ):
        where = f"the environment variable {variable}"
    if error["type"] in _UNKNOWN:
        valid = _names_in(at[:-1])
        nearest = get_close_matches(at[-1].lower(), valid, n=1)
        hint = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(valid)}"
        return f"{where}: {name} is not a setting; {hint}"
    if error["type"] == "missing":
        return f"{where}: {name} is missing"
    if error["type"] == "tuple_type":
        example = "[1920, 1080]" if at[-1] in ("size", "letterbox") else "[a, b]"
        return f"{where}: {name} must be a list, such as {example}"
    if error["type"] in ("dataclass_type", "model_type") or (
        error["type"] == "dict_type" and _names_in(at)
    ):
        return f"{where}: {name} must hold settings, from: {', '.join(_names_in(at))}"
    return f"{where}: {name}{': ' if name else ''}{error['msg'].removeprefix('Value error, ')}"


def _names_in(section: Sequence[str]) -> list[str]:
    schema = node = Settings.model_json_schema()
    for name in section:
        node = node.get("properties", {}).get(name) or node.get("additionalProperties") or {}
        if reference := node.get("anyOf", [node])[0].get("$ref"):
            node = schema["$defs"][reference.rpartition("/")[2]]
    return list(node.get("properties", ()))
