import logging
from contextlib import suppress
from typing import Annotated

import typer

from streamfuse.cli.progress import progress_bars
from streamfuse.core.errors import InputError


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Show it on the live page, until Ctrl-C.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The page's port. By default, a free one.")
    ] = None,
) -> None:
    """Fuse three simulated detectors and break one. Needs no broker and no download."""
    if port and not serve:
        raise InputError("--port is for the live page; add --serve")
    if serve:
        with suppress(KeyboardInterrupt):
            _serve(port or 0)
        return

    from rich.console import Console

    from streamfuse.jit.interpreting import meanwhile
    from streamfuse.tools.demo.scenario import play, show

    # The summary tells what the service would log.
    logging.getLogger("streamfuse").addHandler(logging.NullHandler())
    with meanwhile() as interpreter:
        with progress_bars() as progress:
            outcome = play(progress)
        show(outcome, Console(highlight=False))
    if interpreter.began is not None:
        print("\nThis ran as plain Python. The fast code compiles in the background for a minute.")


def _serve(port: int) -> None:
    from streamfuse.tools.demo.live import CAMERAS, CYCLE_SECONDS, HALVED, SILENT, serve

    print("The first run compiles the kernels, which takes a minute or two.\n", flush=True)

    def announce(url: str) -> None:
        print(
            f"{CAMERAS} simulated cameras are playing. Every {CYCLE_SECONDS} s, for a while, "
            f"'{HALVED.source}' halves its coordinates\non {HALVED.stream} and "
            f"'{SILENT.source}' falls silent on {SILENT.stream}.\n\nOpen {url}  (Ctrl-C stops)",
            flush=True,
        )

    serve(port, announce)
