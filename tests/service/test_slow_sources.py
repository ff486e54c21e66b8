"""Sources that skip frames or miss the timeout, under the default settings."""

import random

import numpy as np
import pytest

from streamfuse.core.pacing import LONGEST_DELAY
from streamfuse.streaming import engine
from tests.geometry.test_scenes import camera
from tests.service.scraping import metric
from tests.service.test_alignment import TWO, heard, names, records
from tests.service.test_out_of_step import film

TICK = 0.02


def walker(frame):
    return [2 * frame, 100, 2 * frame + 60, 260]


def schedule(source, frames, fps, delay=0.0, **fields):
    return [(frame / fps + delay, source, frame, fields) for frame in frames]


def play(site, *schedules):
    """Send each record at its time. Returns, by frame, how long it waited to be published."""
    due = sorted((each for listed in schedules for each in listed), key=lambda each: -each[0])
    began, firsts, waits = site.log.time - due[-1][0], {}, {}
    seen = len(site.read("fused"))
    while due:
        while due and due[-1][0] <= site.log.time - began + 1e-9:
            _, source, frame, fields = due.pop()
            site.send(source, "cam", frame, **{"boxes": [walker(frame)], **fields})
            firsts.setdefault(frame, site.log.time)
        site.tick(TICK)
        for replica in site.replicas:
            replica.advance()
        for frame in site.frames(seen):
            waits[frame.frame] = site.log.time - TICK - firsts.get(frame.frame, site.log.time)
            seen += 1
    return waits


def held_up(waits):
    return [frame for frame, wait in waits.items() if wait > 1.5 * TICK]


@pytest.fixture
def late_frames(monkeypatch):
    """Those that reach the fuser."""
    found, fuse = [], engine.fuse_closed

    def noting(frames, *rest):
        found.extend(frame for frame in frames if frame.late)
        return fuse(frames, *rest)

    monkeypatch.setattr(engine, "fuse_closed", noting)
    return found


@pytest.mark.parametrize(
    ("fps", "stride", "delay", "slow"),
    [(10, 5, 0.4, "b"), (30, 5, 0.3, "bc"), (60, 1, 1, "b"), (7, 1, 2, "b"), (30, 30, 2, "bc")],
)
@pytest.mark.parametrize("joined", [0, 3], ids=["from the start", "under way"])
def test_a_steadily_late_source_holds_nothing_up_and_is_no_fault(
    in_memory, late_frames, fps, stride, delay, slow, joined
):
    site, count = in_memory(partitions=dict.fromkeys("a" + slow, 1)), (joined + 8) * fps
    replica = site.started()
    sent = [schedule(source, range(0, count, stride), fps, delay) for source in slow]
    sent = [[each for each in listed if each[0] >= joined] for listed in sent]
    waits = play(site, schedule("a", range(joined * fps, count), fps), *sent)
    frames = [frame for frame in site.frames() if frame.frame >= joined * fps]
    assert names(frames) == [(0, frame) for frame in range(joined * fps, count)]
    learnt = (joined + delay + max(1.2, 2 * stride / fps)) * fps
    assert max(held_up(waits)) < learnt
    assert {frame.closed for frame in frames if frame.frame >= learnt} == {"complete"}
    assert records(replica, "delayed") == len(late_frames) > 0
    assert records(replica, "late") == 0
    assert metric(replica, "slow_streams", source="b") == 1
    assert metric(replica, "learned_rate", source="b") == pytest.approx(1 / stride, rel=0.2)
    assert metric(replica, "learned_delay_seconds", source="b") == pytest.approx(delay, abs=0.03)
    assert "WARNING" not in site.logs()


def test_a_slow_source_is_not_blamed_for_frames_that_another_left_incomplete(in_memory):
    site = in_memory(partitions=dict.fromkeys("abc", 1))
    replica = site.started()
    others = schedule("a", range(200), 25), schedule("b", range(0, 200, 5), 25)
    play(site, *others, schedule("c", range(100), 25))
    assert metric(replica, "missing_total", source="c") > 90
    assert metric(replica, "missing_total", source="b") < 10


