"""Track ids and velocities, on simulated objects."""

import numpy as np
import pytest

from streamfuse import Detections, Fuser
from streamfuse.core.registry import METHODS
from streamfuse.tracking.clock import ISSUED
from tests.fitting.models import scene_model, walk_model
from tests.fusion.scenes import batch_of, large, walk


def seen(*lefts, score=0.9, label="car", sources="abc", height=80):
    boxes = [[left, 0, left + 80, height] for left in lefts]
    return dict.fromkeys(sources, Detections(boxes, [score] * len(boxes), [label] * len(boxes)))


def ids_of(frames, fuser=None, step=1):
    """Each frame's ids, from left to right."""
    fuser = fuser or Fuser()
    fused = (fuser.fuse(frame, frame=step * at) for at, frame in enumerate(frames))
    return [each.track_ids[each.boxes[:, 0].argsort()].tolist() for each in fused]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_ids_and_velocities(method):
    fuser = Fuser(scene_model(), method=method)
    for at in range(15):
        fused = fuser.fuse(seen(3 * at, 500 - 2 * at, score=0.99), frame=at)
    order = fused.boxes[:, 0].argsort()
    assert sorted(fused.track_ids) == [1, 2]
    np.testing.assert_allclose(fused.velocities[order], [[3, 0], [-2, 0]], atol=0.3)


def test_a_still_has_no_ids():
    fused = Fuser().fuse(seen(0))
    assert (fused.track_ids.tolist(), fused.velocities.tolist()) == ([-1], [[0, 0]])


def test_supervision_gets_the_ids():
    fused = Fuser().fuse(seen(0, 300), frame=0)
    assert sorted(fused.to_supervision().tracker_id) == [1, 2]


@pytest.mark.parametrize("step", [1, 3, 33, 3003])
def test_frame_ids_may_rise_by_any_step(step):
    fuser = Fuser()
    assert ids_of([seen(6 * at) for at in range(20)], fuser, step) == [[1]] * 20
    velocity = fuser.fuse(seen(120), frame=20 * step).velocities[0, 0]
    assert velocity == pytest.approx(6 / step, rel=0.05)


def test_a_camera_that_slows_down_still_gives_ids():
    fuser = Fuser()
    for frame in 0, 1, *range(30, 200, 30):
        fused = fuser.fuse(seen(*[0] * (frame > 1), score=0.7, sources="a"), frame=frame)
    assert fused.track_ids.tolist() == [1]


def test_a_doubtful_box_gets_no_id_but_keeps_that_of_a_sure_track():
    assert ids_of([seen(0, score=0.25, sources="a")] * 30) == [[-1]] * 30
    assert ids_of([seen(0)] * 5 + [seen(0, score=0.25)] * 10) == [[1]] * 15


def test_modest_scores_get_an_id_by_lasting_or_by_agreeing():
    alone = ids_of([seen(0, score=0.35, sources="a")] * 80)
    assert (alone[5], alone[-1]) == ([-1], [1])
    assert ids_of([seen(0, score=0.35)] * 6)[-1] == [1]


def test_a_lost_track_that_could_be_anywhere_gives_nobody_its_id():
    lefts = np.random.default_rng(0).normal(0, 8, 30).cumsum() + 40 * np.arange(30)
    fuser, speed = Fuser(), np.diff(lefts).mean()
    assert ids_of([*map(seen, lefts), *[seen()] * 35], fuser)[29] == [1]
    waiting = seen(*(lefts[-1] + 36 * speed + 100 * np.arange(-8, 9)))
    assert 1 not in fuser.fuse(waiting, frame=65).track_ids


def test_objects_that_cross_keep_their_ids():
    ids = ids_of(seen(8 * at, 404 - 8 * at) for at in range(50))
    assert ids[-1] == ids[0][::-1] == [2, 1]
    assert {id for frame in ids for id in frame} == {1, 2}


def test_objects_side_by_side_each_get_an_id():
    assert ids_of(seen(at, at + 28, score=0.7) for at in range(10))[-1] == [1, 2]


def test_an_object_keeps_its_id_while_it_is_hidden():
    frames = [seen() if 20 <= at < 45 else seen(5 * at) for at in range(50)]
    assert ids_of(frames)[-1] == [1]


def test_a_fast_object_keeps_its_id_from_its_first_frame():
    assert ids_of(seen(60 * at) for at in range(12)) == [[1]] * 12


