from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks import breaking as faults
from benchmarks import still
from benchmarks.faults import Trial, alarmed_frames, delays
from streamfuse import Detections, Fuser, Source
from streamfuse.consensus.alarms import Alarm
from streamfuse.consensus.trust import FLOOR, STEP
from streamfuse.core.registry import METHODS
from streamfuse.fitting import fit
from tests.consensus.scenes import breaking, changed, video, weights_over
from tests.fitting.models import real_model, real_scene
from tests.fusion.scenes import assert_same, batch_of, scene


@cache
def video_model():
    return fit(*video(frames=150, seed=1), method="evidence")


def alarms(fuser):
    return [Alarm(alarm) for alarm in fuser.health().alarms[0]]


def after(given, model=None, **options):
    fuser = Fuser(model, **({"sources": list(given.tables)} | options))
    weights_over(fuser, given)
    return fuser


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("fault", faults.FAULTS.values())
def test_a_broken_source_loses_its_weight_in_steps_and_gets_it_back(fault, fitted):
    fuser = Fuser(video_model() if fitted else None, sources="abc")
    weights = weights_over(fuser, breaking(video(frames=1000), "b", fault, 300, 600))
    assert (weights[:300] == 1).all()
    assert (weights[450:600, 1] == FLOOR).all()
    assert (weights[800:] == 1).all()
    assert (weights[:, [0, 2]] == 1).all()
    assert np.abs(np.diff(weights, axis=0)).max() <= STEP + 1e-9


@pytest.mark.parametrize(
    ("fault", "alarm"),
    [
        (faults.halved, Alarm.ASTRAY),
        (faults.empty, Alarm.ASTRAY),
        (faults.shuffled, Alarm.MISLABELLED),
        (faults.all_ones, Alarm.FLAT),
    ],
)
def test_the_alarm_names_the_fault(fault, alarm):
    assert alarms(after(breaking(video(), "b", fault, 100))) == [Alarm.NONE, alarm, Alarm.NONE]


@pytest.mark.parametrize("fault", [faults.behind, faults.repeated])
def test_a_stale_source_is_found_though_most_of_its_boxes_are_still_right(fault):
    fuser = after(breaking(video(objects=20, moving=0.25), "b", fault, 200))
    assert alarms(fuser) == [Alarm.NONE, Alarm.STALE, Alarm.NONE]
    assert fuser.health().agreement[0, 1] > 0.5


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    "scenery",
    [
        {"sees": (0.95, 0.35, 0.35)},
        {"sees": (0.95, 0.95, 0.25)},
        {"moving": 0},
        {"objects": 0, "invents": 0.1},
        {"objects": 1, "invents": 0.1},
        {"objects": 2, "invents": 0.1, "moving": 0},
    ],
    ids=str,
)
def test_healthy_sources_keep_their_weights_in_scenes_unlike_the_models(scenery, fitted):
    fuser = Fuser(video_model() if fitted else None, sources="abc")
    assert (weights_over(fuser, video(frames=3000, **scenery)) == 1).all()
    assert not any(alarms(fuser))


def test_no_healthy_source_loses_weight_in_a_still_scene():
    assert not list(still.losing(range(60), frames=1500))


@pytest.mark.parametrize("moving", [0.4, 1])
def test_boxes_from_random_frames_are_found_at_once_in_a_nearly_still_crowd(moving):
    given = video(objects=40, moving=moving, sees=[0.95] * 3, invents=0)
    weights = weights_over(Fuser(sources="abc"), breaking(given, "b", faults.three_times))
    assert (weights[20:] == [1, FLOOR, 1]).all()


def test_a_slow_source_is_not_taken_for_one_whose_boxes_do_not_last():
    given = video(frames=1000, objects=40, sees=(0.95, 0.6, 0.95))
    slow = given.tables["b"].select(given.tables["b"].frames % 5 == 0)
    given = changed(given, b=replace(slow, absent=np.flatnonzero(np.arange(1000) % 5)))
    assert (weights_over(Fuser(sources="abc"), given) == 1).all()


def test_missing_the_only_object_for_a_while_is_not_blindness():
    given = video(frames=300, objects=1, moving=0, sees=(1, 1, 0), invents=0)
    assert (weights_over(Fuser(sources="abc"), given) == 1).all()


