"""Two deployments that were given one `kafka.group`, and changes that only look like it."""

import asyncio

import pytest

from streamfuse.bus.kafka import admission
from streamfuse.bus.kafka.admission import Wiring
from streamfuse.core.errors import BusError, RefusedError
from streamfuse.service.connection import connect
from streamfuse.service.settings.loader import read_settings
from tests.service.scraping import metric
from tests.service.test_replicas import PATIENT, Player, assert_whole

SAID = "is in use by another deployment"


def test_a_second_deployment_is_refused_and_the_first_never_notices(on_kafka):
    first = on_kafka(alignment=PATIENT)
    second = on_kafka(kafka={"group": first.prefix})
    player, replica = Player(first), first.start()
    player.until(replica.ready)
    intruder = second.start()
    player.until(lambda: intruder.process.poll() is not None)
    assert intruder.process.returncode == 1
    last = second.logs().splitlines()[-1]
    assert f"kafka.group: '{first.prefix}' {SAID}" in last
    assert first.topic("fused") in last
    assert_whole(player.output(), player.count)
    assert metric(replica, "rebalances_total") == 1


@pytest.fixture
def successor(on_kafka):
    """Another deployment, with the group of one that has just stopped."""
    first = on_kafka()
    second = on_kafka(kafka={"group": first.prefix})
    first.started().stop()
    return second


async def test_a_stopped_deployment_s_group_is_taken_over_only_after_a_while(
    successor, monkeypatch
):
    async def join():
        async with connect(read_settings(successor.write_settings())) as bus:
            return await bus.join()

    with pytest.raises(BusError, match="was in use a moment ago"):
        await join()
    monkeypatch.setattr(admission, "RESTARTING_MS", 0)
    assert len(await join()) == 6


def test_a_replica_that_does_not_show_its_topics_is_known_by_its_checkpoint(on_kafka, monkeypatch):
    first = on_kafka()
    second = on_kafka(kafka={"group": first.prefix})
    first.started().stop()
    monkeypatch.setattr(Wiring, "client_id", lambda _, group: group)
    connection = connect(read_settings(first.write_settings()))
    first.call(first.call(connection.__aenter__()).join())
    intruder = second.start()
    while intruder.process.poll() is None and intruder.get("/readyz") != (200, "ok\n"):
        first.call(asyncio.sleep(0.1))  # Heartbeats run only during a call.
    first.call(connection.__aexit__(None, None, None))
    assert SAID in second.logs()


def test_of_two_deployments_that_start_at_once_one_is_left(on_kafka, monkeypatch):
    async def only_after_joining(
        topology, members, last_use, newcomer, check=admission.check_group
    ):
        if not newcomer:
            await check(topology, members, last_use, newcomer)

    monkeypatch.setattr(admission, "check_group", only_after_joining)
    one = on_kafka()
    other = on_kafka(kafka={"group": one.prefix})
    buses = [connect(read_settings(site.write_settings())) for site in (one, other)]

    async def join(connection):
        async with connection as bus:
            while len(await bus.join()) != 6 or not refused:
                while not (bus.revoked or refused):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
                bus.release()

    async def attempt(connection):
        try:
            await join(connection)
        except RefusedError as error:
            refused.append(str(error))

    async def race():
        async with asyncio.timeout(60):
            await asyncio.gather(*map(attempt, buses))

    refused = []
    one.call(race())
    assert [SAID in error for error in refused] == [True]


@pytest.mark.parametrize("change", ["inputs", "output"])
def test_a_rolling_change_of_every_input_or_of_the_output_is_let_in(on_kafka, change):
    site = on_kafka(partitions={"a": 1, "b": 1})
    old = site.started(sources={"b": None})
    if change == "inputs":
        new = site.started(sources={"a": None})
    else:
        new = site.started(sources={"b": None}, output={"topic": site.topic("fused-2")})
    site.until(lambda: metric(old, "shards") == metric(new, "shards") == 3)
    assert SAID not in site.logs()
