"""An output whose checkpoints are gone: consumers must keep the frames that follow."""

import pytest

from streamfuse.service import published, recovery
from streamfuse.service.deserializer import shard_of
from tests.service.accidents import create_topic, delete_topic, described
from tests.service.deployment import ALL, after_discard_rule
from tests.service.scraping import metric
from tests.service.test_replicas import CAMERAS, Player

WARNING = "frames that no checkpoint accounts for"


def reach_epoch_2(site):
    replica = site.started()
    for run in range(1, 4):
        site.play(range(50), sources="a")
        site.until(lambda: len(site.read("fused")) == 50 * run)  # noqa: B023
    assert site.frames()[-1].epoch == 2
    return replica


def one_source(deploy):
    return deploy(partitions={"a": 1}, kafka={"start": "latest"})


def lose_state(site):
    delete_topic(site, "state")
    if hasattr(site, "log"):
        create_topic(site, "state", 6)


def following(site, before=150):
    site.play(range(50, 55), sources="a")
    site.until(lambda: len(frames := site.frames()) > before and frames[-1].frame == 54)
    frames = site.frames()
    assert after_discard_rule(frames) == frames
    return [(frame.epoch, frame.frame) for frame in frames[before:]]


def test_streams_go_on_in_a_higher_epoch_after_the_state_topic_is_deleted(deploy):
    site = one_source(deploy)
    reach_epoch_2(site).stop()
    assert WARNING not in site.logs()
    lose_state(site)
    replica = site.started()
    assert following(site) == [(3, n) for n in range(50, 55)]
    assert WARNING in site.logs()
    assert metric(replica, "lost_checkpoints_total") == 6


def test_a_running_replica_makes_its_state_topic_anew_and_loses_no_frame(on_kafka):
    site = one_source(on_kafka)
    replica = reach_epoch_2(site)
    before = metric(replica, "checkpoints_total")
    site.until(lambda: metric(replica, "checkpoints_total") > before + 1)
    lose_state(site)
    site.until(lambda: metric(replica, "recoveries_total"))
    assert following(site)[-5:] == [(3, n) for n in range(50, 55)]
    assert described(site, "state").partitions == 6


def test_a_checkpoint_left_from_before_the_loss_gives_no_other_shard_its_epoch(in_memory):
    site, other = one_source(in_memory), 1
    assert shard_of(b"cam", 6) != other
    reach_epoch_2(site).stop()
    stale = site.log.entries[site.topic("state"), other], site.log.commits[other]
    lose_state(site)
    site.log.entries[site.topic("state"), other], site.log.commits[other] = stale
    site.started()
    assert following(site) == [(3, n) for n in range(50, 55)]


def test_expired_checkpoints_give_a_higher_epoch(in_memory):
    site = one_source(in_memory)
    reach_epoch_2(site).stop()
    for place in [(site.topic("state"), shard) for shard in range(6)]:
        site.log.firsts[place] = site.log.end(place)
    site.started()
    assert following(site) == [(3, n) for n in range(50, 55)]


@pytest.mark.parametrize("rewound", [False, True])
def test_a_new_group_on_an_old_output_takes_a_higher_epoch(on_kafka, rewound):
    site = one_source(on_kafka)
    reach_epoch_2(site).kill()
    site.settings["kafka"]["group"] += "-new"
    if rewound:
        assert "epoch 3" in site.command("rewind", "--to", "latest").stdout
    site.started()
    assert following(site) == [(3, n) for n in range(50, 55)]


@pytest.mark.parametrize("hidden_by", ["later frames", "retention"])
def test_an_epoch_that_the_output_s_tail_does_not_show_is_passed(in_memory, monkeypatch, hidden_by):
    site = one_source(in_memory)
    replica = reach_epoch_2(site)
    site.play(range(100), ["other"], "a")
    site.wait_for(250)
    replica.stop()
    lose_state(site)
    if hidden_by == "retention":
        site.log.firsts[site.topic("fused"), 0] = 250
    else:
        monkeypatch.setattr(recovery, "TAIL", 20)
    read, parse = [], published.parse_name
    monkeypatch.setattr(published, "parse_name", lambda value: read.append(value) or parse(value))
    site.started()
    assert len(following(site, before=250)) == 5
    assert len(read) <= 20


@pytest.mark.parametrize("copartitioned", [False, True])
@pytest.mark.parametrize("old_output", [False, True])
def test_replicas_that_start_together_agree_on_the_epoch(in_memory, copartitioned, old_output):
    site = in_memory(
        partitions=dict.fromkeys(ALL, 6), kafka={"copartitioned": copartitioned, "start": "latest"}
    )
    player = Player(site)
    if old_output:
        player.until_shared_by([old := site.start()])
        old.stop()
        lose_state(site)
    quick, slow = site.start(), site.start()
    site.run(0.01)
    slow.stall()
    player.play(20)
    assert quick.ready()
    assert not slow.ready()
    slow.resume()
    player.until_shared_by([quick, slow])
    last = {frame.stream: frame.epoch for frame in site.frames()}
    assert last == dict.fromkeys(CAMERAS, int(old_output))
    assert (WARNING in site.logs()) == old_output
