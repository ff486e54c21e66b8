from streamfuse.cli.progress import progress_bars


def demo() -> None:
    """Fuse three simulated detectors and break one. Needs no broker and no download."""
    from rich.console import Console

    from streamfuse.demo.story import play, show

    console = Console(highlight=False)
    console.print("Simulating, fitting and streaming. The first run also compiles the kernels.")
    with progress_bars() as progress:
        outcome = play(progress)
    show(outcome, console)
