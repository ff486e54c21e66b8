"""`streamfuse evaluate`: each source's AP against the truth."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from streamfuse.cli import options
from streamfuse.cli.progress import progress_bars
from streamfuse.cli.sources import SourceFiles
from streamfuse.cli.tables import print_table


def evaluate(
    truth: Annotated[Path, typer.Option(help="The true boxes: COCO, MOTChallenge, VOC or YOLO.")],
    source: options.Sources,
    frames: options.Frames = None,
    alias: options.Aliases = None,
    names: options.NameFiles = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with AP in 0..1.")] = False,
) -> None:
    """Score each source against the truth, by COCO average precision."""
    given = SourceFiles(source, alias=alias, names=names)

    from streamfuse import evaluation

    with progress_bars() as progress:
        dataset = given.load(progress, truth=truth, frames=frames)
        assert dataset.truth is not None
        true = dataset.in_coco_order(dataset.truth)
        scores: dict[str, evaluation.Scores] = {}
        for name, table in dataset.sources.items():
            progress("Scoring", len(scores), len(dataset.sources))
            scores[name] = evaluation.evaluate(
                true, dataset.in_coco_order(table.renamed(given.options[name].aliases))
            )
    boxes = {name: len(table) for name, table in dataset.sources.items()}
    if as_json:
        print(json.dumps({name: {**asdict(scores[name]), "boxes": boxes[name]} for name in scores}))
        return
    rows = (
        [name, *(f"{100 * ap:.1f}" for ap in (each.ap, each.ap50, each.ap75)), f"{boxes[name]:,}"]
        for name, each in scores.items()
    )
    print_table(["source", "AP", "AP50", "AP75", "boxes"], rows)