def test_a_source_that_is_quick_again_is_waited_for_again(in_memory):
    site = in_memory(partitions=TWO)
    replica = site.started()
    spells = (range(50), 0.06), (range(50, 150), 0.6), (range(170, 250), 0.06)
    play(site, schedule("a", range(250), 25), *(schedule("b", f, 25, d) for f, d in spells))
    found = heard(site.frames())
    assert set(found[:50] + found[200:]) == {"ab"}
    assert set(found[50:150]) == {"a"}
    assert metric(replica, "id_changes_total") == records(replica, "late") == 0


def test_a_source_that_only_counts_from_elsewhere_is_not_left_to_seem_slow(in_memory):
    site = in_memory(partitions=TWO)
    site.started()
    film(site, range(20, 200), {"a": 0, "b": -20}, "boxes")
    assert "has rejoined: its frame ids were about 20 behind" in site.logs()
    assert set(heard(site.frames())[-30:]) == {"ab"}


def test_a_source_that_slows_down_in_a_still_scene_is_not_shifted(in_memory):
    site = in_memory(partitions=TWO)
    replica = site.started()
    still = {"boxes": [walker(0)]}
    repeat = [(1.0, "b", 10, still)]
    slow = schedule("b", range(100), 25, **still) + schedule("b", range(100, 250), 25, 1, **still)
    play(site, schedule("a", range(275), 25, **still), slow, repeat)
    assert (metric(replica, "id_changes_total"), records(replica, "delayed")) == (0, 150)


def test_one_stall_does_not_make_a_source_slow(in_memory):
    site = in_memory(partitions=TWO)
    site.started()
    stalled = [
        (4.0 if 50 <= f < 100 else at, s, f, x)
        for at, s, f, x in schedule("b", range(150), 25, 0.04)
    ]
    play(site, schedule("a", range(150), 25), stalled[::-1])
    assert set(heard(site.frames())[100:]) == {"ab"}


@pytest.mark.parametrize("stated", [1, 2, 10])
def test_a_stride_is_learned_whatever_the_settings_say(in_memory, stated):
    site = in_memory(partitions=TWO, sources={"b": {"stride": stated}})
    site.started()
    waits = play(site, schedule("a", range(120), 10), schedule("b", range(2, 120, 5), 10, 0.06))
    assert [frame for frame in held_up(waits) if frame >= 60] == list(range(62, 120, 5))
    assert heard(site.frames())[60:] == ["a", "a", "ab", "a", "a"] * 12


def test_a_source_that_skips_frames_while_it_is_busy_is_not_waited_for(in_memory):
    site, pick, frames = in_memory(partitions=TWO), random.Random(0), [0]
    replica = site.started()
    while frames[-1] < 290:
        frames.append(frames[-1] + pick.randint(3, 9))
    waits = play(site, schedule("a", range(300), 30), schedule("b", frames, 30, 0.1))
    assert max(held_up(waits)) < 60
    assert {frame.closed for frame in site.frames()[60:]} == {"complete"}
    assert records(replica, "accepted", source="b") + records(replica, "delayed") == len(frames)


def test_a_slow_source_that_dies_is_silent(in_memory):
    site = in_memory(partitions=TWO)
    replica = site.started()
    play(site, schedule("a", range(120), 10), schedule("b", range(0, 40, 5), 10, 0.4))
    assert [frame.closed for frame in site.frames()[-5:]] == ["silent"] + ["complete"] * 4
    assert metric(replica, "silent_streams", source="b") == 1


def test_a_backlog_has_each_record_in_its_own_frame_and_the_timing_outlasts_it(in_memory):
    site = in_memory(partitions=TWO)
    replica = site.started()
    both = schedule("a", range(300), 10), schedule("b", range(0, 300, 5), 10, 0.4)

    def between(start, stop):
        return [[each for each in listed if start <= each[0] < stop] for listed in both]

    play(site, *between(0, 5))
    replica.stop()
    play(site, *between(5, 25))
    site.fetch_size = lambda tp: 40 if tp[0].endswith("a") else 1
    site.start()
    waits = play(site, *between(25, 30))
    assert heard(site.frames())[50:245] == ["ab", "a", "a", "a", "a"] * 39
    assert not [frame for frame in held_up(waits) if frame >= 252]


