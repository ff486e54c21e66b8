"""For video.py: each detector publishes to a topic, and `streamfuse run` fuses the topics."""

import asyncio
import contextlib
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import yaml
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError

from streamfuse import Publisher, read_fused


@contextlib.contextmanager
def through_kafka(servers, strides, label):
    """Gives a function like that of `in_process`. `strides` has each source's."""
    group = f"video-example-{uuid.uuid4().hex[:8]}"
    topics = {name: f"{group}.{name}" for name in (*strides, "fused", "dead-letters", "state")}
    settings = {
        "kafka": {"bootstrap_servers": servers, "group": group, "start": "earliest", "shards": 1},
        "sources": {name: {"topic": topics[name], "stride": n} for name, n in strides.items()},
        "fusion": {"labels": [label]},
        "output": {"topic": topics["fused"]},
        "http": {"host": "127.0.0.1", "port": 0},
    }
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:
        clients = contextlib.AsyncExitStack()
        stack.callback(lambda: runner.run(clients.aclose()))
        try:
            consumer = runner.run(connect(servers, topics, clients))
        except KafkaError as error:
            sys.exit(f"{servers}: {error}")
        service = stack.enter_context(running(settings))
        senders = {name: stack.enter_context(Publisher(servers, topics[name])) for name in strides}

        def fuse(frame, found):
            for name, detections in found.items():
                senders[name].publish("video", frame, detections)
            while service.poll() is None:
                for [record] in runner.run(
                    consumer.getmany(timeout_ms=1000, max_records=1)
                ).values():
                    return read_fused(record.value).detections
            sys.exit("`streamfuse run` has stopped")

        yield fuse


async def connect(servers, topics, clients):
    """A consumer of the fused topic. Closing `clients` deletes the topics."""
    admin = AIOKafkaAdminClient(bootstrap_servers=servers)
    clients.push_async_callback(admin.close)
    await admin.start()
    compacted = {"state": {"cleanup.policy": "compact"}}
    await admin.create_topics(
        [NewTopic(topic, 1, 1, topic_configs=compacted.get(name)) for name, topic in topics.items()]
    )
    clients.push_async_callback(admin.delete_topics, list(topics.values()))
    return await clients.enter_async_context(
        AIOKafkaConsumer(topics["fused"], bootstrap_servers=servers, auto_offset_reset="earliest")
    )


@contextlib.contextmanager
def running(settings):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "streamfuse.yaml")
        path.write_text(yaml.safe_dump(settings))
        command = sys.executable, "-m", "streamfuse", "run", "--config", path
        with subprocess.Popen(command) as service:
            try:
                yield service
            finally:
                service.terminate()
