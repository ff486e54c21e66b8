"""Which records make a frame, and when it closes. Numbers are the scenarios of this package."""

import random

import pytest

from tests.service.deployment import ALL, answers, by_stream
from tests.service.scraping import metric

TWO = {"a": 1, "b": 1}


def names(frames):
    return [(frame.epoch, frame.frame) for frame in frames]


def heard(frames):
    return ["".join(frame.detections.sources) for frame in frames]


def records(replica, outcome, **labels):
    return metric(replica, "records_total", outcome=outcome, **labels)


def test_1_a_restart_opens_an_epoch_and_old_and_new_never_mix(in_memory):
    site = in_memory(partitions=TWO)
    site.started()
    site.play(range(9000, 9011), sources="ab", fps=30)
    for step in range(60):
        site.send("a", "cam", step, boxes=[[0, 500, 50, 580]])
        site.send("b", "cam", 9011 + step)
        site.run(1 / 30)
    site.play(range(60, 71), sources="ab", fps=30)
    frames = site.wait_for(82)
    old, new = [f for f in frames if f.epoch == 0], [f for f in frames if f.epoch == 1]
    assert frames == old + new
    assert names(old[:11]) == [(0, frame) for frame in range(9000, 9011)]
    assert heard(old) == ["ab"] * 11 + ["b"] * 60
    assert names(new) == [(1, frame) for frame in range(71)]
    assert heard(new) == ["a"] * 60 + ["ab"] * 11


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("keying", ["murmur2", None])
def test_2_the_same_ids_twice_are_one_restart(in_memory, live, keying):
    site = in_memory(partitions=dict.fromkeys(ALL, 3))
    if live:
        site.started()
    site.play([*range(100)] * 2, fps=30 * live, keying=dict.fromkeys(ALL, keying))
    site.started()
    frames = site.wait_for(200)
    assert names(frames) == [(epoch, frame) for epoch in (0, 1) for frame in range(100)]
    assert set(heard(frames)) == {"abc"}


def test_2_one_old_id_is_one_late_record(in_memory):
    site = in_memory()
    replica = site.started()
    site.play(range(100), fps=30)
    site.send("a", "cam", 40)
    site.play(range(100, 110), fps=30)
    assert names(site.wait_for(110)) == [(0, frame) for frame in range(110)]
    assert records(replica, "late") == 1


def test_a_detector_that_goes_over_old_frames_again_has_not_restarted(in_memory):
    site = in_memory(partitions={"a": 1})
    replica = site.started()
    for frame in [*range(500, 700), *range(550, 710)]:
        site.send("a", "cam", frame, time_ns=frame * 33_000_000)
        site.run(0.01)
    assert names(site.wait_for(210)) == [(0, frame) for frame in range(500, 710)]
    assert records(replica, "late") == 150


def test_capture_times_show_a_restart_after_only_a_few_frames(in_memory):
    site = in_memory(partitions={"a": 1})
    site.started()
    for time, frame in enumerate([*range(8)] * 2, 1):
        site.send("a", "cam", frame, time_ns=time)
    assert names(site.wait_for(16)) == [(epoch, frame) for epoch in (0, 1) for frame in range(8)]


@pytest.mark.parametrize("live", [False, True])
def test_a_source_that_was_away_during_a_restart_joins_the_new_epoch(in_memory, live):
    site = in_memory(partitions=TWO)
    if live:
        site.started()
    site.play(range(50), sources="ab", fps=30)
    site.play([*range(50, 100), *range(200)], sources="a", fps=30)
    site.play(range(200, 220), sources="ab", fps=30)
    site.started()
    frames = site.wait_for(320)
    assert names(frames[100:]) == [(1, frame) for frame in range(220)]
    assert heard(frames[-19:]) == ["ab"] * 19


