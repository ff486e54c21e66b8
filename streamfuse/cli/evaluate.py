"""`streamfuse evaluate`: each source's AP against the truth."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamfuse.cli.fusion_options import Aliases, NameFiles, source_options
from streamfuse.cli.loading import load_sources
from streamfuse.cli.options import Sources, parse_sources
from streamfuse.cli.progress import progress_bars, warn
from streamfuse.cli.tables import print_table
from streamfuse.core.errors import InputError

if TYPE_CHECKING:
    from streamfuse.evaluation import Scores


def evaluate(
    truth: Annotated[Path, typer.Option(help="The true boxes: COCO, MOTChallenge, VOC or YOLO.")],
    source: Sources,
    frames: Annotated[
        Path | None,
        typer.Option(help="A COCO file of the images to score, with their ids and sizes."),
    ] = None,
    alias: Aliases = None,
    names: NameFiles = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with AP in 0..1.")] = False,
) -> None:
    """Score each source against the truth, by COCO average precision."""
    paths = parse_sources(source)
    options = source_options(paths, alias, None, name_files=names)

    from streamfuse import evaluation

    with progress_bars() as progress:
        dataset = load_sources(paths, options, progress, truth=truth, frames=frames)
        warn(dataset.warnings)
        if dataset.truth is None or dataset.truth.ignored.all():
            raise InputError(f"{truth}: the truth has no objects, so there is no AP")
        true = dataset.in_coco_order(dataset.truth)
        scores: dict[str, Scores] = {}
        for name, table in dataset.sources.items():
            progress("Scoring", len(scores), len(paths))
            scores[name] = evaluation.evaluate(
                true, dataset.in_coco_order(table.renamed(options[name].aliases))
            )
    boxes = {name: len(table) for name, table in dataset.sources.items()}
    if as_json:
        print(json.dumps({name: {**asdict(scores[name]), "boxes": boxes[name]} for name in scores}))
    else:
        _print_table(scores, boxes)


def _print_table(scores: "dict[str, Scores]", boxes: dict[str, int]) -> None:
    rows = []
    for name, each in scores.items():
        points = (f"{100 * value:.1f}" for value in (each.ap, each.ap50, each.ap75))
        rows.append([name, *points, f"{boxes[name]:,}"])
    print_table(["source", "AP", "AP50", "AP75", "boxes"], rows)
