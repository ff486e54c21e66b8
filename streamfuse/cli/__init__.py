"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from streamfuse.cli.evaluate import evaluate
from streamfuse.errors import StreamfuseError

app = typer.Typer(
    help="Fuse the detections of several object detectors, live from Kafka or from files.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    callback=lambda: None,  # Commands keep their names however few there are.
)
app.command()(evaluate)


def main() -> None:
    try:
        app(prog_name="streamfuse")
    except StreamfuseError as error:
        sys.exit(f"error: {error}")