@pytest.mark.parametrize(("silence", "score"), [("missing", 0.8), ("empty", 0.4)])
def test_3_silence_is_read_as_the_source_says(in_memory, silence, score):
    site = in_memory(partitions=TWO, sources={"b": {"silence": silence}}, fusion={"method": "wbf"})
    site.started()
    for frame in range(1, 101):
        site.play([frame], sources="ab" if frame in (10, 90) else "a", fps=30)
    frames = site.wait_for(100)
    assert [frame.frame for frame in frames] == list(range(1, 101))
    for frame in frames:
        sent = frame.frame in (10, 90)
        assert frame.missing == (() if sent or silence == "empty" else ("b",))
        # For a while after each of its records, the word of a missing source holds.
        if silence == "empty" or frame.frame <= 10 or 40 < frame.frame <= 90:
            assert frame.detections.scores.tolist() == [pytest.approx(0.8 if sent else score)]


def test_a_source_whose_silence_means_nothing_is_missing_once_silent_everywhere(in_memory):
    site = in_memory(partitions=TWO, sources={"b": {"silence": "empty"}})
    site.started()
    for frame in range(300):
        site.play([frame], ["busy"], "ab")
        site.play([frame], ["still"], "a", fps=30)
    site.play(range(300, 600), ["busy", "still"], "a", fps=30)
    still = heard(by_stream(site.wait_for(1200))["still"])
    assert set(still[:400]) == {"ab"}
    assert set(still[500:]) == {"a"}


def test_4_a_stride_costs_no_wait_and_no_weight(in_memory):
    site = in_memory(sources={"b": {"stride": 3}, "c": {"stride": 30}})
    site.started()
    for frame in range(1, 1000):
        due = [name for name, n in zip(ALL, (1, 3, 30), strict=True) if frame % n == 1 % n]
        site.play([frame], sources=due, fps=50)
        assert len(site.read("fused")) == frame
    frames = site.frames()
    assert {frame.closed for frame in frames} == {"complete"}
    assert heard(frames[:4]) == ["abc", "a", "a", "ab"]
    assert {weight for frame in frames for weight in frame.detections.weights.values()} == {1}


def test_5_a_lone_record_is_one_partial_frame(deploy):
    site = deploy()
    site.started()
    site.send("a", "cam", 7)
    [frame] = site.wait_for(1)
    assert (frame.frame, frame.missing, frame.closed) == (7, ("b", "c"), "timeout")


def test_5_a_partial_frame_comes_at_the_deadline(in_memory):
    site = in_memory()
    site.started()
    site.send("a", "cam", 7)
    site.run(0.19)
    assert not site.frames()
    site.run(0.04)
    assert len(site.frames()) == 1


def test_a_silent_source_is_not_waited_for_until_it_speaks(in_memory):
    site = in_memory(partitions=TWO)
    replica = site.started()
    site.play(range(10), sources="ab", fps=25)
    site.play(range(10, 200), sources="a", fps=25)
    assert [frame.closed for frame in site.frames()[-2:]] == ["silent"] * 2
    assert len(site.frames()) == 200
    assert metric(replica, "silent_streams", source="b") == 1
    for frame in range(200, 210):
        site.play([frame], sources="a", fps=25)
        site.play([frame], sources="b")
    assert heard(site.wait_for(210)[200:]) == ["a"] + ["ab"] * 9


def test_a_pause_of_the_whole_camera_silences_nobody(in_memory):
    site = in_memory(partitions=TWO)
    site.started()
    site.play([0], sources="a")
    site.run(20)
    site.play([1], sources="a", fps=10)
    site.play([1], sources="b")
    assert heard(site.wait_for(2)) == ["a", "ab"]


def test_a_silent_source_that_returned_during_an_outage_is_in_the_backlog(in_memory):
    site = in_memory(partitions=TWO)
    replica = site.started()
    site.play(range(200), sources="a", fps=25)
    replica.stop()
    site.play(range(200, 400), sources="ab")
    site.fetch_size = lambda place: 2000 if place[0].endswith("a") else 3
    site.started()
    assert heard(site.wait_for(400)[200:]) == ["ab"] * 200


