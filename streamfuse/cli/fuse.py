"""`streamfuse fuse`: several sources' files to one file of fused boxes."""

from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamfuse.cli import options
from streamfuse.cli.progress import library_warnings, progress_bars, warn
from streamfuse.cli.sources import SourceFiles, fusion_under
from streamfuse.core.errors import InputError
from streamfuse.core.options import Confidence, Fusion, MethodName, Weighting, choices

if TYPE_CHECKING:
    from streamfuse.service.settings.schema import Settings


def fuse(
    source: options.Sources,
    out: Annotated[
        Path,
        typer.Option(
            help="x.json for COCO results, x.txt for one MOTChallenge sequence, "
            "or a folder for the sources' own format."
        ),
    ],
    config: options.Config = None,
    model: Annotated[Path | None, typer.Option(help="A model from `streamfuse fit`.")] = None,
    method: Annotated[
        str | None, typer.Option(help=f"{choices(MethodName)}. Otherwise the model's, or evidence.")
    ] = None,
    frames: options.Frames = None,
    shape: options.Shape = None,
    weights: Annotated[
        str | None,
        typer.Option(
            help=f"How sources are re-weighted: {choices(Weighting)}.", show_default=Fusion.weights
        ),
    ] = None,
    window: Annotated[
        int | None,
        typer.Option(
            help="The number of frames that weights are judged over.",
            show_default=str(Fusion.window),
        ),
    ] = None,
    iou: options.Iou = None,
    nms_iou: options.NmsIou = None,
    confidence: Annotated[
        str | None,
        typer.Option(
            help=f"For wbf, a cluster's score: {choices(Confidence)}.",
            show_default=Fusion.confidence,
        ),
    ] = None,
    carry: Annotated[
        bool | None,
        typer.Option(help="On video, also write objects that only memory still holds."),
    ] = None,
    smooth: Annotated[
        bool | None, typer.Option(help="On video, steady boxes by past frames, if the model does.")
    ] = None,
    alias: options.Aliases = None,
    names: options.NameFiles = None,
    format: options.Formats = None,
    source_weight: options.SourceWeights = None,
    scores: options.Scales = None,
    label: options.Labels = None,
    gate: options.Gates = None,
    source_gate: options.SourceGates = None,
    stride: options.Strides = None,
    delay: options.Delays = None,
    family: Annotated[
        options.Many,
        options.each(
            "NAME=FAMILY", "Related sources share one weight, and do not vouch for each other."
        ),
    ] = None,
    shadow: Annotated[
        options.Many, options.each("NAME", "Judge this source, but do not fuse it.")
    ] = None,
    pseudo_labels: Annotated[
        bool,
        typer.Option(
            "--pseudo-labels",
            help="Write a data set to train on: COCO annotations to x.json, or a YOLO folder.",
        ),
    ] = False,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Write no box with a lower score; 0.5 for pseudo-labels."),
    ] = None,
    min_support: Annotated[int, typer.Option(min=0, help="Write no box with fewer sources.")] = 0,
) -> None:
    """Fuse the sources' files, frame by frame, as the service would."""
    treated = {"source_weight": source_weight, "scores": scores, "family": family, "shadow": shadow}
    treated |= {"alias": alias, "names": names, "source_gate": source_gate}
    given = SourceFiles(source, config, format, shape=shape, **treated)
    options.check_out(out, model, config)
    chosen = {
        "method": method,
        "weights": weights,
        "window": window,
        "iou": iou,
        "nms_iou": nms_iou,
    }
    chosen |= {"confidence": confidence, "carry": carry, "smooth": smooth}
    by_label = {"labels": label or None, **options.parse_gates(gate)}

    from streamfuse import files
    from streamfuse.cli.fusing import PlacingFuser, joined
    from streamfuse.cli.health import describe
    from streamfuse.cli.pacing import Pacing
    from streamfuse.model.format import Model
    from streamfuse.offline import fuse_tables

    pacing, load_model = Pacing(given.paths, stride, delay), cache(Model.load)

    def fuser_under(settings: "Settings | None") -> PlacingFuser:
        path = model or (settings.model if settings else None)
        options.check_out(out, path)
        given.follow(fitted := load_model(path) if path else None)
        own = "floor" if settings and settings.floor else shape
        fusion = vars(fusion_under(settings, shape=own, **chosen, **by_label))
        fuser = PlacingFuser(fitted, sources=given.under(settings), **fusion)
        absent = [name for name in fuser.sources if name not in given.paths]
        warn(f"source {name!r} of the model is not given, so it is missing" for name in absent)
        return fuser

    def least_under(settings: "Settings | None") -> float:
        usual = max(settings.output.min_score if settings else 0, 0.5 * pseudo_labels)
        return usual if min_score is None else min_score

    with progress_bars() as progress, library_warnings():
        usual, checked = fuser_under(given.settings), fusion_under(None, **by_label)
        details = _details(given, out.suffix.lower() == ".json" and not pseudo_labels)
        dataset = given.load(
            progress, frames=frames, aliases=usual.plan.aliases, fusion=checked, details=details
        )
        dataset = pacing.apply(given, dataset)
        if usual.plan.fusion.carry and not any(dataset.frames.video):
            warn(["these frames are stills, so --carry adds nothing"])
        form = (files.check_labels if pseudo_labels else files.check_output)(out, dataset)
        progress("Fusing", 0, 1)
        fusers, parts = [], []
        for kept, settings in given.parts(dataset):
            has_entries = given.settings and given.settings.streams
            fusers.append(fuser := fuser_under(settings) if has_entries else usual)
            if (its := fuser.plan.shape_name) != dataset.shape:
                raise InputError(
                    f"{config} fuses some of these streams as {its}, and the files were read as "
                    f"{dataset.shape}; give the streams of one shape, and --shape"
                )
            part = dataset.select(kept)
            if settings:
                if not settings.floor:
                    fuser.place(settings, dataset.stream_of)
                for name in sorted(
                    n for n, s in settings.sources.items() if s.muted and n in given.paths
                ):
                    warn([f"source {name!r} is muted in {config}, so it is missing"])
                    part = part.without(name, kept[kept])
            fused = fuse_tables(fuser, part.frames, part.sources, partial(progress, "Fusing"))
            if (least := least_under(settings)) or min_support:
                fused = fused.select((fused.table.scores >= least) & (fused.support >= min_support))
            parts.append((kept.nonzero()[0], fused))
        progress("Writing", 0, 1)
        fused, carry = joined(parts), any(fuser.plan.fusion.carry for fuser in fusers)
        if pseudo_labels:
            files.write_labels(out, dataset, fused.table)
        elif form == "coco":
            marks = {"carried": fused.carried} if carry or fused.carried.any() else {}
            files.write(
                out, dataset, fused.table, extra={"probability": fused.probability, **marks}
            )
        else:
            files.write(out, dataset, fused.table)
    methods = " and ".join(dict.fromkeys(fuser.plan.method_name for fuser in fusers))
    print(
        f"Fused {len(dataset.frames):,} frames with {methods}, "
        f"and wrote {len(fused.table):,} boxes to {out}."
    )
    if counts := [f"{count:,} of {name}" for name, count in fused.dropped.items() if count]:
        print(f"Dropped boxes with no area or no finite value: {', '.join(counts)}.")
    for fuser in fusers:
        shadows = [name for name, each in fuser.plan.sources.items() if each.shadow]
        for line in describe(fuser.health(), shadows):
            print(line)


def _details(given: SourceFiles, as_results: bool) -> set[str]:
    """The kinds that are worth reading. Only COCO results have a place for attributes."""
    from streamfuse.core.details import KINDS

    if given.shape == "box3d" and not as_results:
        return {"attributes"}  # KITTI's image box is one.
    wanted: set[str] = {*(given.settings.output.details if given.settings else KINDS)}
    return wanted if as_results else wanted - {"attributes"}