def test_a_late_record_goes_on_once_and_only_within_its_epoch_and_the_bound(in_memory, late_frames):
    site, last = in_memory(partitions=TWO), 1010 + LONGEST_DELAY
    replica = site.started()
    site.play(range(1000, last + 1), sources="a", fps=50)
    site.run(0.3)
    for frame in 1010, 1011, 1011, 1013, 1012:
        site.play([frame], sources="b", fps=50)
    replica.stop()
    successor = site.started()
    site.play([1013, 1014], sources="b", fps=50)
    site.play(range(80), sources="a", fps=10)
    site.play([1015], sources="b", fps=1)
    assert names(late_frames) == [(0, 1011), (0, 1013), (0, 1014)]
    assert (records(replica, "late"), records(successor, "late")) == (3, 2)


def test_a_camera_restarts_once_though_a_slow_source_follows_later(in_memory):
    site = in_memory(partitions=TWO)
    replica = site.started()

    def restarting(listed):
        return [(at, s, f + 1000 if f < 150 else f - 150, x) for at, s, f, x in listed]

    fast, slow = schedule("a", range(400), 30), schedule("b", range(0, 400, 5), 30, 1.5)
    play(site, restarting(fast), restarting(slow))
    expected = [(0, frame) for frame in range(1000, 1150)] + [(1, frame) for frame in range(250)]
    assert names(site.frames()) == expected
    assert records(replica, "delayed") + records(replica, "accepted", source="b") == 80


def test_a_slow_source_s_silence_is_read_only_once_its_record_would_have_come(
    in_memory, late_frames
):
    site = in_memory(partitions=TWO, sources={"b": {"silence": "empty"}})
    site.started()
    seen = [*range(40), *range(60, 80)]
    play(site, schedule("a", range(80), 10), schedule("b", seen, 10, 0.4))
    said = {frame.frame: bool(frame.records[1].scores) for frame in late_frames}
    assert [said.get(frame) for frame in range(20, 55)] == [True] * 20 + [False] * 15
    assert all(said[frame] for frame in range(60, 80))


def test_what_only_the_slow_source_sees_is_in_every_frame_in_the_stream_s_own_pixels(in_memory):
    site = in_memory(partitions=TWO, fusion={"smooth": False})
    site.started()
    fast = {"boxes": [[100, 100, 200, 300]], "width": 1000, "height": 1000}
    boxes = [[0.1, 0.1, 0.2, 0.3], [0.6, 0.6, 0.7, 0.9]]
    slow = {"boxes": boxes, "scores": [0.9] * 2, "labels": ["x"] * 2}
    play(
        site, schedule("a", range(40), 10, **fast), schedule("b", range(0, 35, 5), 10, 0.4, **slow)
    )
    for frame in site.frames()[20:]:
        lefts = frame.detections.boxes[:, 0].round().tolist()
        carried = dict(zip(lefts, frame.detections.carried.tolist(), strict=True))
        assert (frame.missing, carried) == (("b",), {100: False, 600: True})


def test_a_slow_source_is_matched_by_time(in_memory, late_frames):
    site = in_memory(partitions=TWO, alignment={"match": "time", "fps": 10, "max_age": "5s"})
    site.started()

    def timed(listed):
        return [(at, s, 7, {"time_ns": 10**18 + f * 10**8}) for at, s, f, _ in listed]

    play(site, timed(schedule("a", range(60), 10)), timed(schedule("b", range(0, 60, 5), 10, 0.4)))
    frames = site.frames()
    assert [frame.frame for frame in late_frames] == [frame.frame for frame in frames[::5]]
    assert {frame.closed for frame in frames[20:]} == {"complete"}


def test_a_slow_camera_of_a_floor_holds_those_whom_only_it_sees(in_memory):
    cameras = {"a": camera("west", 0), "b": camera("east", 60)}
    cameras = {name: {"geometry": each["geometry"]} for name, each in cameras.items()}
    site = in_memory(partitions=TWO, sources=cameras, floor={"radius": 4})
    site.started()
    west, east = ({"boxes": [[x - 5, 10, x + 5, 50]]} for x in (20, 80))
    play(
        site, schedule("a", range(40), 10, **west), schedule("b", range(0, 35, 5), 10, 0.4, **east)
    )
    for frame in site.frames()[20:]:
        order = frame.detections.carried.argsort()
        assert frame.positions[order].round().tolist() == [[20, 50], [140, 50]]
        assert np.isnan(frame.member_boxes[order, 0, 0]).tolist() == [False, True]