def test_6_a_backlog_gives_the_same_frames_as_a_live_run(in_memory, tmp_path):
    live = in_memory()
    live.started()
    live.play(range(2500), streams="wxyz", fps=100)
    site = in_memory(limits={"open_frames": 400})
    for source in ALL:  # Even the timestamps say that all of A comes first.
        site.play(range(2500), streams="wxyz", sources=[source])
        site.run(60)
    site.fetch_size = lambda place: 50 if place[0].endswith("b") else 2000
    replica, most = site.start(), 0
    while len(site.read("fused")) < 10_000:
        site.tick(0.05)
        replica.advance(turns=1)
        if session := replica.worker.session:
            most = max(most, session.engine.aligner.open_frames)
        assert site.log.time < 600
    assert answers(site.frames()) == answers(live.wait_for(10_000))
    assert 0 < most <= 400


def test_6_a_backlog_on_kafka_is_whole_with_one_topic_far_ahead(on_kafka):
    site = on_kafka(limits={"open_frames": 400})
    for source in ALL:
        site.play(range(2500), streams="wxyz", sources=[source])
    site.start()
    streams = by_stream(site.wait_for(10_000))
    for frames in streams.values():
        assert [(f.frame, f.closed) for f in frames] == [(n, "complete") for n in range(2500)]


