"""`streamfuse evaluate`: each source's boxes and ids against the truth."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamfuse.cli import options
from streamfuse.cli.progress import progress_bars, warn
from streamfuse.cli.sources import SourceFiles
from streamfuse.cli.tables import print_table
from streamfuse.core.errors import InputError

if TYPE_CHECKING:
    from streamfuse.core.batch import Table
    from streamfuse.evaluation import Scores
    from streamfuse.files import Dataset

SCORES = ("AP", "AP50", "AP75", "HOTA", "IDF1", "MOTA")


class _Scored(SourceFiles):
    """The fused boxes are a source here, though the settings have none of that name."""

    expects_its_sources = False


def evaluate(
    truth: Annotated[Path, typer.Option(help="The true boxes, such as COCO, MOT or YOLO.")],
    source: options.Sources,
    frames: options.Frames = None,
    config: options.Config = None,
    shape: options.Shape = None,
    alias: options.Aliases = None,
    names: options.NameFiles = None,
    format: options.Formats = None,
    max_detections: Annotated[
        int, typer.Option(min=1, help="How many of the best boxes count, for each image and label.")
    ] = 100,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with 1 for 100%.")] = False,
) -> None:
    """Score each source by COCO average precision, and any track ids by HOTA, IDF1 and MOTA."""
    given = _Scored(source, config, format, shape=shape, alias=alias, names=names)

    from streamfuse import evaluation

    with progress_bars() as progress:
        whole = given.load(progress, truth=truth, frames=frames)
        results: dict[str, dict[str, Any]] = {}
        for name in whole.sources:
            progress("Scoring", len(results), len(whole.sources))
            dataset = _where_present(whole, name)
            assert dataset.truth is not None
            table = dataset.sources[name].renamed(given.options[name].aliases)
            true, found = map(dataset.in_coco_order, (dataset.truth, table))
            scores = _scores(name, true, found, max_detections)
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


def _where_present(dataset: "Dataset", name: str) -> "Dataset":
    """Without the streams that a source has nothing to say on, which is not seeing nothing."""
    import numpy as np

    stream = dataset.frames.stream
    present = np.unique(np.delete(stream, dataset.sources[name].absent))
    if len(present) in (0, count := len(dataset.frames.streams)):
        return dataset
    warn([f"source {name!r} is scored on {len(present)} of the {count} streams"])
    return dataset.select(np.isin(stream, present))


def _scores(name: str, truth: "Table", table: "Table", cap: int) -> "Scores":
    """Says so if the cap costs enough to show."""
    from streamfuse import evaluation

    scores = evaluation.evaluate(truth, table, max_detections=cap)
    if (most := evaluation.most_in_a_frame(table)) > cap:
        uncapped = evaluation.evaluate(truth, table, max_detections=None).ap
        if uncapped - scores.ap >= 0.001:
            warn(
                [
                    f"only the best {cap:,} boxes of each image and label count, which holds "
                    f"source {name!r} back; with --max-detections {most} its AP is "
                    f"{100 * uncapped:.1f}"
                ]
            )
    return scores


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
