from pathlib import Path
from typing import Annotated

import typer

from streamfuse.cli.config import Config, settings_from
from streamfuse.cli.options import Formats, Shape, Sources, parse_sources
from streamfuse.cli.progress import progress_bars, warn
from streamfuse.cli.sources import parse_formats
from streamfuse.core.errors import InputError


def replay(
    config: Config,
    source: Sources,
    fps: Annotated[
        float, typer.Option(min=0, help="Frames a second for each stream; 0 is at full speed.")
    ] = 0,
    as_recorded: Annotated[
        bool,
        typer.Option("--as-recorded", help="Send each record when its recording says it came."),
    ] = False,
    copies: Annotated[
        int, typer.Option(min=1, help="Send each stream this many times, as NAME-0, NAME-1...")
    ] = 1,
    frames: Annotated[
        Path | None, typer.Option(help="A COCO file that lists the images and categories.")
    ] = None,
    format: Formats = None,
    shape: Shape = None,
) -> None:
    """Send detections from files to the sources' topics, as the detectors would."""
    settings, paths = settings_from(config), parse_sources(source)
    if unknown := sorted(paths.keys() - settings.sources.keys()):
        known = ", ".join(settings.sources)
        raise InputError(f"--source {unknown[0]!r} is not in {config}, whose sources are {known}")
    if fps and as_recorded:
        raise InputError("--fps and --as-recorded each set the pace; give one of them")

    import asyncio

    from streamfuse import files
    from streamfuse.tools import replay as replaying

    with progress_bars() as progress:
        formats, sent = parse_formats(format, paths), shape or replaying.shape_to_send(settings)
        dataset = files.load(paths, frames=frames, formats=formats, shape=sent, progress=progress)
        warn(dataset.warnings)
        dataset.require_true_angles("a message")
        sizes = [] if dataset.normalised else [image.size for image in dataset.images]
        ticks = replaying.ticks(
            dataset.frames, dataset.sources, copies, sizes, dataset.times, as_recorded
        )
        asyncio.run(replaying.replay(settings, list(paths), ticks, fps, progress))
    count, streams = copies * len(dataset.frames), copies * len(dataset.frames.streams)
    print(f"Sent {count} frames (streams: {streams}, sources: {len(paths)}).")
