"""Brokers that restart, hang, load or refuse, and a publisher that forks."""

import asyncio
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaClient, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.cluster import ClusterMetadata
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from confluent_kafka import Producer

from benchmarks.audit import audit
from streamfuse.bus.kafka import clients, failover
from streamfuse.bus.kafka.group import Group, may_see
from streamfuse.bus.kafka.producer import Sender
from streamfuse.core.errors import BusError
from streamfuse.service.access import access
from streamfuse.service.connection import connect
from streamfuse.service.settings.loader import read_settings
from streamfuse.service.settings.schema import Kafka
from tests.service.deployment import ALL, message
from tests.service.on_kafka import OnKafka
from tests.service.scraping import metric

CAMERAS = [f"cam-{number}" for number in range(6)]


def detect(site, done):
    """Each source's frame follows the last one's, so that the service is often waiting for one."""
    options = {"bootstrap.servers": site.address, "enable.idempotence": True, "log_level": 0}
    producer, frames = Producer(options | {"socket.timeout.ms": 1500}), 0
    while not done.is_set():
        for source in ALL:
            for camera in CAMERAS:
                producer.produce(site.topic(source), message(source, camera, frames), camera)
            done.wait(0.05)
        frames += 1
    assert producer.flush(60) == 0
    return frames * len(CAMERAS)


def test_three_brokers_that_restart_and_hang_cost_no_frame_and_no_restart(cluster, closing):
    # Patient enough for a busy machine to send each frame in time, but less so than an outage.
    alignment = {"timeout": "1s"}
    # Kafka takes 9 s to replace a hung coordinator, which is longer than the tests' session.
    settings = {"alignment": alignment, "kafka": {"session_timeout": "30s"}}
    site = closing(OnKafka(cluster.folder, cluster, dict.fromkeys(ALL, 3), **settings))
    replica, done = site.started(), Event()
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(detect, site, done)
        try:
            for node, how in (1, "shut down"), (2, "hung"):
                with cluster.without(node, how):
                    before = metric(replica, "frames_total")
                    site.until(lambda: metric(replica, "frames_total") > before + 60)  # noqa: B023
        finally:
            done.set()
    site.reconnect()  # Its idle clients have not seen their connections close.
    site.wait_for(sent.result())
    result = audit(site.address, {name: site.topic(name) for name in ALL}, site.topic("fused"), 1)
    faults = [result.counts[what] for what in ("lost", "falsely partial", "out of order")]
    assert (result.counts["frames"], faults, result.repeats) == (sent.result(), [0, 0, 0], [])
    assert metric(replica, "recoveries_total") == 0, site.logs()


async def test_a_bootstrap_broker_that_hangs_is_passed_over(kafka, monkeypatch):
    # A client that waited for the first would now never get to the second.
    monkeypatch.setattr(failover, "CONNECTING", None)
    monkeypatch.setattr("random.shuffle", lambda _: None)
    with socket.create_server(("127.0.0.1", 0)) as hung:
        servers = f"127.0.0.1:{hung.getsockname()[1]},{kafka}"
        async with clients.connected(AIOKafkaAdminClient, {"bootstrap_servers": servers}) as admin:
            assert (await admin.describe_cluster())["brokers"]
        hung.settimeout(0)
        hung.accept()[0].close()


@pytest.fixture
def first_broker(monkeypatch):
    """Call it with how a made-up broker answers, which clients then find listed first."""

    def add(answer, brokers=ClusterMetadata.brokers, send=AIOKafkaClient.send):
        def route(client, node, request, **group):
            return answer() if node == 99 else send(client, node, request, **group)

        made_up = SimpleNamespace(nodeId=99)
        monkeypatch.setattr(ClusterMetadata, "brokers", lambda self: [made_up, *brokers(self)])
        monkeypatch.setattr(AIOKafkaClient, "send", route)

    return add


async def test_a_producer_starts_though_one_broker_has_no_id_to_give(kafka, first_broker):
    async def still_loading():
        return SimpleNamespace(error_code=errors.CoordinatorLoadInProgressError.errno)

    first_broker(still_loading)
    sender = await Sender.start({"bootstrap_servers": kafka})
    assert await sender.aclose()


