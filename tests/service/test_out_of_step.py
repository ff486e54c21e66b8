"""One source restarts, jumps or runs ahead alone, and the others' frames stay whole."""

import pytest

from tests.service.deployment import ALL, by_stream
from tests.service.scraping import metric
from tests.service.test_alignment import TWO, heard, names, records

STILL = [[10, 10, 60, 90]]


def walking(exposure):
    return [[3 * exposure + 200 * n, 100, 3 * exposure + 200 * n + 60, 260] for n in range(3)]


def film(site, exposures, ids, clue=None, stream="cam", fps=30, step=1):
    """`ids` gives each source's frame id for an exposure; `clue` is what could betray an offset."""
    for exposure in exposures:
        boxes = walking(exposure) if clue == "boxes" else STILL
        fields = {"boxes": boxes, "scores": [0.8] * len(boxes), "labels": ["x"] * len(boxes)}
        if clue == "times":
            fields["time_ns"] = 10**18 + exposure * 33_333_333
        for source, number in ids.items():
            if clue is None:  # Each sees something of its own.
                fields["boxes"] = [[0, 100 * ALL.index(source), 50, 100 * ALL.index(source) + 50]]
            site.send(source, stream, step * (exposure + number), **fields)
        site.run(1 / fps)


def counting(first, sources=ALL, **others):
    return dict.fromkeys(sources, first) | others


def assert_whole(frames, ids, sources):
    assert names(frames) == [(0, frame) for frame in ids]
    assert all(set(sources) <= set(frame.detections.sources) for frame in frames)


@pytest.mark.parametrize("sources", ["ab", "abc"])
@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("own", [-100, 7000, 1 << 50], ids=["restart", "jump", "leap"])
def test_a_source_that_jumps_alone_is_left_out_and_named(in_memory, sources, live, own):
    site = in_memory(partitions=dict.fromkeys(sources, 1))
    replica = site.started() if live else None
    film(site, range(100), counting(6000, sources))
    film(site, range(100, 300), counting(6000, sources, b=own))
    replica = replica or site.started()
    site.run(8)
    frames = site.frames()
    assert_whole(frames, range(6000, 6300), sources.replace("b", ""))
    assert not any("b" in frame.detections.sources for frame in frames[100:])
    assert metric(replica, "unmatched_streams", source="b") == metric(replica, "unmatched_streams")
    assert metric(replica, "unmatched_streams") == 1
    assert "source 'b' is out of step" in site.logs()
    assert (records(replica, "late"), records(replica, "unmatched") > 150) == (0, True)


@pytest.mark.parametrize("clue", ["times", "boxes", "a still scene, and its usual delay"])
@pytest.mark.parametrize("own", [-100, 5980, 6020, 6100, 9000])
def test_it_rejoins_where_something_shows_its_offset(in_memory, clue, own):
    site = in_memory()
    replica = site.started()
    film(site, range(100), counting(6000), clue)
    film(site, range(100, 250), counting(6000, c=own), clue)
    replica.stop()
    successor = site.started()
    film(site, range(250, 300), counting(6000, c=own), clue)
    frames = site.wait_for(300)
    assert_whole(frames[:300], range(6000, 6300), "ab")
    assert set(heard(frames[180:])) == {"abc"}
    assert all(set(frame.detections.support.tolist()) == {3} for frame in frames[180:])
    assert "source 'c' was out of step on 'cam', and has rejoined" in site.logs()
    assert metric(replica, "id_changes_total", cause="realigned") == 1
    assert records(successor, "realigned") == 50


@pytest.mark.parametrize("fps", [1, 7, 30])
def test_a_small_jump_costs_the_others_nothing_at_any_rate(in_memory, fps):
    site = in_memory()
    site.started()
    film(site, range(20), counting(6000), fps=fps)
    film(site, range(20, 40), counting(6000, c=6010), fps=fps)
    frames = site.wait_for(40)
    assert_whole(frames, range(6000, 6040), "ab")
    assert set(heard(frames[20:])) == {"ab"}


def test_ids_that_rise_by_thousands_are_no_jumps_and_a_source_rejoins_them(in_memory):
    site = in_memory()
    replica = site.started()
    film(site, range(100), counting(6000), "times", step=3003)
    assert metric(replica, "id_changes_total") == 0
    film(site, range(100, 150), counting(6000, c=-100), "times", step=3003)
    frames = site.wait_for(150)
    assert_whole(frames, range(6000 * 3003, 6150 * 3003, 3003), "ab")
    assert set(heard(frames[110:])) == {"abc"}


