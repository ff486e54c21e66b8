"""Replicas on the in-memory log, with a network that can delay, drop and block."""

import contextlib
from collections import deque

from prometheus_client import generate_latest

from streamfuse.bus.memory import MemoryBus, MemoryLog, turn
from streamfuse.core.errors import BusError
from streamfuse.service.metrics import registry
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.setup import Setup
from streamfuse.service.worker import Worker
from tests.service.deployment import Deployment

TICK = 0.01


class FaultyBus(MemoryBus):
    """What it sends is in flight until the deployment lets it land."""

    def __init__(self, deployment):
        super().__init__(deployment.log)
        self.deployment = deployment
        self.in_flight = deque()

    def fetch_size(self, tp):
        return self.deployment.fetch_size(tp)

    def largest_record(self, topic):
        return self.deployment.largest.get(topic, 1 << 20)

    async def send(self, topic, records, partition=None):
        await turn("send")
        self.check_member()
        while self.deployment.output_blocked:
            await turn("idle")
        self.deployment.writers.update({id(value): self for _, value, _ in records})
        self.in_flight += [(topic, record, partition) for record in records]

    async def flush(self):
        await turn("flush")
        self.land()

    def land(self, count=None):
        for _ in range(len(self.in_flight) if count is None else count):
            self.log.append(*self.in_flight.popleft())


class Replica:
    """Reconnects after a failure, as the service's process does."""

    def __init__(self, deployment, path):
        self.deployment, self.log = deployment, deployment.log
        self.worker = Worker(Setup.of(read_settings(path)))
        self.path = path
        self.bus = self.serving = None
        self.stalled, self.alive = False, True

    def advance(self, turns=100_000, land=True):
        """Run until it has nothing to do, or for that many calls of the bus."""
        if self.stalled or not self.alive or self.deployment.broker_down:
            return
        if self.serving is None:
            self.bus = FaultyBus(self.deployment)
            self.serving = self.worker.serve(self.bus)
        self.deployment.heartbeats[self.bus] = self.log.time
        try:
            for _ in range(turns):
                doing = self.serving.send(None)
                if land:
                    self.bus.land()
                if doing == "idle":
                    return
        except (StopIteration, BusError) as end:
            self.bus.land()
            self.alive = isinstance(end, BusError)
            self.worker.status.counts["recoveries",] += self.alive
            self.disconnect(leave=True)

    def disconnect(self, leave):
        if self.serving:
            self.serving.close()
            if leave and self.bus in self.log.members:
                self.log.set_members([bus for bus in self.log.members if bus is not self.bus])
        self.serving = None

    def kill(self):
        self.disconnect(leave=False)
        self.alive = False

    def stop(self):
        self.worker.status.stopping = True
        self.deployment.until(lambda: not (self.alive and self.worker.session), seconds=8)
        self.disconnect(leave=True)
        self.alive = False

    def stall(self):
        self.stalled = True

    def resume(self):
        self.stalled = False

    def ready(self):
        return self.worker.status.joined

    def metrics(self):
        return generate_latest(registry(self.worker.status, self.worker.setup.settings)).decode()


class InMemory(Deployment):
    def __init__(self, folder, caplog=None, partitions=None, **settings):
        super().__init__(folder, "test", "memory:0", partitions, settings)
        self.parsed = read_settings(self.write_settings())
        inputs = {self.topic(name): count for name, count in self.partitions.items()}
        self.log = MemoryLog(self.parsed.topology.planned(inputs), self.parsed.kafka.state_topic)
        self.caplog, self.heartbeats, self.largest = caplog, {}, {}
        self.writers = {}  # Which bus wrote each value, by the value's identity.
        self.broker_down = self.output_blocked = False
        self.fetch_size = lambda tp: MemoryBus.fetch_records

    def launch(self, path):
        return Replica(self, path)

    def append(self, topic, partition, key, value, stamp, headers=()):
        self.log.append(topic, (key, value, headers), partition, stamp)

    def read(self, name):
        return self.log.read(self.topic(name))

    def now_ms(self):
        return self.log.wall_ms

    def logs(self):
        return self.caplog.text if self.caplog else ""

    def run(self, seconds):
        for _ in range(max(1, round(seconds / TICK))):
            self.tick(TICK)
            for replica in self.replicas:
                replica.advance()

    def tick(self, seconds):
        log = self.log
        log.time += seconds
        expiry = log.time - self.parsed.kafka.session_timeout
        living = [bus for bus in log.members if self.heartbeats[bus] > expiry]
        if living != log.members:
            log.set_members(living)

    def cut_connections(self):
        for replica in self.replicas:
            replica.disconnect(leave=True)

    @contextlib.contextmanager
    def broker_stopped(self):
        self.broker_down = True
        yield
        self.broker_down = False

    def delete_records(self, name):
        for number in range(self.partitions[name]):
            tp = self.topic(name), number
            self.log.firsts[tp] = len(self.log.entries.get(tp, ()))

    def add_partitions(self, name, count):
        self.log.counts[self.topic(name)] = self.partitions[name] = count

    def close(self):
        for replica in self.replicas:
            replica.kill()
