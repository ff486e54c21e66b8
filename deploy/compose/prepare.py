"""Creates the simulated detectors' topics and fits their model. Usage: prepare.py SETTINGS"""

import asyncio
import sys
from pathlib import Path

from streamfuse.bus.kafka import clients, topics
from streamfuse.bus.topology import Wanted
from streamfuse.fitting import fit
from streamfuse.service.access import access
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.settings.schema import Settings
from streamfuse.tools.demo.scene import simulate


async def create_inputs(settings: Settings) -> None:
    async with clients.admin(access(settings.kafka)) as admin:
        if refused := await topics.create(admin, dict.fromkeys(settings.topics, Wanted(2))):
            sys.exit(f"Kafka refused to create topics: {refused}")


if __name__ == "__main__":
    settings = read_settings(Path(sys.argv[1]))
    asyncio.run(create_inputs(settings))
    if settings.model and not settings.model.exists():
        fit(*simulate(4, 100, seed=1), methods=["evidence"]).save(settings.model)
        # The service runs as another user.
        settings.model.chmod(0o644)
