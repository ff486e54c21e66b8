import pytest

from streamfuse.service import roll
from tests.service.scraping import metric

SOON = {"forget_after": "6s"}


def play(site, seconds, streams, every=0.5):
    for _ in range(round(seconds / every)):
        site.play([round(site.log.time / every)], streams)
        site.tick(every - 0.02)
        site.run(0.02)


def stopped(replica):
    names = {name for name, silence in replica.worker.status.silences.items() if silence.fault}
    assert metric(replica, "quiet_streams") == len(names)
    return names


def test_a_stopped_stream_outlasts_being_forgotten_and_a_restart_until_it_returns(in_memory):
    site = in_memory(alignment=SOON)
    replica = site.started()
    play(site, 3, ["on", "off"])
    play(site, 12, ["on"])
    assert (stopped(replica), metric(replica, "streams")) == ({"off"}, 1)
    assert site.logs().count("stream 'off' has stopped") == 1
    replica.kill()
    replica = site.started()
    play(site, 2, ["on"])
    assert stopped(replica) == {"off"}
    assert replica.worker.status.silences["off"].seconds == pytest.approx(site.log.time - 3, abs=1)
    play(site, 2, ["on", "off"])
    assert stopped(replica) == set()


@pytest.mark.parametrize("alignment", [{}, SOON], ids=["remembered", "forgotten"])
def test_a_dismissal_survives_a_restart_and_holds_until_it_stops_again(in_memory, alignment):
    site = in_memory(alignment=alignment)
    replica = site.started()
    play(site, 3, ["on", "off", "other"])
    play(site, 9, ["on"])
    replica.worker.status.dismissed |= {"off", "on"}
    play(site, 3, ["on"])
    replica.kill()
    replica = site.started()
    play(site, 2, ["on"])
    assert stopped(replica) == {"other"}
    play(site, 3, ["off"])
    play(site, 9, [])
    assert stopped(replica) == {"on", "off", "other"}


def test_a_stream_is_judged_by_its_own_gaps(in_memory):
    site = in_memory()
    replica = site.started()
    for frame in range(4):
        site.play([frame], ["slow"])
        for _ in range(10):
            play(site, 1, [])
            assert stopped(replica) == set()
    play(site, 24, [])
    assert stopped(replica) == {"slow"}


def test_one_outage_of_a_camera_does_not_delay_the_next_alert(in_memory):
    site = in_memory()
    replica = site.started()
    for up, down in (10, 60), (2, 8):
        play(site, up, ["cam"])
        play(site, down, [], every=1)
        assert stopped(replica) == {"cam"}


def test_no_stream_stops_while_its_records_cannot_be_read(in_memory):
    site = in_memory()
    replica = site.started()
    play(site, 3, ["cam"])
    site.fetch_size = lambda tp: None
    for frame in range(10, 25):
        site.play([frame])
        site.tick(1)
        replica.advance(turns=50)
    assert stopped(replica) == set()


@pytest.mark.parametrize(
    ("settings", "seconds"),
    [
        ({}, 0.5),
        ({"metrics": {"transient": ["c*"]}}, 3),
        ({"sources": {name: {"silence": "empty"} for name in "abc"}}, 3),
    ],
    ids=["a trial message", "a stream that ends", "an empty scene"],
)
def test_silence_is_no_fault_after(in_memory, settings, seconds):
    site = in_memory(alignment={"forget_after": "10s"}, **settings)
    replica = site.started()
    play(site, seconds, ["cam"])
    play(site, 8, [])
    assert (list(replica.worker.status.silences), stopped(replica)) == (["cam"], set())
    play(site, 6, [])
    assert replica.worker.status.silences == {}


def test_only_the_latest_of_the_forgotten_streams_are_kept(in_memory, monkeypatch):
    monkeypatch.setattr(roll, "MOST_FORGOTTEN", 2)
    site = in_memory(alignment=SOON)
    replica = site.started()
    for name in "wxyz":
        play(site, 2, [name])
    play(site, 10, [])
    assert stopped(replica) == {"y", "z"}
