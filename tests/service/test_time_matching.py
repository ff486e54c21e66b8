"""Sources without a shared frame id. Each box's place tells which exposure it came from."""

import numpy as np
import pytest

from tests.service.deployment import by_stream, message
from tests.service.scraping import metric

BY_TIME = {"match": "time", "fps": 30}
START = 1_800_000_000


def send(site, source, exposure, seconds, stream="cam"):
    time_ns = START * 10**9 + round(1e9 * seconds)
    value = message(source, stream, exposure, time_ns=time_ns)
    site.send_value(source, stream, value)


def assert_whole(frames, count):
    assert len(frames) == count
    assert {frame.closed for frame in frames} == {"complete"}
    assert all(frame.detections.support.tolist() == [3] for frame in frames)


@pytest.mark.parametrize("backlog", [False, True])
@pytest.mark.parametrize(("phase", "fps"), [(0, 30), (0.5, 30), (0.3, 29.97), (0.8, 30.1)])
def test_jitter_splits_no_frame_whatever_the_phase_and_drift(in_memory, phase, fps, backlog):
    site, random = in_memory(alignment=BY_TIME), np.random.default_rng(0)
    sent = [(source, exposure) for exposure in range(1200) for source in "abc"]
    replica = None if backlog else site.started()
    for at, (source, exposure) in enumerate(sorted(sent) if backlog else sent):
        send(site, source, exposure, (exposure + phase) / fps + random.uniform(-0.005, 0.005))
        if replica and at % 3 == 2:
            site.run(0.01)
        if replica and at == 1801:  # Between two records of a frame.
            site.run(0.01)
            replica.stop()
            site.started()
    replica or site.start()
    frames = site.wait_for(1200)
    assert_whole(frames, 1200)
    assert set(np.diff([frame.frame for frame in frames])) == {1}


def test_a_clock_offset_brings_a_source_back_and_its_lack_is_named(in_memory):
    site = in_memory(alignment=BY_TIME, sources={"c": {"clock_offset": "-2.5s"}})
    site.started()
    for exposure in range(200):
        for source in "abc":
            send(site, source, exposure, exposure / 30 + 2.5 * (source == "c"))
            send(site, source, exposure, exposure / 30 - 20 * (source == "c"), "wrong")
        site.run(1 / 30)
    assert_whole(by_stream(site.wait_for(400))["cam"], 200)
    assert "behind the other sources'; set its clock_offset" in site.logs()


def test_unlike_rates_are_waited_for_only_as_long_as_they_must(in_memory):
    site = in_memory(alignment=BY_TIME, sources={"b": {"stride": 3}, "c": {"stride": 1.2}})
    replica = site.started()
    rates = {"a": 30, "b": 10, "c": 25}
    sent = [(n / fps, source) for source, fps in rates.items() for n in range(10 * fps + 1)]
    began = site.log.time
    for seconds, source in sorted(sent):
        if began + seconds > site.log.time:
            site.run(began + seconds - site.log.time)
        send(site, source, round(30 * seconds), seconds)
    frames = site.wait_for(301)
    assert (len(frames), {frame.closed for frame in frames}) == (301, {"complete"})
    heard = [source for frame in frames for source in frame.detections.sources]
    assert [heard.count(source) for source in rates] == [301, 101, 251]
    assert metric(replica, "least_weight") == 3


def test_a_time_that_wanders_alike_in_all_sources_keeps_them_together(in_memory):
    site, random = in_memory(alignment=BY_TIME), np.random.default_rng(0)
    site.started()
    for exposure in range(300):
        seconds = (2 * exposure + random.uniform(0, 0.9)) / 30
        for source in "abc":
            send(site, source, exposure, seconds + random.uniform(-0.002, 0.002))
        site.run(0.02)
    assert_whole(site.wait_for(300), 300)


@pytest.mark.parametrize("stepping", ["c", "abc"])
def test_a_clock_that_steps_back_stops_nothing(in_memory, stepping):
    site = in_memory(alignment=BY_TIME)
    site.started()
    for exposure in range(200):
        for source in "abc":
            stepped = exposure >= 100 and source in stepping
            send(site, source, exposure, exposure / 30 - 3600 * stepped)
        site.run(1 / 30)
    frames = site.wait_for(200)
    assert (len(frames), frames[-1].epoch) == (200, stepping == "abc")
    assert_whole(frames[140:], 60)
