"""A source that skips frames or comes late, on simulated objects."""

from itertools import pairwise

import numpy as np
import pytest

from streamfuse import Detections, Fuser
from streamfuse.core.errors import InputError
from streamfuse.core.inputs import batch_as_arrived
from streamfuse.core.pacing import LONGEST_DELAY, paced
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit
from streamfuse.jit.kernel import COMPILED
from streamfuse.offline import fuse_tables
from tests.fusion.scenes import columns, detections, large, one_video, scene, walk

TIMINGS = [(5, 0), (5, 4), (1, 6), (12, 20)] if COMPILED else [(5, 4)]


def at(*lefts, label="person"):
    boxes = [[left, 0, left + 80, 160] for left in lefts]
    return Detections(boxes, [0.9] * len(boxes), [label] * len(boxes))


def play(quick, slow, stride, delay, frames, fuser=None, first=0):
    """`quick` and `slow` give a frame's detections."""
    fuser = fuser or Fuser(sources=["quick", "slow"])
    for frame in range(first, frames):
        given, own = {"quick": quick(frame)}, frame - delay
        due = own >= 0 and not own % stride and slow(own) is not None
        given["slow"] = slow(own) if due else None
        yield fuser.fuse(given, frame=frame, late={"slow": own} if due else None)


def near(fused, left):
    [row] = np.flatnonzero(np.abs(fused.boxes[:, 0] - left) < 30)
    return row


@pytest.mark.parametrize(("stride", "delay"), TIMINGS)
def test_a_slow_source_s_verdicts_hold_and_move_on_until_its_next(stride, delay):
    def quick(frame):
        return at(2 * frame, 400, 1200 + frame)  # The one at 400 is false.

    def slow(frame):
        return at(2 * frame, 900 - 3 * frame, 1200 + frame)

    fused = list(play(quick, slow, stride, delay, 110))
    false, alone, ids = [], [], set()
    for frame, each in list(enumerate(fused))[85:]:
        both, only = near(each, 2 * frame), near(each, 900 - 3 * frame)
        assert each.scores[both] == pytest.approx(0.9, abs=0.03)
        assert each.boxes[only, 0] == pytest.approx(900 - 3 * frame, abs=4)
        assert each.carried[only] == bool(delay or frame % stride)
        assert not each.carried[both]
        false.append(each.scores[near(each, 400)])
        alone.append(each.scores[only])
        ids.add((each.track_ids[both], each.track_ids[only]))
    assert max(false) < 0.55
    assert np.ptp(false) < 0.05
    # A box that is held for long is less sure to fit, and its score says so.
    assert np.ptp(alone) < (0.05 if stride + delay < 10 else 0.15)
    assert len(ids) == 1


@pytest.mark.parametrize("method", ["evidence", "wbf", "dbf", "nms"])
def test_what_only_a_slow_specialist_sees_is_in_every_frame_with_one_id(method):
    fuser = Fuser(sources=["quick", "slow"], method=method)
    fused = list(play(lambda f: at(f), lambda f: at(500 + f, label="bag"), 5, 3, 40, fuser))
    assert {tuple(sorted(each.labels)) for each in fused[3:]} == {("bag", "person")}
    assert all(each.sources == ("quick",) for each in fused)
    if method == "evidence":
        assert {each.track_ids[each.labels == "bag"][0] for each in fused[3:]} == {2}


def test_a_held_box_follows_the_quick_source_round_a_turn():
    def place(frame):
        return 6 * min(frame, 100 - frame)

    fuser = Fuser(sources=["quick", "slow"], smooth=False)
    fused = list(play(lambda f: at(place(f)), lambda f: at(place(f)), 5, 9, 70, fuser))
    for frame in range(45, 70):
        assert fused[frame].boxes[0, 0] == pytest.approx(place(frame), abs=12)
        assert fused[frame].scores[0] > 0.8


