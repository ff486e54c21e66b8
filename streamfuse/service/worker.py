"""One replica's work on one connection: own what the group hands out, until told to stop."""

import logging
import time
from dataclasses import fields

from streamfuse.fuser import Fuser
from streamfuse.model.format import Model
from streamfuse.options import Source
from streamfuse.service.bus import Bus
from streamfuse.service.session import Session
from streamfuse.service.settings import Settings
from streamfuse.service.status import Status
from streamfuse.service.versions import Versions

log = logging.getLogger(__name__)


class Worker:
    """Holds nothing between sessions: after any failure, all state comes from the checkpoints."""

    def __init__(self, settings: Settings, model: Model | None) -> None:
        self.settings, self.model = settings, model
        self.status = Status()
        self.versions = Versions(settings.sources, model, self.status)
        self.session: Session | None = None

    def new_fuser(self) -> Fuser:
        model, given = self.model, self.settings.sources
        sources = {
            name: Source(**{field.name: getattr(source, field.name) for field in fields(Source)})
            for name, source in given.items()
        }
        return Fuser(model, sources=sources, only_these=True, **vars(self.settings.fusion))

    async def serve(self, bus: Bus) -> None:
        status = self.status
        try:
            while not status.stopping:
                shards = await bus.join()
                status.beat = time.monotonic()
                session = await Session.restore(
                    self.settings, self.new_fuser(), bus, status, shards
                )
                self.session, status.joined = session, True
                status.counts["assignments",] += 1
                log.info("running", extra={"shards": shards})
                while not (bus.revoked or status.stopping):
                    await session.step()
                    session.watch(self.versions)
                    status.beat = time.monotonic()
                # Open frames go into the checkpoint, for the next owner to finish.
                await session.checkpoint()
                self.session = None
                if not status.stopping:
                    bus.release()
        finally:
            self.session, status.joined, status.gauges = None, False, {}
