import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.kafka.broker import Broker, missing_tools

# Before numpy loads. On busy cores, BLAS's threads spin for longer than they work.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A test means the same whether or not the cache is full.
os.environ["STREAMFUSE_INTERPRET"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def unavailable(reason):
    """Skip on a developer's machine; in CI, where all is installed, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    if not (DATA / "mot17").is_dir():
        unavailable("the public data sets are absent: set TEST_DATA (docs/development.md)")
    return DATA


@pytest.fixture(scope="session")
def java():
    if missing := missing_tools():
        unavailable(f"Apache Kafka needs Java 17 and Maven; not found: {', '.join(missing)}")


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory):
    """The address of a broker: the one in TEST_KAFKA, or one started for this run."""
    if address := os.environ.get("TEST_KAFKA"):
        yield address
        return
    request.getfixturevalue("java")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.address


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a broker share a worker process, so that each broker starts once."""
    for item in items:
        chosen = getattr(item, "callspec", None) and item.callspec.params.values()
        uses = {*item.fixturenames, *(value for value in chosen or () if isinstance(value, str))}
        if uses & {"on_own_kafka", "broker"}:
            item.add_marker(pytest.mark.xdist_group("own broker"))
        elif uses & {"on_kafka", "kafka"}:
            item.add_marker(pytest.mark.xdist_group("shared broker"))
