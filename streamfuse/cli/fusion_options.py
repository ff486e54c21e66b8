"""Options that the commands on files share, and the library's warnings as theirs."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from streamfuse.cli.progress import warn
from streamfuse.core.errors import InputError
from streamfuse.core.options import Scale, Source, choices

Aliases = Annotated[
    list[str] | None,
    typer.Option(
        "--alias",
        metavar="NAME=LABEL=MEANT",
        help="Read a source's label as another, such as yolo=pedestrian=person. Repeat for each.",
    ),
]
NameFiles = Annotated[
    list[str] | None,
    typer.Option(
        "--names",
        metavar="NAME=FILE",
        help="What a source's label ids mean: a name a line, or a YOLO data.yaml. Repeat for each.",
    ),
]
SourceGates = Annotated[
    list[str] | None,
    typer.Option(
        "--source-gate", metavar="NAME=[LABEL=]NUMBER", help="As --gate, for one source. Repeat."
    ),
]
SourceWeights = Annotated[
    list[str] | None,
    typer.Option(
        "--source-weight",
        metavar="NAME=NUMBER",
        help="Multiply a source's weight; 0 leaves it out. Repeat for each.",
    ),
]
Iou = Annotated[float | None, typer.Option(help="The IoU above which two boxes are one object.")]
NmsIou = Annotated[
    float | None, typer.Option(help="For dbf and its baselines, the IoU that suppresses a box.")
]
Scales = Annotated[
    list[str] | None,
    typer.Option(
        "--scores",
        metavar="NAME=SCALE",
        help=f"The scale of a source that no model knows: {choices(Scale)}.",
    ),
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", help="Keep only this label. Repeat for each.")
]
Gates = Annotated[
    list[str] | None,
    typer.Option(
        "--gate",
        metavar="[LABEL=]NUMBER",
        help="Leave out boxes whose confidence is lower: for all labels, or for one. Repeat.",
    ),
]


def target_options(labels: Sequence[str] | None, gates: Sequence[str] | None) -> dict[str, Any]:
    """The fields of `Fusion` that say which boxes count."""
    return {"labels": tuple(labels) if labels else None, **_gates("--gate", gates or ())}


def _gates(option: str, gates: Sequence[str]) -> dict[str, Any]:
    given = {}
    for each in gates:
        label, _, number = each.rpartition("=")
        try:
            given[label] = float(number)
        except ValueError:
            raise InputError(f"{option} {each!r} is not a number, or LABEL=NUMBER") from None
    return {"gate": given.pop("", 0.0), "gates": given}


def source_options(
    names: Collection[str],
    aliases: Sequence[str] | None,
    weights: Sequence[str] | None,
    scales: Sequence[str] | None = None,
    families: Sequence[str] | None = None,
    shadows: Sequence[str] | None = None,
    weight_option: str = "--source-weight",
    name_files: Sequence[str] | None = None,
    gates: Sequence[str] | None = None,
) -> dict[str, Source]:
    fields: dict[str, dict[str, Any]] = {name: {"aliases": {}} for name in names}
    for name, alias in _by_source("--alias", aliases, names):
        label, _, meant = alias.partition("=")
        if not label or not meant:
            raise InputError(f"--alias {f'{name}={alias}'!r} is not NAME=LABEL=MEANT")
        fields[name]["aliases"][label] = meant
    for name, weight in _by_source(weight_option, weights, names):
        try:
            fields[name]["weight"] = float(weight)
        except ValueError:
            raise InputError(f"{weight_option} of {name!r} is {weight!r}, not a number") from None
    for name, path in _by_source("--names", name_files, names):
        from streamfuse.files.formats.yolo import read_names

        if not path:
            raise InputError(f"--names {name!r} is not NAME=FILE, such as yolo=classes.txt")
        fields[name]["names"] = read_names(Path(path).expanduser())
        if not fields[name]["names"]:
            raise InputError(f"{path}: holds no names; give one a line")
    gated = list(_by_source("--source-gate", gates, names))
    for name, given in fields.items():
        given |= _gates("--source-gate", [gate for its, gate in gated if its == name])
    for name, scale in _by_source("--scores", scales, names):
        fields[name]["scores"] = scale
    for name, family in _by_source("--family", families, names):
        fields[name]["family"] = family
    for name in shadows or ():
        if name not in names:
            raise InputError(f"--shadow {name!r} is not a source's name: {', '.join(names)}")
        fields[name]["shadow"] = True
    options = {}
    for name, given in fields.items():
        try:
            options[name] = Source(**given)
        except InputError as error:
            raise InputError(f"source {name!r}: {error}") from None
    if not any(source.weight for source in options.values()):
        raise InputError(f"{weight_option} is 0 for every source, which leaves nothing to fuse")
    if not any(source.weight and not source.shadow for source in options.values()):
        raise InputError("--shadow leaves no source to fuse")
    return options


def _by_source(
    option: str, values: Sequence[str] | None, names: Collection[str]
) -> Iterator[tuple[str, str]]:
    for value in values or ():
        name, _, rest = value.partition("=")
        if name not in names:
            raise InputError(
                f"{option} {value!r} must start with a source's name and '=': {', '.join(names)}"
            )
        yield name, rest


def refuse_to_overwrite(out: Path, *inputs: Path | None) -> None:
    for given in inputs:
        if given and out.resolve() == given.resolve():
            raise InputError(f"{out}: writing there would change the input {given}")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn([record.getMessage()])


@contextmanager
def library_warnings() -> Iterator[None]:
    log, handler = logging.getLogger("streamfuse"), _Warnings(logging.WARNING)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
