"""`streamfuse focus`: each source's contribution to the consensus."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from streamfuse.cli.fusion_options import (
    Aliases,
    Gates,
    Labels,
    NameFiles,
    Scales,
    SourceGates,
    library_warnings,
    source_options,
    target_options,
)
from streamfuse.cli.loading import check_targets, load_sources
from streamfuse.cli.options import Sources, parse_sources
from streamfuse.cli.progress import progress_bars, warn
from streamfuse.core.errors import InputError


def focus(
    source: Sources,
    size: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=NUMBER", help="A source's training-set size. Give all or none."),
    ] = None,
    label: Labels = None,
    gate: Gates = None,
    source_gate: SourceGates = None,
    by_shapley: Annotated[
        bool, typer.Option("--shapley", help="Weigh by the Shapley value, not the focus.")
    ] = False,
    frames: Annotated[Path | None, typer.Option(help="A COCO file of the images to use.")] = None,
    alias: Aliases = None,
    names: NameFiles = None,
    scores: Scales = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print what each source contributes to the consensus, and its Consensus Focus weight."""
    paths = parse_sources(source)
    options = source_options(
        paths, alias, size, scores, weight_option="--size", name_files=names, gates=source_gate
    )
    sized = {each.partition("=")[0].strip() for each in size or ()}
    if sized and (unsized := sorted(paths.keys() - sized)):
        raise InputError(f"--size is missing for {unsized[0]!r}; give every source's, or none")

    from streamfuse.fuser import Fuser
    from streamfuse.tools.contributions import contributions

    with progress_bars() as progress, library_warnings():
        fuser = Fuser(sources=options, weights="fixed", **target_options(label, gate))
        dataset = load_sources(paths, options, progress, frames=frames)
        warn(dataset.warnings)
        check_targets(dataset, options, fuser.plan.fusion)
        found = contributions(fuser, dataset.frames, dataset.sources, by_shapley=by_shapley)
    if as_json:
        print(json.dumps({name: found[name]._asdict() for name in paths}))
        return
    width = max(6, *map(len, paths))
    print(f"{'source':{width}}{'boxes':>11}{'focus':>12}{'shapley':>12}{'weight':>9}")
    for name in paths:
        boxes, own, shapley, weight = found[name]
        shown = "-" if shapley is None else f"{shapley:.2f}"
        print(f"{name:{width}}{boxes:11,}{own:12.2f}{shown:>12}{weight:9.4f}")
    given = (shlex.quote(f"{name}={found[name].weight:.4g}") for name in paths)
    print("\nTo fuse with these weights: --weights fixed", *(f"--source-weight {w}" for w in given))
