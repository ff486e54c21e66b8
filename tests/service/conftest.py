import contextlib
import logging

import pytest

from tests.kafka.broker import Broker, free_port
from tests.kafka.cluster import Cluster
from tests.service.in_memory import InMemory
from tests.service.on_kafka import OnKafka
from tests.service.proxy import Proxy


@pytest.fixture
def closing():
    with contextlib.ExitStack() as stack:
        yield lambda deployment: stack.enter_context(contextlib.closing(deployment))


@pytest.fixture
def in_memory(tmp_path, caplog, closing):
    caplog.set_level(logging.INFO)
    return lambda **settings: closing(InMemory(tmp_path, caplog, **settings))


@pytest.fixture
def on_kafka(tmp_path, kafka, closing):
    return lambda **settings: closing(OnKafka(tmp_path, kafka, **settings))


@pytest.fixture(scope="session")
def own_broker(java, tmp_path_factory):
    """One that tests may stop and damage, which a broker named in the environment is not."""
    broker = Broker(tmp_path_factory.mktemp("own-kafka"), listeners={"RELAYED": "PLAINTEXT"})
    broker.advertised["RELAYED"] = free_port()
    broker.relayed = f"127.0.0.1:{broker.advertised['RELAYED']}"
    with broker:
        yield broker


@pytest.fixture
def cluster(java, tmp_path):
    """It fences a silent broker sooner than Kafka's usual 9 s, and stamps every record."""
    quick = {"broker.session.timeout.ms": 5000, "broker.heartbeat.interval.ms": 500}
    with Cluster(tmp_path, quick | {"log.message.timestamp.type": "LogAppendTime"}) as cluster:
        yield cluster


@pytest.fixture
def proxy(own_broker, closing):
    """Stands between the broker and any client that uses its `relayed` address."""
    return closing(Proxy(own_broker.advertised["RELAYED"], own_broker.ports["RELAYED"]))


@pytest.fixture
def on_own_kafka(tmp_path, own_broker, closing):
    return lambda **settings: closing(OnKafka(tmp_path, own_broker, **settings))


@pytest.fixture(params=["in_memory", "on_kafka"])
def deploy(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["in_memory", "on_own_kafka"])
def deploy_on_own(request):
    return request.getfixturevalue(request.param)
