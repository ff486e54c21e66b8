"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from streamfuse.core.errors import InputError

Sources = Annotated[
    list[str],
    typer.Option(
        "--source",
        metavar="NAME=PATH",
        help="A detector's name and its COCO, MOTChallenge, VOC or YOLO results. Repeat for each.",
    ),
]


def parse_sources(values: Sequence[str], option: str = "--source") -> dict[str, Path]:
    """Each NAME=PATH, in the order given. A path may hold "=", and a name may not."""
    sources: dict[str, Path] = {}
    for value in values:
        name, _, path = value.partition("=")
        name = name.strip()
        if not name or not path:
            raise InputError(f"{option} {value!r} is not NAME=PATH, such as yolo=results.json")
        if name in sources:
            raise InputError(f"{option} {name!r} is given twice; each source needs its own name")
        try:
            # A shell leaves the ~ in NAME=~/results.json as it is.
            sources[name] = Path(path).expanduser()
        except RuntimeError:
            sources[name] = Path(path)
    return sources
