from pathlib import Path
from typing import Annotated

import typer

from streamfuse.cli.tables import printable
from streamfuse.core.errors import InputError


def doctor(
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The settings to check, as YAML.")
    ] = None,
    servers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Kafka, if there are no settings yet.")
    ] = None,
    topic: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]TOPIC", help="With --servers: a detector's. Repeat for each."),
    ] = None,
    source_from: Annotated[
        str | None,
        typer.Option(
            metavar="header:NAME|field:NAME",
            help="With --servers: where the records of a shared topic give their source's name.",
        ),
    ] = None,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --servers: a new settings file.")
    ] = None,
    records: Annotated[int, typer.Option(min=1, help="Read this many of each partition.")] = 1000,
    seconds: Annotated[float, typer.Option(min=0, help="Read for this long at most.")] = 10,
) -> None:
    """Sample the detectors' topics, and say what is wrong and what to set."""
    if (servers or topic or write or source_from) if config else not (servers and topic):
        raise InputError("give either --config, or --servers with each --topic and perhaps --write")

    import asyncio
    import logging
    import shutil

    from streamfuse.service.setup import Setup
    from streamfuse.tools.doctor import bootstrap
    from streamfuse.tools.doctor.case import Case
    from streamfuse.tools.doctor.diagnosis import diagnose
    from streamfuse.tools.doctor.report import render
    from streamfuse.tools.doctor.sampling import take_sample

    if write:
        bootstrap.refuse_existing(write)
    outline = bootstrap.outline(servers or "", topic or (), source_from)
    setup = Setup.of(
        bootstrap.read_unfinished(config) if config else bootstrap.settings_of(outline)
    )
    # What they would log comes back as an error or a finding.
    for name in "aiokafka", "streamfuse.service.deserializer":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    sample = asyncio.run(take_sample(setup.settings, records, seconds))
    diagnosis = diagnose(Case(setup.settings, sample, setup.model, setup.models))
    # A file is never overwritten, so one with a mistyped topic would only be in the way.
    written = write is not None and setup.settings.topics.keys() <= sample.topics.keys()
    if write and written:
        bootstrap.write_first(write, {**outline, **diagnosis.changes})
    for line in render(diagnosis, min(shutil.get_terminal_size((100, 0)).columns, 100), written):
        print(printable(line))
    if write:
        done = f"Wrote {write}. Next: streamfuse run --config {write}"
        print(printable(done if written else f"{write} was not written: a topic cannot be read."))
    if any(not (written and problem.changes) for problem in diagnosis.problems):
        raise typer.Exit(1)