def test_an_empty_scene_changes_no_weight():
    fuser = after(breaking(video(), "b", faults.halved))
    weights_over(fuser, video(frames=3000, objects=0, invents=0))
    assert fuser.weights("camera") == {"a": 1, "b": FLOOR, "c": 1}


def test_top_scores_for_clear_objects_are_not_flat():
    given = breaking(video(sees=(1, 1, 1), invents=0), "b", faults.all_ones, 100)
    assert (weights_over(Fuser(sources="abc"), given) == 1).all()


def test_a_source_that_had_one_score_when_fitted_is_not_flat():
    given = breaking(video(invents=4), "b", faults.all_ones)
    assert alarms(after(given))[1] == Alarm.FLAT
    assert not any(alarms(after(given, fit(*given, method="wbf"))))


def test_the_model_excuses_a_source_that_always_overlapped_little():
    given = video(sees=(0.9, 0.9, 0.15), invents=0)
    own = video(objects=6, sees=[1.0], seed=5).tables["a"]
    given = changed(given, c=faults.in_order(given.tables["c"], own))
    # Its own objects are true ones, so that the model does not just distrust its scores.
    truth = faults.in_order(given.truth, own)
    truth = truth.with_columns(ignored=np.zeros(len(truth), np.bool_))
    model = fit(given.frames, given.tables, truth, method="wbf")
    # It agrees at first, or it would be taken for a specialist even without the model.
    usual = video(sees=(0.9, 0.9, 0.9), invents=0).tables["c"]
    later = changed(given, c=faults.broken(usual, given.frames, lambda *_: given.tables["c"], 40))
    assert alarms(after(later))[2] == Alarm.ASTRAY
    assert not any(alarms(after(later, model)))


def test_two_sources_that_disagree_keep_their_weights_and_raise_the_alarm():
    fuser = Fuser(sources="ab")
    assert (weights_over(fuser, breaking(video(), "b", faults.halved, 100)) == 1).all()
    assert alarms(fuser) == [Alarm.DISPUTED] * 2


def test_two_of_five_sources_that_break_alike_do_not_save_each_other():
    given = breaking(breaking(video(sees=[0.8] * 5), "a", faults.halved), "b", faults.halved)
    assert list(after(given).weights("camera").values()) == [FLOOR, FLOOR, 1, 1, 1]


@pytest.mark.parametrize("period", [2, 3, 4, 8])
def test_a_source_that_skips_frames_is_judged_whatever_its_rhythm(period):
    frames = breaking(video(), "b", faults.halved)()
    for phase in range(period):
        fuser = Fuser(sources="abc")
        sent = [
            f if at % period == phase else {n: f[n] for n in "ac"} for at, f in enumerate(frames)
        ]
        fuser.fuse_batch(batch_of(fuser, sent), [""] * len(sent))
        assert fuser.weights() == {"a": 1, "b": FLOOR, "c": 1}


def test_a_fault_on_one_stream_leaves_the_others_alone():
    fuser, healthy = Fuser(sources="abc"), scene(0, frames=100)
    pairs = zip(healthy(), breaking(healthy, "b", faults.halved)(), strict=True)
    fuser.fuse_batch(batch_of(fuser, [f for pair in pairs for f in pair]), ["good", "bad"] * 100)
    assert fuser.weights("good") == {"a": 1, "b": 1, "c": 1}
    assert fuser.weights("bad") == {"a": 1, "b": FLOOR, "c": 1}
    assert fuser.health(["bad", "unknown", "good"]).alarms.tolist() == [[0, 2, 0], [0, 0, 0]]


def test_missing_frames_count_neither_way():
    given = video(sees=[0.8] * 4)
    fuser = after(breaking(given, "b", faults.halved))
    weights_over(fuser, given._replace(tables={name: given.tables[name] for name in "ac"}))
    assert fuser.weights("camera") == {"a": 1, "b": FLOOR, "c": 1, "d": 1}


@pytest.mark.parametrize("method", METHODS)
def test_a_source_without_weight_is_left_out_unless_it_alone_reports(method):
    given = breaking(video(), "b", faults.halved)
    fuser, frame = after(given, video_model(), method=method), given.frame(0)
    for names, meant in ("abc", "ac"), ("b", "b"):
        got = fuser.fuse({name: frame[name] for name in names}, stream="camera")
        assert len(got.scores)
        twin = after(given, video_model(), method=method)
        assert_same(got, twin.fuse({n: frame[n] for n in meant}, stream="camera"), 1e-3)


