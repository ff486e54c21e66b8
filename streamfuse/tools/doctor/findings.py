"""What a check has to say."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from streamfuse.tools.doctor.changes import Changes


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
