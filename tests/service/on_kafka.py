"""Replicas as real `streamfuse run` processes on Apache Kafka."""

import asyncio
import contextlib
import json
import signal
import subprocess
import sys
import time
import urllib.request
import uuid
from collections import defaultdict

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, RecordsToDelete

from streamfuse.bus.kafka import topics
from streamfuse.bus.kafka.consumer import OPTIONS, Consumer
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.setup import Setup
from tests.service.deployment import Deployment

COMMAND = [sys.executable, "-m", "streamfuse"]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Process:
    """`tree` is a folder with another version of the package."""

    def __init__(self, settings, tree=None):
        self.path, self.log = settings, settings.with_suffix(".log")
        with self.log.open("wb") as output:
            command = [*COMMAND, "run", "--config", settings]
            self.process = subprocess.Popen(command, stderr=output, cwd=tree)

    def events(self):
        lines = self.log.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line[0] == "{" and line[-1] == "\n"]

    def get(self, path):
        """The status and body, or None while the port is not open."""
        for event in self.events():
            if "http_port" in event:
                try:
                    url = f"http://127.0.0.1:{event['http_port']}{path}"
                    with _direct.open(url, timeout=10) as response:
                        return response.status, response.read().decode()
                except urllib.error.HTTPError as error:
                    return error.code, ""
                except OSError:
                    return None
        return None

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.get("/readyz") == (200, "ok\n")

    def metrics(self):
        return self.get("/metrics")[1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        # Kubernetes' default grace period.
        assert self.process.wait(30) == 0, self.log.read_text()

    def stall(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class OnKafka(Deployment):
    """`broker` is an address, or a Broker that the test may stop."""

    def __init__(self, folder, broker, partitions=None, producing=None, **settings):
        self.broker, self.address = broker, getattr(broker, "address", broker)
        super().__init__(folder, f"t{uuid.uuid4().hex[:8]}", self.address, partitions, settings)
        self._producing = {"enable_idempotence": True, "max_batch_size": 1 << 18} | (
            producing or {}
        )
        self._unsent, self._read = defaultdict(list), defaultdict(lambda: defaultdict(list))
        self._connect()
        wanted = {self.topic(name): topics.Wanted(n) for name, n in self.partitions.items()}
        assert not self.call(topics.create(self.admin, wanted))

    def _connect(self):
        async def connect():
            servers = {"bootstrap_servers": self.address}
            self.admin = AIOKafkaAdminClient(**servers)
            self.producer = AIOKafkaProducer(**servers, **self._producing)
            self.consumer = AIOKafkaConsumer(**servers, **OPTIONS)
            for client in self.admin, self.producer, self.consumer:
                await client.start()

        self._runner = asyncio.Runner()
        self.call = self._runner.run
        self.call(connect())

    def _disconnect(self):
        for closing in self.admin.close, self.producer.stop, self.consumer.stop:
            with contextlib.suppress(asyncio.CancelledError):
                self.call(closing())
        self._runner.close()

    def reconnect(self):
        self._disconnect()
        self._connect()

    def launch(self, path):
        # Compiled here, where no deadline is running.
        Setup.of(read_settings(path)).warm_up()
        self.flush()
        return Process(path)

    def append(self, topic, partition, key, value, stamp, headers=()):
        self._unsent[topic, partition].append((key, value, stamp or self.now_ms(), [*headers]))

    def flush(self):
        async def send(topic, partition, records):
            sent = [
                await self.producer.send(topic, value, key, partition, stamp, headers)
                for key, value, stamp, headers in records
            ]
            await asyncio.gather(*sent)

        async def send_all(unsent):
            await asyncio.gather(*(send(*tp, records) for tp, records in unsent.items()))

        if self._unsent:
            self.call(send_all(self._unsent))
            self._unsent.clear()

    def read(self, name):
        async def catch_up(topic, read):
            count = (await topics.partition_counts(self.admin)).get(topic, 0)
            tps = [(topic, number) for number in range(count)]
            ends = await Consumer(self.consumer).offsets(tps, "latest")
            ranges = {tp: range(len(read[tp[1]]), end) for tp, end in ends.items()}
            async for entries in Consumer(self.consumer).scan(ranges):
                read[entries[0].partition] += entries
            return [entry for number in range(count) for entry in read[number]]

        self.flush()
        return self.call(catch_up(self.topic(name), self._read[name]))

    def now_ms(self):
        return time.time_ns() // 1_000_000

    def logs(self):
        return "".join(replica.log.read_text() for replica in self.replicas)

    def run(self, seconds):
        self.flush()
        time.sleep(seconds)

    @contextlib.contextmanager
    def broker_stopped(self):
        self.flush()
        self._disconnect()
        self.broker.stop()
        try:
            yield
        finally:
            self.broker.start()
            self._connect()

    def delete_records(self, name):
        self.flush()
        tps = [TopicPartition(self.topic(name), n) for n in range(self.partitions[name])]
        self.call(self.admin.delete_records({tp: RecordsToDelete(-1) for tp in tps}))

    def add_partitions(self, name, count):
        self.call(self.admin.create_partitions({self.topic(name): NewPartitions(count)}))
        self.partitions[name] = count
        self.until(
            lambda: self.call(topics.partition_counts(self.admin))[self.topic(name)] == count
        )
        self.reconnect()

    def command(self, name, *arguments, **changes):
        self.flush()
        command = [*COMMAND, name, "--config", self.write_settings(**changes), *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)

    def close(self):
        for replica in self.replicas:
            replica.kill()
        self._disconnect()
