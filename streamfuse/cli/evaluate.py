"""`streamfuse evaluate`: each source's boxes and ids against the truth."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from streamfuse.cli import options
from streamfuse.cli.progress import progress_bars, warn
from streamfuse.cli.sources import SourceFiles
from streamfuse.cli.tables import print_table
from streamfuse.core.errors import InputError

SCORES = ("AP", "AP50", "AP75", "HOTA", "IDF1", "MOTA")


def evaluate(
    truth: Annotated[Path, typer.Option(help="The true boxes: COCO, MOTChallenge, VOC or YOLO.")],
    source: options.Sources,
    frames: options.Frames = None,
    alias: options.Aliases = None,
    names: options.NameFiles = None,
    format: options.Formats = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with 1 for 100%.")] = False,
) -> None:
    """Score each source by COCO average precision, and any track ids by HOTA, IDF1 and MOTA."""
    given = SourceFiles(source, format=format, alias=alias, names=names)

    from streamfuse import evaluation

    with progress_bars() as progress:
        dataset = given.load(progress, truth=truth, frames=frames)
        assert dataset.truth is not None
        true = dataset.in_coco_order(dataset.truth)
        results: dict[str, dict[str, Any]] = {}
        for name, own in dataset.sources.items():
            progress("Scoring", len(results), len(dataset.sources))
            table = own.renamed(given.options[name].aliases)
            scores = evaluation.evaluate(true, dataset.in_coco_order(table))
            results[name] = {**asdict(scores), "boxes": len(table)}
            if evaluation.has_ids(dataset.truth) and evaluation.has_ids(table):
                try:
                    tracks = evaluation.evaluate_tracks(dataset.frames, dataset.truth, table)
                    results[name] = _merged(results[name], asdict(tracks))
                except InputError as error:
                    warn([f"the ids of source {name!r} are not scored: {error}"])
    if as_json:
        print(json.dumps(results))
    else:
        _print(results)


def _merged(scores: dict[str, Any], tracks: dict[str, Any]) -> dict[str, Any]:
    """The figures of the ids beside AP, for the whole and for each class."""
    for label, own in tracks.pop("classes").items():
        del own["classes"]
        scores["classes"][label] |= own
    return scores | tracks


def _print(results: dict[str, dict[str, Any]]) -> None:
    shown = [key for key in SCORES if any(key.lower() in each for each in results.values())]

    def cells(result: dict[str, Any]) -> list[str]:
        scores = (result.get(key.lower()) for key in shown)
        return [*("-" if x is None else f"{100 * x:.1f}" for x in scores), f"{result['boxes']:,}"]

    print_table(["source", *shown, "boxes"], ([name, *cells(r)] for name, r in results.items()))
