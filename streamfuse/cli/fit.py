"""`streamfuse fit`: frames, labelled or not, to a model file."""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from streamfuse.cli import options
from streamfuse.cli.progress import library_warnings, progress_bars
from streamfuse.cli.sources import SourceFiles
from streamfuse.core.errors import InputError
from streamfuse.core.options import Fusion, MethodName, choices

if TYPE_CHECKING:
    from streamfuse.model.format import Model


def fit(
    source: options.Sources,
    out: Annotated[Path, typer.Option(help="The model file to write, such as model.json.")],
    truth: Annotated[
        Path | None,
        typer.Option(help="The true boxes. Without them, it learns from the sources' agreement."),
    ] = None,
    frames: options.Frames = None,
    config: options.Config = None,
    shape: options.Shape = None,
    stream: options.Streams = None,
    method: Annotated[
        str | None,
        typer.Option(help=f"The model's default: {choices(MethodName)}. Otherwise the best."),
    ] = None,
    try_: Annotated[
        list[str] | None,
        typer.Option(
            "--try",
            metavar="METHOD,...",
            help="The methods to fit and compare, or all. Otherwise evidence, dbf and wbf.",
        ),
    ] = None,
    update: Annotated[
        Path | None,
        typer.Option(help="A model in which to refit or add the given sources, keeping the rest."),
    ] = None,
    iou: options.Iou = None,
    nms_iou: options.NmsIou = None,
    alias: options.Aliases = None,
    names: options.NameFiles = None,
    format: options.Formats = None,
    source_weight: options.SourceWeights = None,
    scores: options.Scales = None,
    source_gate: options.SourceGates = None,
    stride: options.Strides = None,
    delay: options.Delays = None,
) -> None:
    """Fit each source's confidence model, and with labelled frames choose a method."""
    treated = {"source_weight": source_weight, "scores": scores, "source_gate": source_gate}
    given = SourceFiles(source, config, format, shape=shape, alias=alias, names=names, **treated)
    fusion = Fusion(method=method, iou=iou, nms_iou=nms_iou)
    tried = _methods(try_ or [])
    if update and (method or tried or source_gate or iou is not None or nms_iou is not None):
        raise InputError("--update keeps the model's methods, so it takes no option for them")
    if truth is None and (update or tried or nms_iou is not None):
        raise InputError("--update, --try and --nms-iou need labelled frames: give --truth")
    options.check_out(out, truth, frames, config, *given.paths.values(), like="model.json")

    from streamfuse import fitting
    from streamfuse.cli.fitting import terms_for
    from streamfuse.cli.pacing import Pacing
    from streamfuse.fitting.models import USUAL_METHODS
    from streamfuse.model.format import Model

    pacing = Pacing(given.paths, stride, delay)
    given.follow(before := Model.load(update) if update else None)
    known = {name: each.aliases for name, each in before.sources.items()} if before else {}
    aliases = {n: {**known.get(n, {}), **each.aliases} for n, each in given.options.items()}
    with progress_bars() as progress, library_warnings():
        dataset = given.load(
            progress, truth=truth, frames=frames, aliases=aliases, fusion=fusion, streams=stream
        )
        dataset = pacing.apply(given, dataset)
        terms = terms_for(given, dataset, method=method, iou=iou, nms_iou=nms_iou)
        dataset, fusion = terms.narrowed(dataset), terms.fusion
        progress("Fitting", 0, 1)
        if dataset.truth is None:
            model = fitting.fit_unlabelled(
                dataset.frames,
                dataset.sources,
                method=fusion.method,
                sources=terms.sources,
                iou=fusion.iou,
                progress=partial(progress, "Fitting"),
            )
        elif before:
            model = fitting.refit(
                before, dataset.sources, dataset.truth, sources=terms.sources, frames=dataset.frames
            )
        else:
            model = fitting.fit(
                dataset.frames,
                dataset.sources,
                dataset.truth,
                method=fusion.method,
                methods=tried or USUAL_METHODS,
                sources=terms.sources,
                iou=fusion.iou,
                nms_iou=fusion.nms_iou,
                progress=partial(progress, "Fitting"),
            )
    for name in dataset.versions.keys() & model.sources.keys():
        model.sources[name].version = dataset.versions[name]
    model.save(out)
    if truth is None:
        _print_unlabelled(model)
    elif not before:
        _print_methods(model)
        best = max(model.methods, key=lambda name: model.methods[name].ap or 0)
        if fusion.method is None and best != model.method:
            print(f"The lead of {best} is too small to rely on.\n")
        _print_ingredients(model)
    print(f"Wrote model {model.id} to {out}. Its method is {model.method}.")


def _methods(given: list[str]) -> list[Any]:
    names = [name.strip() for each in given for name in each.split(",")]
    if "all" in names:
        return list(get_args(MethodName))
    for name in names:
        Fusion(method=name)  # refuses an unknown one
    return names


def _print_unlabelled(model: "Model") -> None:
    print("With no truth, each source was judged by how the others confirm it.\n")
    width = max(map(len, model.sources)) + 2
    print(f"{'source':{width}}{'backed by another':>18}{'error of an edge':>18}")
    for name, each in model.sources.items():
        backed = max(each.agreement.backed.values(), default=None) if each.agreement else None
        spread = fmean(each.pooled_edges.spread) if each.pooled_edges else None
        figures = ("unknown" if value is None else f"{value:.1%}" for value in (backed, spread))
        print(f"{name:{width}}", *(f"{figure:>18}" for figure in figures), sep="")
    print()


def _print_methods(model: "Model") -> None:
    from streamfuse.fusion.plan import method_class

    print("method        cross-validated AP  parameters")
    for name, each in sorted(model.methods.items(), key=lambda item: -(item[1].ap or 0)):
        swept = dict(method_class(name).sweeps)
        fitted = ", ".join(f"{key} {getattr(each, key):g}" for key in swept)
        print(f"{name:14}{100 * (each.ap or 0):18.1f}  {fitted}")
    print()


def _print_ingredients(model: "Model") -> None:
    from streamfuse.fitting.evidence import CARRYING

    for name, each in model.methods.items():
        if each.trials:
            print(f"{f'ingredient of {name}':24}AP without    with")
            for trial in each.trials:
                unused = "only with --carry" if trial.ingredient == CARRYING else "left out"
                figures = f"{100 * trial.without:10.2f}{100 * trial.ap:8.2f}"
                kept = "kept" if trial.ap >= trial.without else "kept, as the loss may be chance"
                print(f"{trial.ingredient:24}{figures}  {kept if trial.kept else unused}")
            print()