async def test_the_right_to_a_group_is_learnt_though_one_broker_hangs(kafka, first_broker):
    first_broker(asyncio.Event().wait)
    async with clients.admin({"bootstrap_servers": kafka}) as admin:
        assert await may_see(admin, "any")


@pytest.fixture
def site(on_kafka):
    return on_kafka()


async def test_an_owner_whose_lease_has_run_out_asks_the_group_and_goes_on(site, monkeypatch):
    async def send(client, node, request, usual=AIOKafkaClient.send, **group):
        if isinstance(request, HeartbeatRequest):
            await coordinator_is_back.wait()
        return await usual(client, node, request, **group)

    coordinator_is_back = asyncio.Event()
    monkeypatch.setattr(AIOKafkaClient, "send", send)
    monkeypatch.setattr("streamfuse.bus.kafka.group.LEASE", 0.02)
    settings = read_settings(site.write_settings(kafka={"session_timeout": "50s"}))
    async with connect(settings) as bus:
        await bus.join()
        await asyncio.sleep(1)
        sending = asyncio.create_task(bus.send(site.topic("fused"), [(b"cam", b"", ())]))
        assert not (await asyncio.wait([sending], timeout=0.3))[0]
        coordinator_is_back.set()
        await sending


@pytest.fixture
async def member(kafka, request):
    """A group that has committed, and a client whose next answers about that a test can spoil."""
    settings = Kafka(bootstrap_servers=kafka, group=f"g{id(request)}")
    login = access(settings)
    sender = await Sender.start(login)
    await sender.send(settings.state_topic, [(b"", b"", ())])
    await sender.aclose()
    async with clients.admin(login) as admin:
        group, spoilers = Group(admin, settings.group, settings.state_topic, 10), []
        await group.start(login)
        await group.join()
        await group.commit({0: (1, "note")})
        send = admin._client.send

        async def spoil(node, request):
            answer = await send(node, request)
            if spoilers and isinstance(request, OffsetFetchRequest):
                vars(answer).update(spoilers.pop())
            return answer

        admin._client.send = spoil
        yield lambda: group.committed([0]), spoilers
    await group.leave()


async def test_an_error_from_the_coordinator_is_never_read_as_no_commit(member):
    committed, spoilers = member
    for error in errors.CoordinatorLoadInProgressError, errors.NotCoordinatorError:
        spoilers.append({"error_code": error.errno, "topics": []})
        spoilers.append({"topics": [("state", [(0, -1, "", error.errno)])]})
    assert (await committed(), spoilers) == ({0: (1, "note")}, [])
    spoilers.append({"error_code": errors.UnknownError.errno, "topics": []})
    with pytest.raises(BusError, match="reading the group's offsets"):
        await committed()


def test_a_session_timeout_that_kafka_refuses_ends_the_first_start(on_kafka):
    result = on_kafka().command("run", kafka={"session_timeout": "0.9s"})
    assert result.returncode == 1
    assert "Kafka refused kafka.session_timeout: 0.9s" in result.stderr.splitlines()[-1]


FORKING = """
import gc, multiprocessing, os, sys
from streamfuse import Detections, Publisher

publisher = Publisher(*sys.argv[1:])

def publish(stream):
    gc.collect()
    for frame in range(50):
        publisher.publish(stream, frame, Detections())

publish("before")
with publisher._lock:  # As if another thread were publishing.
    child = os.fork()
if not child:
    sys.exit(publish("forked"))
assert os.waitpid(child, 0)[1] == 0
process = multiprocessing.get_context("fork").Process(target=publish, args=["process"])
process.start()
process.join()
publish("after")
"""


def test_a_publisher_works_on_both_sides_of_a_fork(on_kafka):
    site = on_kafka()
    command = [sys.executable, "-c", FORKING, site.address, site.topic("a")]
    subprocess.run(command, check=True, timeout=120)
    keys = sorted(entry.key for entry in site.read("a"))
    assert keys == sorted([b"before", b"forked", b"process", b"after"] * 50)
