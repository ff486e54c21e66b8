from pathlib import Path
from typing import Annotated

import typer

from streamfuse.cli.config import Config, moment_of, settings_from
from streamfuse.core.errors import InputError


def record(
    config: Config,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a NAME.jsonl for each source.")],
    since: Annotated[
        str | None,
        typer.Option(
            help="latest follows the topics until Ctrl-C. earliest, or an ISO 8601 time, copies "
            "what they hold and ends. The default is the settings' kafka.start."
        ),
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many frames.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
) -> None:
    """Write the sources' topics to files that fit, fuse and replay read."""
    settings = settings_from(config)
    moment = moment_of("--since", since or settings.kafka.start)

    import asyncio
    import signal
    from contextlib import ExitStack

    from streamfuse.files.naming import file_name
    from streamfuse.tools import record as recording

    paths = [out / file_name(name, ".jsonl") for name in sorted(settings.sources)]
    if taken := [path for path in paths if path.is_file() and path.stat().st_size]:
        raise InputError(f"{taken[0]} already holds a recording; give another folder")

    async def work() -> int:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        if seconds is not None:
            loop.call_later(seconds, stop.set)
        return await recording.record(recording.closed_frames(settings, moment, stop), files, count)

    try:
        out.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in paths]
            frames = asyncio.run(work())
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror}") from None
    print(f"Recorded {frames:,} frames in {', '.join(map(str, paths))}.")
