from datetime import datetime
from typing import Annotated, Literal

import typer

from streamfuse.cli.config import Config, settings_from
from streamfuse.errors import InputError


def rewind(
    config: Config,
    to: Annotated[
        str, typer.Option(help="earliest, latest, or a time such as 2027-03-09T14:00:00Z.")
    ],
) -> None:
    """Make a stopped deployment start again from a given time."""
    moment, settings = _moment(to), settings_from(config)

    import asyncio

    from streamfuse.service import kafka_bus, rewinding

    async def work() -> int:
        async with kafka_bus.connect(settings) as bus:
            return await rewinding.rewind(settings, bus, moment)

    print(f"The next run starts from {to}, with every stream in epoch {asyncio.run(work())}.")


def _moment(text: str) -> Literal["earliest", "latest"] | int:
    if text == "earliest":
        return "earliest"
    if text == "latest":
        return "latest"
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"--to {text!r} is not earliest, latest or an ISO 8601 time") from None
    if time.tzinfo is None:
        raise InputError(f"--to {text!r} has no time zone; end it with Z or an offset like +01:00")
    return max(int(1000 * time.timestamp()), 0)