def test_capture_times_mend_an_offset_too_small_to_time_out(in_memory):
    site = in_memory()
    site.started()
    film(site, range(100), counting(6000, c=6002), "times")
    assert "source 'c' was out of step on 'cam', and has rejoined" in site.logs()
    assert "about 2 ahead" in site.logs()
    assert_whole(site.wait_for(100), range(6000, 6100), "ab")


@pytest.mark.parametrize(("rate", "said"), [(0, "have stopped rising"), (2, "jumped alone")])
def test_a_counter_that_sticks_or_runs_fast_is_named(in_memory, rate, said):
    site = in_memory(partitions=TWO)
    site.started()
    film(site, range(50), counting(0, "ab"))
    for exposure in range(50, 200):
        film(site, [exposure], {"a": 0, "b": (rate - 1) * (exposure - 50)})
    assert_whole(site.wait_for(200), range(200), "a")
    assert f"source 'b' is out of step: its frame ids on 'cam' {said}" in site.logs()


@pytest.mark.parametrize("then", ["stopped", "muted", "a crash", "mended"])
def test_nothing_after_a_lone_restart_needs_an_operator(in_memory, then):
    site = in_memory()
    replica = site.started()
    film(site, range(100), counting(6000))
    film(site, range(100, 200), counting(6000, c=-100))
    if then in ("muted", "a crash"):
        replica.kill()
        site.start(sources={"c": {"muted": then == "muted"}})
    rest = {"stopped": counting(6000, "ab"), "mended": counting(6000)}
    film(site, range(200, 500), rest.get(then, counting(6000, c=-100)))
    frames = site.wait_for(500)
    assert_whole(frames, range(6000, 6500), "ab")
    assert set(heard(frames[200:])) == {"abc" if then == "mended" else "ab"}


@pytest.mark.parametrize("own", [-100, 9000])
def test_the_last_source_left_is_followed_and_the_majority_takes_the_stream_back(in_memory, own):
    site = in_memory()
    site.started()
    film(site, range(100), counting(6000))
    film(site, range(100, 250), counting(6000, c=own))
    film(site, range(250, 500), {"c": own})
    film(site, range(500, 600), counting(6000, c=own))
    site.run(1)
    frames = site.frames()
    assert names(frames) == sorted(set(names(frames)))
    lone = [frame.frame - own for frame in frames if frame.detections.sources == ("c",)]
    assert set(lone) >= set(range(250, 500))
    together = [frame.frame for frame in frames if {"a", "b"} <= set(frame.detections.sources)]
    assert together == [*range(6000, 6250), *range(6500, 6600)]


