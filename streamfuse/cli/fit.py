"""`streamfuse fit`: labelled frames to a model file."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamfuse.cli.fusion_options import (
    Aliases,
    Iou,
    NmsIou,
    SourceWeights,
    library_warnings,
    refuse_to_overwrite,
    source_options,
)
from streamfuse.cli.options import Sources, parse_sources
from streamfuse.cli.progress import progress_bars, warn
from streamfuse.errors import InputError
from streamfuse.options import Fusion, MethodName, choices

if TYPE_CHECKING:
    from streamfuse.model.format import Model


def fit(
    source: Sources,
    out: Annotated[Path, typer.Option(help="The model file to write, such as model.json.")],
    truth: Annotated[
        Path | None, typer.Option(help="The true boxes: COCO, MOTChallenge, VOC or YOLO.")
    ] = None,
    frames: Annotated[
        Path | None, typer.Option(help="A COCO file of the images to fit on, with their ids.")
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(help=f"The model's default: {choices(MethodName)}. Otherwise the best."),
    ] = None,
    iou: Iou = None,
    nms_iou: NmsIou = None,
    alias: Aliases = None,
    source_weight: SourceWeights = None,
) -> None:
    """Fit each source's confidence model, and every method, on labelled frames."""
    paths = parse_sources(source)
    options = source_options(paths, alias, source_weight)
    fusion = Fusion(method=method, iou=iou, nms_iou=nms_iou)  # type: ignore[arg-type]
    if truth is None:
        raise InputError("`fit` needs labelled frames: give --truth, or `fuse` without a model")
    refuse_to_overwrite(out, truth, frames, *paths.values())
    if out.is_dir():
        raise InputError(f"{out}: is a folder; give a file, such as model.json")

    from streamfuse import files, fitting

    aliases = {name: each.aliases for name, each in options.items()}
    with progress_bars() as progress, library_warnings():
        dataset = files.load(paths, truth=truth, frames=frames, aliases=aliases, progress=progress)
        warn(dataset.warnings)
        if dataset.truth is None or dataset.truth.ignored.all():
            raise InputError(f"{truth}: the truth has no objects, so there is nothing to fit to")
        progress("Fitting", 0, 1)
        model = fitting.fit(
            dataset.frames,
            dataset.sources,
            dataset.truth,
            method=fusion.method,
            sources=options,
            iou=iou,
            nms_iou=nms_iou,
            progress=partial(progress, "Fitting"),
        )
    model.save(out)
    _print_methods(model)
    print(f"Wrote model {model.id} to {out}. Its method is {model.method}.")


def _print_methods(model: "Model") -> None:
    from streamfuse.fitting.methods import SWEEPS

    print("method  cross-validated AP  parameters")
    for name, each in model.methods.items():
        fitted = ", ".join(f"{key} {getattr(each, key):g}" for key in dict(SWEEPS[name]))
        print(f"{name:8}{100 * (each.ap or 0):18.1f}  {fitted}")