def test_a_fast_object_that_only_the_slow_source_sees_is_moved_on():
    fused = list(play(lambda f: at(-900), lambda f: at(-900, 18 * f), 5, 4, 40))
    assert [each.boxes[:, 0].max() for each in fused[20:]] == pytest.approx(
        18 * np.arange(20, 40), abs=3
    )


@pytest.mark.parametrize(("stride", "delay"), [(5, 9), (30, 10)])
def test_the_first_late_report_makes_no_ghost(stride, delay):
    fused = play(lambda f: at(8 * f), lambda f: at(8 * f), stride, delay, 45)
    assert [len(each) for each in fused] == [1] * 45


@large
def test_scores_do_not_pulse_with_a_slow_source_whose_words_are_worth_little():
    lefts = 400 * np.arange(6) + np.random.default_rng(0).normal(0, 12, (300, 6)).cumsum(axis=0)
    fused = play(lambda f: at(*lefts[f], 1000), lambda f: at(*lefts[f]), 5, 4, 300)
    scores = [each.scores[np.abs(each.boxes[:, 0] - 1000).argmin()] for each in fused][100:]
    by_phase = np.median(np.reshape(scores, (-1, 5)), axis=0)
    assert by_phase.min() > 0.5
    assert np.ptp(by_phase) < 0.02


def test_fractions_become_pixels_also_in_a_frame_without_pixels():
    given = {"quick": Detections(), "slow": Detections([[0.1, 0.1, 0.2, 0.3]], [0.9])}
    fused = Fuser().fuse(given, frame=0, size=(1000, 500))
    np.testing.assert_allclose(fused.boxes, [[100, 50, 200, 150]], rtol=1e-6)


def test_a_source_that_skips_frames_at_random_is_held():
    busy = np.random.default_rng(0).random(60) < 0.4
    fused = list(play(lambda f: at(0), lambda f: None if busy[f] else at(0, 500), 1, 0, 60))
    assert [len(each) for each in fused[20:]] == [2] * 40


def test_the_word_of_a_source_that_dies_lapses():
    fused = list(play(lambda f: at(0), lambda f: at(0, 500) if f < 31 else None, 5, 2, 50))
    assert [len(each) for each in fused[32:]] == [2] * 11 + [1] * 7


def test_a_source_that_misses_its_first_frame_ever_is_missing():
    fused = list(play(lambda f: at(0), lambda f: at(0, 500) if f < 9 else None, 1, 0, 10))
    assert len(fused[-1]) == 1


def test_no_word_outlasts_a_restart():
    fuser = Fuser(sources=["quick", "slow"])
    assert len(list(play(lambda f: at(0), lambda f: at(0, 500), 5, 2, 20, fuser))[-1]) == 2
    assert len(fuser.fuse({"quick": at(0)}, frame=0)) == 1


def test_a_repeated_or_much_too_late_report_changes_nothing():
    fuser = Fuser(sources=["quick", "slow"])
    last = LONGEST_DELAY + 5
    list(play(lambda f: at(0), lambda f: None, 1, 0, last, fuser))
    for frame, own, left, expected in (
        (0, 1, 300, [0]),
        (1, 99, 500, [0, 500]),
        (2, 99, 700, [0, 500]),
    ):
        given = {"quick": at(0), "slow": at(left)}
        fused = fuser.fuse(given, frame=last + frame, late={"slow": own})
        assert sorted(fused.boxes[:, 0].round()) == expected


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"late": {"slow": 1}}, "`late` needs video"),
        ({"frame": 5, "late": {"slow": 6}}, "which is after 5"),
        ({"frame": 5, "late": {"slwo": 1}}, "'slwo' is named in `late`"),
        ({"frame": 5, "late": {"slow": 1.5}}, "whole number"),
        ({"frame": 5, "late": ["slow"]}, "name and its frame number"),
    ],
)
def test_a_wrong_late_is_refused(options, said):
    with pytest.raises(InputError, match=said):
        Fuser().fuse({"slow": at(0)}, **options)


