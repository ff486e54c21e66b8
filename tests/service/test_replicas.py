"""Crashes, rebalances and outages. Numbers are the scenarios of this package."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from streamfuse.core.errors import BusError
from streamfuse.fitting import fit
from streamfuse.service.connection import connect
from streamfuse.service.settings.loader import read_settings
from streamfuse.tools.demo.scene import broken, simulate
from streamfuse.tools.replay import ticks
from tests.service.deployment import ALL, after_discard_rule, answers, by_stream
from tests.service.scraping import metric

CAMERAS = [f"cam-{number}" for number in range(12)]
SIX = dict.fromkeys(ALL, 6)
# The test's own sending may pause between two sources, which must not read as a late source.
PATIENT = {"timeout": "3s"}


def assert_whole(frames, count, streams=CAMERAS):
    """Every frame once, in order, with every source."""
    found = {s: [(f.frame, f.missing) for f in listed] for s, listed in by_stream(frames).items()}
    assert found == {stream: [(frame, ()) for frame in range(count)] for stream in streams}


class Player:
    """Keeps frames coming while a test waits for something."""

    def __init__(self, site, keying=None):
        self.site, self.keying, self.count = site, keying, 0

    def play(self, frames=1):
        self.site.play(range(self.count, self.count + frames), CAMERAS, fps=30, keying=self.keying)
        self.count += frames

    def until(self, condition):
        self.site.until(lambda: self.play() or condition())
        self.play(10)

    def until_shared_by(self, replicas):
        def shared():
            shards = [replica.ready() and metric(replica, "shards") for replica in replicas]
            return all(shards) and sum(shards) == 6

        self.until(shared)

    def output(self):
        return self.site.wait_for(self.count * len(CAMERAS))


@pytest.mark.parametrize("checkpointed", [False, True])
def test_9_a_new_owner_publishes_an_open_frame_whole(deploy, checkpointed):
    site = deploy(alignment={"timeout": "30s"})
    owner = site.started()
    site.play(range(50))
    site.send("a", "cam", 50)
    site.until(lambda: metric(owner, "records_total", outcome="accepted") == 151)
    before = metric(owner, "checkpoints_total")
    site.until(lambda: metric(owner, "checkpoints_total") >= before + 2 * checkpointed)
    owner.kill()
    site.play([50], sources="bc")
    site.start()
    assert_whole(site.wait_for(51), 51, ["cam"])


@pytest.mark.parametrize("copartitioned", [False, True])
def test_10_scaling_up_and_down_leaves_no_gap(deploy, copartitioned):
    site = deploy(partitions=SIX, alignment=PATIENT, kafka={"copartitioned": copartitioned})
    player, replicas = Player(site), [site.start()]
    player.until_shared_by(replicas)
    replicas += [site.start() for _ in range(3)]
    player.until_shared_by(replicas)
    replicas.pop().stop()
    replicas.pop(0).kill()
    player.until_shared_by(replicas)
    assert_whole(player.output(), player.count)
    assert [metric(replica, "misplaced_sources") for replica in replicas] == [0, 0]


def test_11_any_keying_on_any_partitions_is_as_one_replica(deploy):
    site = deploy(partitions={"a": 6, "b": 8, "c": 3}, alignment=PATIENT)
    player = Player(site, keying={"b": "crc32", "c": None})
    player.until_shared_by([site.start() for _ in range(3)])
    assert_whole(player.output(), player.count)


def test_14_output_resumes_after_an_outage_longer_than_the_session(deploy_on_own):
    site = deploy_on_own(alignment=PATIENT)
    player, replica = Player(site), site.start()
    player.until(replica.ready)
    site.play([player.count], CAMERAS, sources="a")
    with site.broker_stopped():
        site.run(7)
    site.play([player.count], CAMERAS, sources="bc")
    player.count += 1
    player.play(20)
    frames = player.output()
    listed = {stream: [f.frame for f in each] for stream, each in by_stream(frames).items()}
    assert listed == {stream: list(range(player.count)) for stream in CAMERAS}
    assert replica.ready()


def test_15_a_stop_during_an_outage_ends_in_time_and_loses_nothing(on_own_kafka):
    site = on_own_kafka(alignment=PATIENT)
    player, replica = Player(site), site.start()
    player.until(replica.ready)
    with site.broker_stopped():
        site.run(1.5)
        assert replica.get("/healthz")[0] == 200
        replica.stop()
    site.start()
    player.play(5)
    assert_whole(player.output(), player.count)


def test_15_a_replica_that_ends_during_an_outage_loses_nothing(in_memory):
    site = in_memory()
    player, replica = Player(site), site.start()
    player.until(replica.ready)
    with site.broker_stopped():
        replica.kill()
    player.play(5)
    site.start()
    assert_whole(player.output(), player.count)


def test_17_cut_connections_lose_nothing(deploy_on_own, request):
    site = deploy_on_own(alignment=PATIENT)
    if hasattr(site, "broker"):
        site.settings["kafka"]["bootstrap_servers"] = site.broker.relayed
        site.cut_connections = request.getfixturevalue("proxy").cut
    player, replica = Player(site), site.start()
    player.until(replica.ready)
    for _ in range(5):
        site.cut_connections()
        player.play(40)
    assert_whole(player.output(), player.count)


def test_connections_that_hang_are_replaced(on_own_kafka, proxy):
    site = on_own_kafka(alignment=PATIENT)
    site.settings["kafka"]["bootstrap_servers"] = site.broker.relayed
    player, replica = Player(site), site.start()
    player.until(replica.ready)
    proxy.freeze()
    player.play(10)
    assert_whole(player.output(), player.count)
    assert metric(replica, "recoveries_total") >= 1


def test_18_a_stalled_owner_changes_nothing(deploy):
    site = deploy(alignment=PATIENT)
    player, stalled = Player(site), site.start()
    player.until(stalled.ready)
    stalled.stall()
    heir = site.start()
    player.until_shared_by([heir])
    stalled.resume()
    player.until(lambda: metric(stalled, "recoveries_total"))
    player.until_shared_by([stalled, heir])
    assert_whole(after_discard_rule(player.output()), player.count)


@pytest.fixture
def site(on_kafka):
    return on_kafka()


async def test_18_the_broker_refuses_a_stalled_owner_s_checkpoint(site):
    async with connect(read_settings(site.write_settings())) as bus:
        shards = await bus.join()
        await bus.commit({shards[0]: (0, "in time")})
        with ThreadPoolExecutor() as pool:  # Waiting for it stops this owner's heartbeats.
            pool.submit(site.started).result()
        with pytest.raises(BusError, match="committing a checkpoint"):
            await bus.commit({shards[0]: (0, "too late")})
        with pytest.raises(BusError, match="has dropped this replica"):
            await bus.send(site.topic("fused"), [(b"cam", b"too late", ())])


def test_19_a_rolling_restart_adds_a_source_and_changes_the_model(deploy, tmp_path):
    frames, tables, truth = simulate(2, 40, seed=0)
    model = fit(frames, dict(zip(ALL, tables.values(), strict=True)), truth)
    model.save(tmp_path / "model.json")
    site = deploy(partitions=SIX, alignment=PATIENT)
    player, old = Player(site), [site.start(sources={"c": None}) for _ in range(2)]
    player.until_shared_by(old)
    new = []
    while old:
        old.pop().stop()
        new.append(site.start(model="model.json"))
        player.until_shared_by(old + new)
    for listed in by_stream(player.output()).values():
        assert [(f.epoch, f.frame) for f in listed] == [(0, n) for n in range(player.count)]
        assert (listed[0].model, listed[0].detections.sources) == (None, ("a", "b"))
        assert (listed[-1].model, listed[-1].detections.sources) == (model.id, ALL)


def test_20_input_that_retention_deleted_is_counted_and_passed(deploy):
    site = deploy(partitions={"a": 1})
    replica = site.started()
    site.play(range(10), sources="a")
    site.wait_for(10)
    replica.stop()
    site.play(range(10, 40), sources="a")
    site.delete_records("a")
    site.play(range(40, 50), sources="a")
    replica = site.started()
    assert [frame.frame for frame in site.wait_for(20)] == [*range(10), *range(40, 50)]
    assert metric(replica, "expired_records_total") == 30
    assert "no longer in the topic" in site.logs()


def test_a_restart_whose_records_expired_does_not_silence_the_stream(in_memory):
    site = in_memory(partitions={"a": 1}, kafka={"checkpoint_every": "2s"})
    replica = site.started()
    site.play(range(100), sources="a", fps=45)
    site.play(range(10), sources="a", fps=100)
    replica.kill()
    site.delete_records("a")
    site.started()
    site.play(range(150, 400), sources="a", fps=30)
    frames = site.wait_for(200)
    assert after_discard_rule(frames) == frames
    assert frames[-1].frame == 399


def test_weights_carry_over_every_kind_of_handover(in_memory):
    frames, tables, _ = simulate(3, 700, seed=0)
    tables = dict(zip(ALL, tables.values(), strict=True))
    tables["a"] = broken(tables["a"], frames, 100)

    def output(events):
        site = in_memory()
        replica = site.started()
        for tick in ticks(frames, tables):
            for source, records in tick.records.items():
                for key, value, _ in records:
                    site.send_value(source, key.decode(), value)
            site.run(0.03)
            if tick.number in events:
                getattr(replica, events[tick.number])()
                replica = site.start()
        return site.wait_for(len(frames))

    calm = output({})
    assert min(frame.detections.weights["a"] for frame in calm) < 0.1
    assert answers(output({215: "kill", 377: "stop", 440: "kill"})) == answers(calm)


def test_a_checkpoint_larger_than_a_record_is_written_in_chunks_and_tombstoned(in_memory):
    site = in_memory(alignment={"timeout": "1h"}, kafka={"shards": 1})
    site.largest[site.topic("state")] = 1000
    replica = site.started()
    site.play(range(100), sources="a", fps=30)
    replica.stop()
    kept = {entry.key: entry.value for entry in site.read("state")}
    kept = [key for key, value in kept.items() if value]
    assert len(kept) > 3
    assert len({key.split(b"/")[0] for key in kept}) == 1
    site.play(range(100), sources="bc")
    site.start()
    assert_whole(site.wait_for(100), 100, ["cam"])


def test_a_group_that_kafka_has_forgotten_still_finds_its_checkpoints(in_memory):
    site = in_memory(kafka={"start": "latest"})
    replica = site.started()
    site.play(range(10), fps=30)
    replica.stop()
    site.log.commits.clear()
    site.play(range(10, 20))
    site.start()
    assert_whole(site.wait_for(20), 20, ["cam"])


def test_a_first_run_starts_from_the_newest_records(deploy):
    site = deploy(kafka={"start": "latest"})
    site.play(range(5))
    replica = site.started()
    replica.kill()
    site.play(range(5, 8))
    site.start()
    assert [frame.frame for frame in site.wait_for(3)] == [5, 6, 7]


def test_a_group_pointed_at_other_topics_starts_as_a_first_run_in_a_new_epoch(in_memory):
    site = in_memory()
    site.play(range(5))
    first = site.started(sources={"b": None, "c": None})
    site.wait_for(5)
    first.stop()
    site.start(sources={"a": None})
    assert [(f.epoch, f.frame) for f in site.wait_for(10)[5:]] == [(1, n) for n in range(5)]


def test_new_input_partitions_are_read(deploy):
    site = deploy(partitions={"a": 1})
    site.started()
    site.play([0], CAMERAS, "a")
    site.wait_for(12)
    site.add_partitions("a", 4)
    site.play(range(1, 5), CAMERAS, "a")
    assert_whole(site.wait_for(60), 60 // 12)


def test_a_forgotten_stream_returns_in_a_new_epoch_even_after_a_crash(in_memory):
    site = in_memory(alignment={"forget_after": "6s"})
    replica = site.started()
    site.play(range(5))
    site.run(8)
    assert metric(replica, "streams") == 0
    site.play(range(5))
    site.run(0.1)
    replica.kill()
    site.play([5])
    site.start()
    expected = [(0, n) for n in range(5)] + [(1, n) for n in range(6)]
    assert [(frame.epoch, frame.frame) for frame in site.wait_for(11)] == expected


def test_a_replica_beyond_the_shards_is_ready_and_idle(deploy):
    site = deploy(kafka={"shards": 1})
    replicas = [site.started(), site.started()]
    site.play(range(3))
    assert_whole(site.wait_for(3), 3, ["cam"])
    site.run(1.5)
    assert all(replica.ready() for replica in replicas)
    assert sorted(metric(replica, "shards") for replica in replicas) == [0, 1]
    assert not any(metric(replica, "recoveries_total") for replica in replicas)


@pytest.mark.parametrize(
    ("keying", "said"), [("crc32", "hashes its keys with CRC32"), (None, "sends no key")]
)
def test_a_false_claim_of_copartitioning_is_seen(in_memory, keying, said):
    site = in_memory(partitions=SIX, kafka={"copartitioned": True})
    player, replicas = Player(site, {"b": keying}), [site.start() for _ in range(6)]
    player.until_shared_by(replicas)
    player.play(40)
    assert sum(metric(replica, "misplaced_sources") for replica in replicas) > 0
    assert said in site.logs()


def test_a_record_on_the_wrong_partition_is_a_dead_letter_when_copartitioned(in_memory):
    site = in_memory(partitions=SIX, kafka={"copartitioned": True})
    replica = site.started()
    site.play([0], CAMERAS, "a", fps=30)
    site.play([0], CAMERAS, "b", fps=30, keying={"b": "crc32"})
    assert metric(replica, "dead_letters_total", source="b", reason="misplaced") > 5
    assert len(site.wait_for(12)) == 12