def test_a_near_copy_shares_its_originals_weight_or_yields_to_the_models():
    given = changed(video(), d=faults.jittered(video().tables["c"]))
    fuser = after(given)
    assert fuser.weights("camera") == {"a": 1, "b": 1, "c": 0.5, "d": 0.5}
    assert fuser.health().related.tolist() == [[False, False, True, True]]
    fuser = after(given, video_model())
    assert fuser.weights("camera") == {"a": 1, "b": 1, "c": 1, "d": FLOOR}
    stand_in = fuser.fuse(dict.fromkeys("abd", Detections()), stream="camera")
    assert stand_in.weights == {"a": 1, "b": 1, "d": 1}


def test_a_family_counts_once_and_cannot_outvote_another_source():
    given = breaking(breaking(video(), "a", faults.halved), "b", faults.halved)
    assert after(given).weights("camera")["c"] == FLOOR
    fuser = after(given, sources={"a": Source(family="x"), "b": Source(family="x"), "c": Source()})
    assert fuser.weights("camera") == fuser.weights("new") == {"a": 0.5, "b": 0.5, "c": 1}
    assert alarms(fuser) == [Alarm.DISPUTED] * 3


@pytest.mark.parametrize("weights", ["consensus", "focus", "fixed"])
@pytest.mark.parametrize("method", METHODS)
def test_a_shadow_changes_nothing(method, weights):
    given = breaking(video(frames=150, sees=[0.8] * 4), "b", faults.halved, 20)
    options = {"method": method, "weights": weights}
    shadowed = Fuser(video_model(), sources={"d": Source(shadow=True)}, **options)
    plain = Fuser(video_model(), **options)
    for at, frame in enumerate(given()):
        expected = plain.fuse({name: frame[name] for name in "abc"}, frame=at)
        assert_same(shadowed.fuse(frame, frame=at), expected, 1e-6)


def test_a_shadow_is_judged():
    given, sources = video(), {"a": Source(), "b": Source(), "c": Source(shadow=True)}
    good = after(given, sources=sources).health()
    bad = after(breaking(given, "c", faults.halved), sources=sources).health()
    assert (good.weights[0, 2], good.trust[0, 2], bad.trust[0, 2]) == (0, 1, FLOOR)
    assert good.agreement[0, 2] == pytest.approx(0.9, abs=0.07)
    assert bad.alarms[0, 2] == Alarm.ASTRAY


def test_drift_from_the_model_shows_before_any_alarm():
    given = video()
    usual = after(given, video_model()).health()
    assert np.abs([usual.agreement_drift, usual.confidence_drift]).max() < 0.07
    timid = replace(given.tables["c"], scores=given.tables["c"].scores * 0.6)
    assert after(changed(given, c=timid), video_model()).health().confidence_drift[0, 2] < -0.1
    harder = after(video(sees=(0.6, 0.5, 0.4)), video_model()).health()
    assert harder.agreement_drift.max() < -0.2
    assert not harder.alarms.any()
    assert np.isnan(after(given).health().agreement_drift).all()


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("split", ["fit", "test"])
@pytest.mark.parametrize("name", ["mot17", "voc2007"])
def test_real_healthy_sources_raise_no_alarm_and_keep_their_weight(data, name, split, fitted):
    given = real_scene(data, name, split)
    model, names = real_model(data, name) if fitted else None, list(given.tables)
    assert (weights_over(Fuser(model, sources=names), given) == 1).all()
    assert not alarmed_frames(Fuser(model, sources=names), given.frames, given.tables)


@pytest.mark.parametrize("fault", [faults.halved, faults.behind, faults.empty])
@pytest.mark.parametrize("source", ["dpm", "frcnn", "sdp"])
def test_a_real_broken_source_costs_no_more_than_leaving_it_out(data, source, fault):
    given, model = real_scene(data, "mot17", "test"), real_model(data, "mot17")
    trial = Trial(*given, model, model.method)
    others = {name: table for name, table in given.tables.items() if name != source}
    assert trial.ap(breaking(given, source, fault).tables) > trial.ap(others) - 1
    lost, back, least = delays(trial, source, fault)
    assert (lost <= 150, back <= 600, least) == (True, True, 1)
