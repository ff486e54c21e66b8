"""JMESPath over a parsed value.

Its library interprets an expression anew for each object, which costs more than fusing the box.
So a path that only names fields and positions is followed here, for all objects at once.
"""

from collections.abc import Sequence
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from streamfuse.core.errors import InputError
from streamfuse.wire.decoding import BadRecord

Steps = Sequence[str | int]


class Path:
    """What matches nothing is None. `setting` is where the expression was given, for errors."""

    def __init__(self, expression: str, setting: str) -> None:
        self.name = f"{setting} ({expression})"
        try:
            self._tree = tree = jmespath.compile(expression).parsed
        except JMESPathError:
            raise InputError(
                f"{self.name} is not JMESPath. Paths look like result.boxes[0], and a name with "
                'other signs than letters, digits and _ needs double quotes: "@timestamp"'
            ) from None
        self._steps = _steps(tree)
        # Such as objects[*].box: the list, and what to take from each of its entries.
        self._projection = _plain_parts(tree, "projection")
        # Such as [x, y, w, h].
        self._selection = _plain_parts(tree, "multi_select_list")

    @property
    def fields(self) -> set[str]:
        """The names that it mentions."""
        return _fields(self._tree)

    def find(self, document: Any) -> Any:
        if self._steps is not None:
            return _follow(document, self._steps)
        if self._projection:
            listed = _follow(document, self._projection[0])
            # JMESPath would drop the nulls, and so shift one array against the others.
            return _column(listed, self._projection[1]) if isinstance(listed, list) else None
        return self._interpret(document)

    def each(self, objects: list[Any]) -> list[Any]:
        if self._steps is not None:
            return _column(objects, self._steps)
        if self._selection:
            return list(zip(*(_column(objects, steps) for steps in self._selection), strict=True))
        return [self.find(each) for each in objects]

    def _interpret(self, document: Any) -> Any:
        try:
            found = (interpreter := _Interpreter()).visit(self._tree, document)
        except (ValueError, TypeError, OverflowError, RecursionError):
            # Its own message quotes the value, which may hold a secret.
            raise BadRecord("invalid", f"{self.name} cannot be applied to it") from None
        # A filter or a projection on a misspelt field gives an empty list, and not null.
        return None if found == [] and interpreter.missed - interpreter.met else found


class _Interpreter(TreeInterpreter):
    """Notes the fields that were looked for. Those before `||` are allowed to be absent."""

    def __init__(self) -> None:
        super().__init__()
        self.met: set[str] = set()
        self.missed: set[str] = set()

    def visit_field(self, node: Any, value: Any) -> Any:
        present = isinstance(value, dict) and node["value"] in value
        (self.met if present else self.missed).add(node["value"])
        return super().visit_field(node, value)

    def visit_or_expression(self, node: Any, value: Any) -> Any:
        before, found = set(self.missed), super().visit_or_expression(node, value)
        self.missed = before
        return found


def _fields(node: Any) -> set[str]:
    if not isinstance(node, dict):  # The bounds of a slice.
        return set()
    own = {node["value"]} if node["type"] == "field" else set()
    return own.union(*map(_fields, node["children"]))


def _steps(node: Any) -> Steps | None:
    """None unless it only names fields and positions."""
    if node["type"] in ("field", "index"):
        return [node["value"]]
    if node["type"] not in ("subexpression", "index_expression", "identity", "current"):
        return None
    parts = _plain_parts(node, node["type"])
    return None if parts is None else [step for part in parts for step in part]


def _plain_parts(node: Any, kind: str) -> list[Steps] | None:
    """The steps of each child of a node of that kind, if all have such."""
    if node["type"] != kind:
        return None
    parts = [steps for child in node["children"] if (steps := _steps(child)) is not None]
    return parts if len(parts) == len(node["children"]) else None


def _follow(found: Any, steps: Steps) -> Any:
    for step in steps:
        if isinstance(step, str):
            found = found.get(step) if isinstance(found, dict) else None
        else:
            fits = isinstance(found, list) and -len(found) <= step < len(found)
            found = found[step] if fits else None
    return found


def _column(objects: list[Any], steps: Steps) -> list[Any]:
    column = objects
    try:
        for step in steps:
            # Python would also take a position in a text.
            if type(step) is int and {*map(type, column)} != {list}:
                raise TypeError
            column = [each[step] for each in column]
    except (LookupError, TypeError):
        return [_follow(each, steps) for each in objects]
    return column
