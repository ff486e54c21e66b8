from typing import Annotated

import typer

from streamfuse.cli.config import Config, moment_of, settings_from


def rewind(
    config: Config,
    to: Annotated[
        str, typer.Option(help="earliest, latest, or a time such as 2027-03-09T14:00:00Z.")
    ],
) -> None:
    """Make a stopped deployment start again from a given time."""
    moment, settings = moment_of("--to", to), settings_from(config)

    import asyncio

    from streamfuse.service import connection, recovery

    async def work() -> int:
        async with connection.connect(settings) as bus:
            return await recovery.rewind(settings, bus, moment)

    print(f"The next run starts from {to}, with every stream in epoch {asyncio.run(work())}.")
