from typing import Annotated

import typer

from streamfuse.cli.config import Config, settings_from


def tail(
    config: Config,
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin at the oldest.")] = False,
    stream: Annotated[str | None, typer.Option(help="Only this stream.")] = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many frames.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Whole frames, as JSON Lines.")] = False,
) -> None:
    """Print the fused frames as they are published."""
    settings = settings_from(config)

    import asyncio
    from contextlib import aclosing

    from streamfuse.tools.tail import fused_frames, summary, whole

    async def work() -> None:
        shown = 0
        async with aclosing(fused_frames(settings, from_start)) as frames:
            async for frame in frames:
                if stream in (None, frame.stream):
                    print(whole(frame) if as_json else summary(frame), flush=True)
                    if (shown := shown + 1) == count:
                        return

    asyncio.run(work())
