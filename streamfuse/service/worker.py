"""One replica's work on one connection: own what the group hands out, until told to stop."""

import logging
import time

from streamfuse.bus.protocol import Bus
from streamfuse.service.monitor import Monitor
from streamfuse.service.recovery import restore
from streamfuse.service.session import Session
from streamfuse.service.setup import Setup
from streamfuse.service.status import Status
from streamfuse.service.versions import Versions

log = logging.getLogger(__name__)


class Worker:
    """Holds nothing between sessions: after any failure, all state comes from the checkpoints.

    Any thread may set `wanted`. The change takes the way of a handover, without leaving the group.
    """

    def __init__(self, setup: Setup) -> None:
        self.status = Status()
        self.session: Session | None = None
        self.wanted = setup
        self._use(setup)

    def _use(self, setup: Setup) -> None:
        self.setup, self.status.about = setup, setup.about
        self._versions = Versions(setup, self.status)

    async def serve(self, bus: Bus) -> None:
        status = self.status
        try:
            while not status.stopping:
                status.failure = None
                shards = await bus.join()
                status.beat = time.monotonic()
                await self._restore(bus, shards)
                status.joined = True
                status.counts["rebalances",] += 1
                log.info("running", extra={"shards": shards})
                await self._work(bus)
                while not (bus.revoked or status.stopping):
                    await self._restore(bus, shards)
                    await self._work(bus)
                if not status.stopping:
                    bus.release()
        finally:
            self.session, status.joined, status.gauges = None, False, {}
            status.working = False

    async def _restore(self, bus: Bus, shards: list[int]) -> None:
        if (wanted := self.wanted) is not self.setup:
            self._use(wanted)
            self.status.counts["reloads", "applied"] += 1
            muted = [name for name, source in wanted.settings.sources.items() if source.muted]
            log.info("applied a change", extra={**self.status.in_use, "muted": muted})
        restored = await restore(self.setup.settings, bus, self.status, shards)
        session = Session(self.setup, bus, self.status, restored)
        # Before anything is published, so that even a first run's crash loses nothing.
        await session.checkpoint()
        self.session = session

    async def _work(self, bus: Bus) -> None:
        status, session = self.status, self.session
        assert session
        monitor = Monitor(session, bus, status, self._versions)
        status.working, status.answered = True, time.time()
        while (
            not (bus.revoked or status.stopping or session.outdated) and self.wanted is self.setup
        ):
            await session.step()
            monitor.look()
            status.beat = time.monotonic()
        # Open frames go into the checkpoint, for the next session to finish.
        await session.checkpoint()
        self.session, status.working = None, False