def slow_walk(seed, frames=60, **timings):
    frames, tables, truth = walk(seed, frames)
    slow = {name: paced(frames, tables[name], *timing) for name, timing in timings.items()}
    return frames, tables | slow, truth


@pytest.mark.parametrize("seed", range(4 if COMPILED else 1))
def test_results_do_not_depend_on_batches_or_restores(seed):
    def fresh():
        return Fuser(sources="abc", window=30, weights=("consensus", "focus")[seed % 2])

    def fuse(fuser, start, stop):
        ids, batch = batch_as_arrived(list(tables.values()), start, stop)
        return fuser.fuse_batch(batch, [""] * len(ids), ids, all_names=True)

    rng = np.random.default_rng(seed)
    frames, tables, _ = slow_walk(seed, b=(rng.integers(1, 6), seed * 3), c=(3, 7))
    fuser, parts = fresh(), []
    for start, stop in pairwise(sorted({0, *rng.integers(0, len(frames), 25), len(frames)})):
        parts.append(fuse(fuser, start, stop))
        if rng.random() < 0.5:
            before, fuser = fuser, fresh()
            fuser.restore("", before.streams.snapshot(""), set())
    assert columns(parts) == columns([fuse(fresh(), 0, len(frames))])


def test_python_and_files_give_the_same_boxes():
    frames, tables, _ = slow_walk(0, 30, c=(4, 6))
    whole, fuser, found = (
        fuse_tables(Fuser(sources="abc"), frames, tables).table,
        Fuser(sources="abc"),
        [],
    )
    for frame in range(len(frames)):
        given = {name: detections(tables[name], frame) for name in "ab"}
        late = {"c": frame - 6} if frame >= 6 and not (frame - 6) % 4 else {}
        given |= {name: detections(tables[name], own) for name, own in late.items()}
        found.append(fuser.fuse(given, frame=frame, late=late))
    np.testing.assert_array_equal(np.vstack([each.boxes for each in found]), whole.boxes)
    assert (
        np.concatenate([e.track_ids for e in found]).tolist() == whole.columns["track_ids"].tolist()
    )


@large
@pytest.mark.parametrize("broken", [False, True])
def test_a_late_source_is_judged_against_its_own_frame(broken):
    # No object is in two frames, so any other frame would put the source out.
    tables = scene(0, frames=300).tables
    late = scene(1, frames=300).tables["c"] if broken else tables["c"]
    video, fuser = one_video(300), Fuser(sources="abc")
    fuse_tables(fuser, video, tables | {"c": paced(video, late, 3, 9)})
    assert fuser.weights("camera") == pytest.approx({"a": 1, "b": 1, "c": 1 - broken}, abs=0.01)


@large
def test_history_is_bounded_and_goes_once_all_are_on_time():
    fuser, sizes = Fuser(sources=["quick", "slow"]), []
    for stop, stride, delay in (400, 40, 90), (1200, 40, 90), (1300, 1, 0):
        start = sizes[-1][0] if sizes else 0
        list(play(lambda f: at(0, 200), lambda f: at(0, 200), stride, delay, stop, fuser, start))
        state = fuser.streams.snapshot("")
        sizes.append((stop, len(state["history"]) + len(state["forecasts"])))
    assert 0 < sizes[1][1] < 1.1 * sizes[0][1]
    assert sizes[2][1] == 0


@large
def test_a_model_fitted_on_the_real_timing_beats_the_quick_source_alone():
    model = fit(*slow_walk(1, 150, b=(4, 3), c=(4, 3)), methods=["evidence"])
    frames, tables, truth = slow_walk(2, 150, b=(4, 3), c=(4, 3))
    alone, fused = (
        evaluate(truth, fuse_tables(Fuser(model), frames, given).table).ap
        for given in ({"a": tables["a"]}, tables)
    )
    assert fused > alone + 0.05