@pytest.mark.parametrize("speed", [1, 5, 15, 30])
def test_a_parked_object_keeps_its_id_under_long_cover_and_when_it_sets_off(speed):
    frames = [seen(0)] * 110 + [seen()] * 100 + [seen(speed * at) for at in range(40)]
    assert {id for frame in ids_of(frames) for id in frame} == {1}


def test_ids_outlast_a_camera_that_begins_to_shake():
    rng, lefts = np.random.default_rng(0), 200.0 * np.arange(8)
    shifts = rng.normal(0, 1, 80) * np.linspace(0, 20, 80)
    ids = ids_of(seen(*lefts + shift) for shift in shifts)
    assert ids == [ids[0]] * 80


@pytest.mark.parametrize(("usual", "rare"), [("car", "truck"), (2, 7)])
def test_a_label_that_flickers_is_published_as_the_track_has_it(usual, rare):
    fuser = Fuser()
    for at in range(40):
        fused = fuser.fuse(seen(2 * at, label=rare if at % 5 == 4 else usual), frame=at)
        assert (fused.labels.tolist(), fused.track_ids.tolist()) == ([usual], [1])


def test_a_label_that_changes_for_good_begins_another_track():
    fuser, found = Fuser(), []
    for at in range(40):
        fused = fuser.fuse(seen(0, label="helmet" if at < 20 else "no helmet"), frame=at)
        found.append((*fused.labels, *fused.track_ids))
    assert found == [("helmet", 1)] * 24 + [("no helmet", 2)] * 16


def test_an_id_is_not_given_again_after_a_restart_or_a_new_source():
    fuser = Fuser()
    assert ids_of([seen(0, sources="a")] * 3, fuser) == [[1]] * 3
    assert fuser.fuse(seen(0, 300, sources="ab"), frame=3).track_ids.tolist() == [1, 2]
    assert fuser.fuse(seen(0), frame=0).track_ids.tolist() == [3]


def test_streams_count_their_own_ids():
    fuser = Fuser()
    assert [fuser.fuse(seen(0), stream=name, frame=0).track_ids[0] for name in "xy"] == [1, 1]


@pytest.mark.parametrize("models", [(None, walk_model), (walk_model, None)])
def test_ids_outlast_a_change_of_model(models):
    before, after = (Fuser(model and model(), sources="abc") for model in models)
    ids_of([seen(0, 300), *[seen(300)] * 9], before)
    after.restore("", before.streams.snapshot(""), {"model"})
    assert sorted(after.fuse(seen(300, 600, score=0.99), frame=10).track_ids)[-1] in (2, 3)
    assert 2 in after.fuse(seen(300), frame=11).track_ids


def test_ids_stay_exact_past_what_a_float_holds():
    fuser = Fuser()
    fuser.fuse(seen(), frame=0)
    fuser.streams["last"][0, ISSUED] = 1 << 40
    fuser.fuse(seen(0), frame=1)
    assert fuser.fuse(seen(0, 300), frame=2).track_ids.tolist() == [(1 << 40) + 1, (1 << 40) + 2]


def test_renumbered_tracks_show_the_ids_that_they_were_given():
    fuser = Fuser()
    assert ids_of([seen(0, 300, 600)], fuser) == [[1, 2, 3]]
    fuser.renumber("", {1: 7, 2: -1}, next_id=20)
    assert fuser.fuse(seen(0, 300, 600), frame=1).track_ids.tolist() == [7, 20, 3]
    assert fuser.next_track_id("") == 21


@pytest.mark.parametrize("seed", range(2))
def test_no_frame_has_an_id_twice_and_an_id_has_one_label(seed):
    fuser, labels = Fuser(walk_model(), carry=True), {}
    for at, frame in enumerate(walk(seed)()):
        fused = fuser.fuse(frame, frame=at)
        ids = fused.track_ids[fused.track_ids >= 0]
        assert len(set(ids)) == len(ids)
        for id, label in zip(ids, fused.labels[fused.track_ids >= 0], strict=True):
            assert labels.setdefault(id, label) == label
    assert len(labels) >= 12


@large
def test_tracks_stay_few_however_many_objects_pass():
    fuser = Fuser(sources="abc")
    frames = [seen(*(1000 * at + 100 * np.arange(5))) for at in range(2000)]
    fused = fuser.fuse_batch(batch_of(fuser, frames), [""] * 2000, np.arange(2000))
    assert len(set(fused.columns["track_ids"])) == 10_000
    assert len(fuser.streams["tracks"][0]) <= 5 * 8
