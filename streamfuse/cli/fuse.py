"""`streamfuse fuse`: several sources' files to one file of fused boxes."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streamfuse.cli import options
from streamfuse.cli.progress import library_warnings, progress_bars, warn
from streamfuse.cli.sources import SourceFiles
from streamfuse.core.options import Confidence, Fusion, MethodName, Weighting, choices


def fuse(
    source: options.Sources,
    out: Annotated[
        Path,
        typer.Option(
            help="x.json for COCO results, x.txt for one MOTChallenge sequence, "
            "or a folder for the sources' own format."
        ),
    ],
    model: Annotated[Path | None, typer.Option(help="A model from `streamfuse fit`.")] = None,
    method: Annotated[
        str | None, typer.Option(help=f"{choices(MethodName)}. Otherwise the model's, or wbf.")
    ] = None,
    frames: options.Frames = None,
    weights: Annotated[
        str, typer.Option(help=f"How sources are re-weighted: {choices(Weighting)}.")
    ] = Fusion.weights,
    window: Annotated[
        int, typer.Option(help="The number of frames that weights are judged over.")
    ] = Fusion.window,
    iou: options.Iou = None,
    nms_iou: options.NmsIou = None,
    confidence: Annotated[
        str, typer.Option(help=f"For wbf, a cluster's score: {choices(Confidence)}.")
    ] = Fusion.confidence,
    carry: Annotated[
        bool,
        typer.Option("--carry", help="On video, also write objects that only memory still holds."),
    ] = Fusion.carry,
    smooth: Annotated[
        bool, typer.Option(help="On video, steady boxes by past frames, if the model does.")
    ] = Fusion.smooth,
    alias: options.Aliases = None,
    names: options.NameFiles = None,
    source_weight: options.SourceWeights = None,
    scores: options.Scales = None,
    label: options.Labels = None,
    gate: options.Gates = None,
    source_gate: options.SourceGates = None,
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
    given = SourceFiles(source, alias=alias, names=names, source_gate=source_gate, **treated)
    options.check_out(out, model)

    from streamfuse import files
    from streamfuse.cli.health import describe
    from streamfuse.fuser import Fuser
    from streamfuse.model.format import Model
    from streamfuse.offline import fuse_tables

    with progress_bars() as progress, library_warnings():
        fuser = Fuser(
            Model.load(model) if model else None,
            sources=given.options,
            method=method,
            weights=weights,
            window=window,
            iou=iou,
            nms_iou=nms_iou,
            confidence=confidence,
            carry=carry,
            smooth=smooth,
            labels=label or None,
            **options.parse_gates(gate),
        )
        absent = [name for name in fuser.sources if name not in given.paths]
        warn(f"source {name!r} of the model is not given, so it is missing" for name in absent)
        plan = fuser.plan
        dataset = given.load(progress, frames=frames, aliases=plan.aliases, fusion=plan.fusion)
        if carry and not any(dataset.frames.video):
            warn(["these frames are stills, so --carry adds nothing"])
        form = (files.check_labels if pseudo_labels else files.check_output)(out, dataset)
        progress("Fusing", 0, 1)
        fused = fuse_tables(
            fuser, dataset.frames, dataset.sources, lambda *done: progress("Fusing", *done)
        )
        progress("Writing", 0, 1)
        least = 0.5 * pseudo_labels if min_score is None else min_score
        if least or min_support:
            fused = fused.select((fused.probability >= least) & (fused.support >= min_support))
        if pseudo_labels:
            files.write_labels(out, dataset, replace(fused.table, scores=fused.probability))
        elif form == "coco":
            # Its `score` is what AP is computed from, so it holds the value that ranks best.
            marks = {"carried": fused.carried} if carry else {}
            files.write(
                out, dataset, fused.table, extra={"probability": fused.probability, **marks}
            )
        else:
            files.write(out, dataset, replace(fused.table, scores=fused.probability))
    print(
        f"Fused {len(dataset.frames):,} frames with {fuser.plan.method_name}, "
        f"and wrote {len(fused.table):,} boxes to {out}."
    )
    if counts := [f"{count:,} of {name}" for name, count in fused.dropped.items() if count]:
        print(f"Dropped boxes with no area or no finite value: {', '.join(counts)}.")
    for line in describe(fuser.health(), shadow or ()):
        print(line)
