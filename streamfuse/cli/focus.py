"""`streamfuse focus`: each source's contribution to the consensus."""

import json
import shlex
from typing import Annotated

import typer

from streamfuse.cli import options
from streamfuse.cli.progress import library_warnings, progress_bars
from streamfuse.cli.sources import SourceFiles
from streamfuse.core.errors import InputError


def focus(
    source: options.Sources,
    size: Annotated[
        options.Many, options.each("NAME=NUMBER", "A source's training-set size. Give all or none.")
    ] = None,
    label: options.Labels = None,
    gate: options.Gates = None,
    source_gate: options.SourceGates = None,
    by_shapley: Annotated[
        bool, typer.Option("--shapley", help="Weigh by the Shapley value, not the focus.")
    ] = False,
    frames: options.Frames = None,
    shape: options.Shape = None,
    alias: options.Aliases = None,
    names: options.NameFiles = None,
    format: options.Formats = None,
    scores: options.Scales = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Print what each source contributes to the consensus, and its Consensus Focus weight."""
    given = SourceFiles(
        source,
        format=format,
        shape=shape,
        alias=alias,
        size=size,
        names=names,
        source_gate=source_gate,
        scores=scores,
    )
    paths, gates = given.paths, options.parse_gates(gate)
    sized = {each.partition("=")[0].strip() for each in size or ()}
    if sized and (unsized := sorted(paths.keys() - sized)):
        raise InputError(f"--size is missing for {unsized[0]!r}; give every source's, or none")

    from streamfuse.fuser import Fuser
    from streamfuse.tools.contributions import contributions

    with progress_bars() as progress, library_warnings():
        fuser = Fuser(
            sources=given.options, shape=shape, weights="fixed", labels=label or None, **gates
        )
        dataset = given.load(progress, frames=frames, fusion=fuser.plan.fusion)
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
    pairs = (shlex.quote(f"{name}={found[name].weight:.4g}") for name in paths)
    print("\nTo fuse with these weights: --weights fixed", *(f"--source-weight {w}" for w in pairs))
