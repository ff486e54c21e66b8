"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from streamfuse.core.errors import InputError
from streamfuse.core.options import Scale, choices

Many = list[str] | None


def each(metavar: str | None, help: str) -> Any:
    """An option that may be repeated. Its name is that of the command's parameter."""
    return typer.Option(metavar=metavar, help=f"{help} Repeat for each.")


Sources = Annotated[
    list[str], each("NAME=PATH", "A detector's name and results, such as COCO, MOT, VOC or YOLO.")
]
Aliases = Annotated[
    Many, each("NAME=LABEL=MEANT", "Read a source's label as another: yolo=pedestrian=person.")
]
NameFiles = Annotated[
    Many, each("NAME=FILE", "What a source's label ids mean: a name a line, or a YOLO data.yaml.")
]
Formats = Annotated[
    Many, each("NAME=FORMAT", "What a source's or the truth's files hold, if they do not show it.")
]
SourceGates = Annotated[Many, each("NAME=[LABEL=]NUMBER", "As --gate, for one source.")]
SourceWeights = Annotated[Many, each("NAME=NUMBER", "Multiply a source's weight; 0 leaves it out.")]
Scales = Annotated[
    Many, each("NAME=SCALE", f"The scale of a source that no model knows: {choices(Scale)}.")
]
Strides = Annotated[
    Many, each("NAME=N", "Use only every Nth frame of a source, from each stream's first.")
]
Delays = Annotated[Many, each("NAME=FRAMES", "A source's boxes arrive so many frames late.")]
Labels = Annotated[Many, each(None, "Keep only this label.")]
Gates = Annotated[
    Many, each("[LABEL=]NUMBER", "Leave out boxes of lower confidence: of all labels, or of one.")
]
Frames = Annotated[
    Path | None, typer.Option(help="A COCO file of the images to use, with their ids and sizes.")
]
Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The service's settings. Options given here win over them."),
]
Streams = Annotated[Many, each("PATTERN", "Use only the streams that fit this shell pattern.")]
Shape = Annotated[
    Literal["box", "oriented", "box3d"] | None,
    typer.Option(help="The shape of the boxes. Otherwise the settings' or the model's, or box."),
]
Iou = Annotated[float | None, typer.Option(help="The IoU above which two boxes are one object.")]
NmsIou = Annotated[
    float | None, typer.Option(help="For dbf and its baselines, the IoU that suppresses a box.")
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


def parse_gates(values: Sequence[str] | None, option: str = "--gate") -> dict[str, Any]:
    """The fields `gates` and, if it is given, `gate` of `Fusion` or `Source`."""
    gates = {}
    for value in values or ():
        label, _, number = value.rpartition("=")
        try:
            gates[label] = float(number)
        except ValueError:
            raise InputError(f"{option} {value!r} is not a number, or LABEL=NUMBER") from None
    general = {"gate": gates.pop("")} if "" in gates else {}
    return {**general, "gates": gates}


def check_out(out: Path, *inputs: Path | None, like: str | None = None) -> None:
    """Refuse to write over an input. `like` is an example of `out`, if that must be a file."""
    for given in inputs:
        if given and out.resolve() == given.resolve():
            raise InputError(f"{out}: writing there would change the input {given}")
    if like and out.is_dir():
        raise InputError(f"{out}: is a folder; give a file, such as {like}")