def test_detectors_that_restart_one_by_one_cost_no_frame_and_the_stream_takes_their_ids(in_memory):
    site = in_memory()
    site.started()
    ids = counting(6000)
    for turn, source in enumerate(ALL):
        film(site, range(100 * turn, 100 * turn + 100), ids, "times")
        ids[source] = -100
    film(site, range(300, 400), ids, "times")
    frames = site.wait_for(400)
    assert [(frame.time_ns - 10**18) // 33_333_333 for frame in frames] == list(range(400))
    assert names(frames) == sorted(set(names(frames)))
    assert (names(frames)[-1], set(heard(frames[-80:]))) == ((1, 299), {"abc"})


@pytest.mark.parametrize("start", [0, 40])
@pytest.mark.parametrize("lead", [70, 200, 1000])
def test_a_source_far_ahead_does_not_start_the_others_timeout(in_memory, lead, start):
    site = in_memory(alignment={"timeout": "2s"})
    site.started()
    for tick in range(312):
        sent = {"c": tick + lead * (tick >= start), "a": tick, "b": tick - 12}
        for source, frame in sent.items():
            if 0 <= tick - 12 * (source == "b") < 300:
                site.send(source, "cam", frame, boxes=STILL)
        site.run(1 / 30)
    assert_whole(site.wait_for(300)[:300], range(300), "ab")


@pytest.mark.parametrize("lead", [8, 15, 30])
def test_the_timeout_follows_the_majority_when_one_source_is_always_first(in_memory, lead):
    site = in_memory()
    site.started()
    for tick in range(700):
        for source, delay in {"c": 0, "a": lead, "b": lead + 3}.items():
            if 0 <= tick - delay < (700 if source == "c" else 300):
                site.send(source, "cam", tick - delay, boxes=STILL)
        site.run(1 / 30)
    frames = site.frames()
    assert names(frames) == [(0, frame) for frame in range(len(frames))]
    # Its first frames close before the others have spoken at all.
    assert set(heard(frames[lead:300])) == {"abc"}
    assert len(frames) > 690


def test_the_first_to_speak_does_not_keep_a_stream_from_the_majority(in_memory):
    site = in_memory()
    site.started()
    film(site, range(60), {"c": 1000})
    film(site, range(60, 160), counting(0, c=1000))
    site.run(1)
    frames = [frame for frame in site.frames() if frame.epoch]
    assert (names(frames), set(heard(frames))) == ([(1, n) for n in range(60, 160)], {"ab"})


def test_sources_that_catch_up_after_a_pause_do_not_pull_the_stream_back(in_memory):
    site = in_memory()
    site.started()
    film(site, range(30), counting(0))
    film(site, range(30, 530), {"c": 0})
    for tick in range(200):
        site.play(range(30 + 5 * tick, min(35 + 5 * tick, 531 + tick)), sources="ab")
        site.play([530 + tick], sources="abc" if 5 * tick > 500 + tick else "c", fps=30)
    frames = site.wait_for(730)
    assert (names(frames), heard(frames)[-1]) == ([(0, n) for n in range(730)], "abc")


def test_a_fleet_whose_detector_restarts_keeps_within_the_limits(in_memory):
    site = in_memory(limits={"open_frames": 200})
    replica, streams = site.started(), [f"cam{n}" for n in range(20)]
    site.play(range(600, 610), streams, fps=30)
    for tick in range(100):
        site.play([610 + tick], streams, "ab")
        for stream in streams:
            site.send("c", stream, tick, boxes=[[0, 500, 50, 580]])
        site.run(1 / 30)
        assert replica.worker.session.engine.aligner.load <= 1
    for frames in by_stream(site.wait_for(2200)).values():
        assert_whole(frames, range(600, 710), "ab")


def test_long_lists_of_names_count_towards_the_open_boxes(in_memory):
    site = in_memory(partitions=TWO, limits={"open_boxes": 50_000}, alignment={"timeout": "1h"})
    replica = site.started()
    shared = [f"shared label {n}" for n in range(2000)]
    for frame in range(40):
        site.send("a", "shared", frame, labels=[0], names=shared)
    site.run(0.1)
    assert not site.frames()
    for frame in range(40):
        site.send("a", "own", frame, labels=[0], names=[f"{frame} {name}" for name in shared])
    site.run(0.1)
    assert metric(replica, "frames_total", closed="overflow") > 70


HD, UHD, HALF = (1920, 1080), (3840, 2160), (960, 540)


@pytest.mark.parametrize(
    ("a", "b", "widths"),
    [
        ([HD] * 8, [None] * 3 + [UHD] + [None] * 4, [1920] * 8),
        ([HD] * 8, [UHD] + [None] * 7, [3840] + [1920] * 7),
        ([HD] * 8, [HD] * 3 + [UHD] * 5, [1920] * 8),
        ([HALF] * 8, [HD] * 3 + [(640, 360)] + [HD] * 4, [1920] * 8),
        ([HALF] * 8, [HD] * 3 + [None] + [HD] * 4, [1920] * 8),
        ([HALF] * 8, [HD] * 3 + [None] * 5, [1920] * 5 + [960] * 3),
        ([HALF] * 8, [HD] * 3 + [UHD] * 5, [1920] * 5 + [3840] * 3),
        ([HD] * 4 + [UHD] * 4, [HD] * 4 + [UHD] * 4, [1920] * 4 + [3840] * 4),
        ([None] * 8, [None] * 3 + [UHD] + [None] * 4, [None] * 3 + [3840] + [None] * 4),
    ],
)
def test_a_size_counts_only_while_its_source_states_it(in_memory, a, b, widths):
    site = in_memory(partitions=TWO)
    site.started()
    for frame, sizes in enumerate(zip(a, b, strict=True)):
        for source, size in zip("ab", sizes, strict=True):
            stated = dict(zip(("width", "height"), size, strict=True)) if size else {}
            site.send(source, "cam", frame, **stated)
    assert [frame.width for frame in site.wait_for(8)] == widths


def test_a_successor_that_outvotes_a_jump_its_predecessor_followed_still_publishes(in_memory):
    site = in_memory(kafka={"checkpoint_every": "30s"})
    replica = site.started()
    film(site, range(50), counting(0))
    film(site, range(50, 110), {"c": 9000})
    assert site.frames()[-1].frame > 9000
    replica.kill()
    for source in "ab":  # They had only been cut off, and deliver all at once.
        for frame in range(50, 110):
            site.send(source, "cam", frame, stamp=site.now_ms() - 33 * (120 - frame), boxes=STILL)
    site.start(kafka={"checkpoint_every": "1s"})
    film(site, range(110, 500), counting(0, c=9000))
    last = site.frames()[-1]
    assert (last.epoch, last.frame, last.detections.sources) == (1, 499, ("a", "b"))
