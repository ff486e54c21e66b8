"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import os
import sys
from typing import Annotated

import typer

from streamfuse.cli.compare import compare
from streamfuse.cli.configmaps import configmaps
from streamfuse.cli.demo import demo
from streamfuse.cli.doctor import doctor
from streamfuse.cli.evaluate import evaluate
from streamfuse.cli.fit import fit
from streamfuse.cli.focus import focus
from streamfuse.cli.fuse import fuse
from streamfuse.cli.record import record
from streamfuse.cli.replay import replay
from streamfuse.cli.rewind import rewind
from streamfuse.cli.run import run
from streamfuse.cli.tail import tail
from streamfuse.core.errors import StreamfuseError
from streamfuse.core.garbage import GC_THRESHOLD

app = typer.Typer(
    help="Fuse the detections of several object detectors, live from Kafka or from files.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(demo, fit, fuse, evaluate, compare, focus),
    *(doctor, run, replay, tail, record, rewind, configmaps),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("streamfuse"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Our matrices are small, and on busy cores BLAS's threads spin for longer than they work.
    # It reads this when numpy loads, which no command has done yet.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_THRESHOLD)
    try:
        app(prog_name="streamfuse")
    except StreamfuseError as error:
        sys.exit(f"error: {error}")
