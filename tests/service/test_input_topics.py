"""Input topics that are deleted, made anew or compacted."""

import pytest

from streamfuse.bus.kafka import topics
from streamfuse.bus.memory import MemoryBus
from tests.service.accidents import create_topic, delete_topic, described
from tests.service.deployment import ALL
from tests.service.scraping import metric

PATIENT = {"timeout": "1s"}


def heard(frames):
    return [(frame.frame, "".join(frame.detections.sources)) for frame in frames]


def test_the_others_go_on_without_a_deleted_topic_and_it_rejoins(deploy):
    site = deploy(alignment=PATIENT)
    site.play(range(10))
    replica = site.started()
    site.wait_for(10)
    delete_topic(site, "c")
    site.play(range(10, 20), sources="ab")
    site.wait_for(20)
    site.until(lambda: metric(replica, "absent_topics") == 1)
    assert f"going on without the input topic {site.topic('c')}" in site.logs()
    assert metric(replica, "recoveries_total") == 0

    replica.stop()
    replica = site.started()
    site.play(range(20, 30), sources="ab")
    site.wait_for(30)
    if not hasattr(site, "log"):
        assert not described(site, "c"), "the service had the broker create an input topic"

    create_topic(site, "c", partitions=2)
    site.play(range(30, 50), sources="c")
    site.until(lambda: metric(replica, "records_total", source="c", outcome="accepted"))
    site.play(range(30, 50), sources="ab")
    frames = site.wait_for(50)
    assert heard(frames) == [(n, "ab" if 10 <= n < 30 else "abc") for n in range(50)]
    assert metric(replica, "topic_resets_total") == 1
    assert metric(replica, "recoveries_total") == 0


def test_a_muted_source_needs_no_topic(on_kafka):
    site = on_kafka(alignment=PATIENT, sources={"c": {"muted": True}})
    delete_topic(site, "c")
    site.play(range(5), sources="ab")
    site.start()
    assert heard(site.wait_for(5)) == [(n, "ab") for n in range(5)]


def test_a_muted_source_s_topic_without_a_leader_stops_nothing(in_memory, monkeypatch):
    site = in_memory(sources={"c": {"muted": True}})
    replica, offline, usual = site.started(), site.topic("c"), MemoryBus.topics
    leaderless = {offline: topics.Topic(1, offline, leaderless=True)}
    monkeypatch.setattr(MemoryBus, "topics", lambda bus: usual(bus) | leaderless)
    site.fetch_size = lambda place: None if place[0] == offline else 100
    site.play(range(30), sources="ab", fps=1)
    assert (len(site.frames()), metric(replica, "recoveries_total")) == (30, 0)


def test_a_misspelt_topic_is_refused_when_it_is_added_to_a_running_deployment(on_kafka):
    site = on_kafka()
    replica = site.started()
    result = site.command("run", sources={"c": {"topic": site.topic("cc")}})
    assert result.returncode == 1
    assert (
        f"does not exist, or this user may not describe it; did you mean '{site.topic('c')}'"
        in (result.stderr)
    )
    assert metric(replica, "rebalances_total") == 1


def test_a_topic_that_was_hidden_for_a_while_is_read_from_where_it_was_left(in_memory):
    site = in_memory()
    replica = site.started()
    site.play(range(10), fps=30)
    del site.log.counts[site.topic("c")]
    site.run(3)
    site.log.counts[site.topic("c")] = 1
    site.play(range(10, 20), fps=30)
    assert heard(site.wait_for(20)) == [(n, "abc") for n in range(20)]
    assert metric(replica, "records_total", source="c") == 20


def test_a_copartitioned_topic_that_returns_with_other_partitions_stops_no_other(in_memory):
    site = in_memory(partitions=dict.fromkeys(ALL, 6), kafka={"copartitioned": True})
    site.started()
    delete_topic(site, "c")
    create_topic(site, "c", partitions=1)
    site.play(range(10), fps=30)
    assert heard(site.wait_for(10)) == [(n, "ab") for n in range(10)]
    assert "it has 1 partitions, and kafka.copartitioned needs 6" in site.logs()


@pytest.mark.parametrize("stopped", [True, False])
def test_a_topic_that_was_made_anew_is_read_from_its_start(deploy, stopped):
    site = deploy(partitions={"a": 1})
    site.play(range(50), sources="a")
    replica = site.started()
    site.wait_for(50)
    if stopped:
        replica.stop()
    delete_topic(site, "a")
    create_topic(site, "a")
    site.play(range(50, 300), sources="a")
    if stopped:
        replica = site.started()
    assert [frame.frame for frame in site.wait_for(300)] == list(range(300))
    assert metric(replica, "topic_resets_total") == 1
    assert "was made anew" in site.logs()


def test_a_compacted_input_is_named_at_the_start(on_kafka):
    site = on_kafka()
    delete_topic(site, "b")
    create_topic(site, "b", cleanup_policy="compact")
    [warning] = [event for event in site.started().events() if event["level"] != "info"]
    assert f"{site.topic('b')} is compacted" in warning["message"]


@pytest.mark.parametrize(
    ("compacted", "expired", "empty"), [(True, 7, 0), (None, 0, 7), (False, 0, 0)]
)
def test_offsets_without_a_record_are_counted(in_memory, monkeypatch, compacted, expired, empty):
    usual = MemoryBus.fetch

    async def fetch(*arguments):
        return [each._replace(entries=each.entries[-3:]) for each in await usual(*arguments)]

    monkeypatch.setattr(MemoryBus, "fetch", fetch)
    monkeypatch.setattr(MemoryBus, "is_compacted", lambda *_: compacted)
    site = in_memory(partitions={"a": 1})
    site.play(range(10), sources="a")
    replica = site.started()
    site.run(1.5)
    assert metric(replica, "expired_records_total") == expired
    assert metric(replica, "empty_offsets_total") == empty
    assert ("compact" in site.logs()) == (compacted is not False)


def test_the_broker_s_reason_for_refusing_a_topic_is_given(on_kafka):
    site = on_kafka()
    wanted = {site.topic("odd"): topics.Wanted(1, {"cleanup.policy": "shred"})}
    [reason] = site.call(topics.create(site.admin, wanted)).values()
    assert "Invalid value shred" in reason