@pytest.mark.parametrize("seed", range(25))
def test_a_backlog_is_whole_whatever_its_clocks_keys_and_fetches(in_memory, seed):
    pick = random.Random(seed)
    partitions = {source: pick.randint(1, 5) for source in ALL}
    site = in_memory(partitions=partitions, limits={"open_frames": 320})
    keying = {source: pick.choice(["murmur2", "crc32", None]) for source in ALL}
    skew = {source: pick.choice([0, 0, -300_000, -900_000]) for source in ALL}
    rates = {f"cam{number}": pick.choice([1, 1, 5]) for number in range(pick.randint(1, 8))}
    for tick in range(400):
        for stream in (stream for stream, every in rates.items() if tick % every == 0):
            for source in ALL:
                stamp = site.now_ms() + skew[source]
                site.send(source, stream, tick // rates[stream], keying[source], stamp)
        site.tick(0.03)
    speeds = {place: pick.choice([5, 50, 2000]) for place in site.log.entries}
    site.fetch_size = lambda place: pick.choice([None, speeds.get(place, 1)])
    site.start()
    for stream, frames in by_stream(site.wait_for(sum(400 // n for n in rates.values()))).items():
        assert heard(frames) == ["abc"] * (400 // rates[stream])


def test_a_backlog_without_one_source_overflows_and_loses_nothing_else(in_memory):
    site = in_memory(limits={"open_frames": 200})
    for frame in range(1000):
        site.play([frame], ["bare"], "a")
        site.play([frame], ["full", "also"], fps=100)
    site.fetch_size = lambda place: 40
    replica = site.start()
    streams = by_stream(site.wait_for(3000))
    assert heard(streams["full"] + streams["also"]) == ["abc"] * 2000
    assert [frame.frame for frame in streams["bare"]] == list(range(1000))
    assert metric(replica, "frames_total", closed="overflow") > 700


def test_7_a_blocked_output_makes_nothing_late(in_memory):
    site = in_memory(alignment={"silent_after": "300ms"})
    replica = site.started()
    site.play([0], fps=30)
    site.output_blocked = True
    site.play([1])
    site.play([2], sources="a", fps=20)
    site.play([2], sources="bc")
    site.play(range(3, 21), fps=30)
    site.output_blocked, site.fetch_size = False, lambda place: 1 if "b" in place[0] else 100
    assert [frame.closed for frame in site.wait_for(21)] == ["complete"] * 21
    assert records(replica, "late") == 0


def test_7_a_stall_of_three_timeouts_makes_nothing_late(deploy):
    site = deploy(alignment={"timeout": "2s"}, kafka={"session_timeout": "20s"})
    replica = site.started()
    site.play([0], sources="a", fps=10)
    replica.stall()
    site.run(0.05)
    site.play([0], sources="bc")
    site.run(6)
    replica.resume()
    assert heard(site.wait_for(1)) == ["abc"]


@pytest.mark.parametrize("live", [False, True])
def test_8_wild_dates_and_ids_harm_no_other_frame(in_memory, live):
    site = in_memory(limits={"open_frames": 100})
    replica = site.started() if live else None
    for frame in range(1000):
        site.send("a", "cam", frame, stamp=4_070_908_800_000 if frame == 5 else None)
        site.send("b", "cam", frame, stamp=site.now_ms() + 300_000)
        site.send("c", "cam", frame)
        if frame == 10:
            site.send("c", "cam", 1 << 62)
        site.run(0.02)
    replica = replica or site.started()
    frames = site.wait_for(1000)
    assert names(frames) == [(0, frame) for frame in range(1000)]
    assert set(heard(frames)) == {"abc"}
    assert records(replica, "stray") == 1


def test_a_far_jump_of_every_source_is_followed(in_memory):
    site = in_memory()
    site.started()
    ids = [0, 1, 50_000, 90_000, 90_001]
    site.play(ids, fps=30)
    assert [(f.frame, f.closed) for f in site.wait_for(5)] == [(n, "complete") for n in ids]


def test_a_source_that_reorders_its_frames_is_given_its_allowance(in_memory):
    site = in_memory(partitions=TWO, sources={"b": {"reorder": 1}})
    site.started()
    for frame in range(20):
        site.send("a", "cam", frame)
        site.send("b", "cam", frame ^ 1)
        site.run(0.03)
    assert heard(site.wait_for(20)) == ["ab"] * 20


def test_a_source_is_waited_for_only_on_the_streams_it_covers(in_memory):
    site = in_memory(partitions=TWO, sources={"b": {"streams": ["dock-*"]}})
    replica = site.started()
    site.play([0], ["dock-1", "gate"], "a", fps=50)
    assert [(frame.stream, frame.closed) for frame in site.frames()] == [("gate", "complete")]
    site.play([0], ["dock-1", "gate"], "b")
    assert heard(by_stream(site.wait_for(2))["dock-1"]) == ["ab"]
    assert records(replica, "uncovered") == 1


@pytest.mark.parametrize(
    ("stream", "lead", "cause", "cure"),
    [
        ("cam1", 1000, "ahead of the other sources'", {"frame_offset": -1000}),
        ("cam01", 0, "'cam01' where others say 'cam1'", {"stream_aliases": {"cam01": "cam1"}}),
    ],
)
@pytest.mark.parametrize("cured", [False, True])
def test_16_a_source_that_never_matches_is_named(in_memory, stream, lead, cause, cure, cured):
    site = in_memory(sources={"b": cure if cured else {}})
    replica = site.started()
    for frame in range(120):
        site.send("b", stream, frame + lead, boxes=[[0, 500, 50, 580]])
        site.play([frame], ["cam1"], "ac", fps=30)
    frames = by_stream(site.wait_for(120))["cam1"]
    assert [frame.frame for frame in frames] == list(range(120))
    assert set(heard(frames)) == {"abc" if cured else "ac"}
    assert metric(replica, "unmatched_streams") == (0 if cured else 1)
    assert ("source 'b' is out of step" in site.logs() and cause in site.logs()) != cured


def test_frames_past_max_age_are_skipped_and_counted(in_memory):
    site = in_memory(alignment={"max_age": "10s"})
    site.play(range(30), fps=1)
    replica = site.started()
    assert [frame.frame for frame in site.wait_for(9)] == list(range(21, 30))
    assert metric(replica, "skipped_frames_total") == 21


def test_sources_of_different_image_sizes_are_brought_together(in_memory):
    site = in_memory(partitions=TWO)
    site.started()
    site.send("a", "cam", 0, boxes=[[50, 50, 100, 150]], width=960, height=540)
    site.send("b", "cam", 0, boxes=[[100, 100, 200, 300]], width=1920, height=1080, time_ns=5)
    [frame] = site.wait_for(1)
    assert frame.detections.boxes.tolist() == [[100, 100, 200, 300]]
    assert (frame.width, frame.height, frame.time_ns) == (1920, 1080, 5)
