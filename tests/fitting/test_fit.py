from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from benchmarks.splits import scored
from streamfuse import Fuser, Source
from streamfuse.core.batch import Frames
from streamfuse.core.errors import InputError
from streamfuse.core.registry import METHODS
from streamfuse.evaluation import evaluate
from streamfuse.evaluation.calibration import calibration_error
from streamfuse.fitting import fit, refit
from streamfuse.fitting.folds import spans
from streamfuse.fitting.methods import uncalibrated
from streamfuse.fitting.models import USUAL_METHODS
from streamfuse.offline import fuse_tables
from tests.fitting.models import real_model, real_scene, scene_model, walk_model
from tests.fusion.scenes import LABELS, scene, walk


def fused(model, given, **options):
    return fuse_tables(Fuser(model, **options), given.frames, given.tables).table


def with_source(given, name, **columns):
    return given._replace(tables=given.tables | {name: replace(given.tables[name], **columns)})


@pytest.mark.parametrize("method", METHODS)
def test_a_hundred_frames_give_a_calibrated_model_that_beats_every_source(method):
    unseen = scene(1, frames=300)
    table = fused(scene_model(), unseen, method=method)
    best = max(evaluate(unseen.truth, each).ap for each in unseen.tables.values())
    assert evaluate(unseen.truth, table).ap > best + 0.05
    assert calibration_error(unseen.truth, table) < (0.03 if method in USUAL_METHODS else 0.06)


def test_the_best_cross_validated_method_is_the_default_unless_one_is_named():
    assert fit(*scene(0), methods=["nms", "wbf", "soft-nms"]).method == "wbf"
    assert fit(*scene(0), methods=["wbf"], method="nms").method == "nms"


def test_smoothing_helps_steady_video_and_does_no_harm_to_shaky_video():
    frames, tables, truth = walk(0, frames=90)

    def shaken(table):
        shake = np.random.default_rng(0).normal(0, 3, (90, len(LABELS), 4))
        return replace(table, boxes=table.boxes + 3 * shake[table.frames, table.labels])

    shaky = fit(
        frames, {s: shaken(t) for s, t in tables.items()}, shaken(truth), methods=["evidence"]
    )
    [trial] = [t for t in shaky.methods["evidence"].trials if t.ingredient == "smoothing"]
    assert trial.kept == shaky.methods["evidence"].memory.smooth
    assert trial.ap == pytest.approx(trial.without, abs=0.005)
    assert walk_model().methods["evidence"].memory.smooth
    stills = fit(replace(frames, video=(False,)), tables, truth, methods=["evidence"])
    assert stills.methods["evidence"].memory is None


def test_a_sources_bias_is_learned_and_removed():
    def shifted(given):
        boxes = given.tables["a"].boxes
        moved = boxes + 0.1 * (boxes[:, 2:3] - boxes[:, :1]) * [1, 0, 1, 0]
        return with_source(given, "a", boxes=moved)

    model, unseen = fit(*shifted(scene(1000, frames=100)), methods=["evidence"]), scene(1)
    got, plain = fused(model, shifted(unseen)), fused(scene_model(), unseen)
    assert evaluate(unseen.truth, got).ap > evaluate(unseen.truth, plain).ap - 0.015


@pytest.mark.parametrize("method", USUAL_METHODS)
def test_refitting_one_source_follows_its_new_scale_and_keeps_the_others(method):
    def rescaled(given):
        return with_source(given, "b", scores=100 * given.tables["b"].scores - 200)

    labelled, unseen = rescaled(scene(2, frames=100)), scene(1, frames=100)
    model = refit(scene_model(), {"b": labelled.tables["b"]}, labelled.truth)
    assert model.sources["a"] == scene_model().sources["a"]
    got, plain = (
        fused(model, rescaled(unseen), method=method),
        fused(scene_model(), unseen, method=method),
    )
    assert evaluate(unseen.truth, got).ap > evaluate(unseen.truth, plain).ap - 0.03


def test_given_thresholds_are_kept_for_the_named_method_alone():
    model = fit(*scene(1000, frames=100), method="dbf", iou=0.3, nms_iou=0.35)
    assert (model.methods["dbf"].iou, model.methods["dbf"].nms_iou) == (0.3, 0.35)
    assert model.methods["wbf"] == scene_model().methods["wbf"]


def test_a_source_with_every_score_halved_counts_equally():
    given = scene(0)
    b = given.tables["b"]
    # Both lie below the others' scale. On that scale, `fit` would rank the boxes as they were sent.
    scenes = [
        given._replace(tables=given.tables | {"b": replace(b, scores=b.scores / n)}) for n in (4, 8)
    ]
    models = [fit(*each) for each in scenes]
    for method in USUAL_METHODS:
        pairs = zip(models, scenes, strict=True)
        np.testing.assert_array_equal(*(fused(*pair, method=method).scores for pair in pairs))


@pytest.mark.parametrize("method", USUAL_METHODS)
def test_logits_fuse_as_well_as_probabilities(method):
    def logits(given):
        scores = given.tables["b"].scores
        return with_source(given, "b", scores=5 * np.log(scores / (1 - scores)))

    labelled, unseen = scene(0, frames=100, tied=False), scene(1, frames=100, tied=False)
    plain = fused(fit(*labelled, methods=[method]), unseen, method=method)
    other = fused(fit(*logits(labelled), methods=[method]), logits(unseen), method=method)
    assert evaluate(unseen.truth, other).ap == pytest.approx(
        evaluate(unseen.truth, plain).ap, abs=0.005
    )


@pytest.mark.parametrize("share", [0.003, 0])
@pytest.mark.parametrize("method", USUAL_METHODS)
def test_a_rare_or_unlabelled_class_fuses_as_well_as_a_common_one(method, share):
    model, unseen = (
        fit(*scene(0, frames=100, shares=(share, 1 - share)), methods=[method]),
        scene(1, frames=200),
    )
    classes = evaluate(unseen.truth, fused(model, unseen, method=method)).classes
    assert classes["car"].ap > classes["person"].ap - 0.03
    assert "car" not in model.methods[method].exponents


@pytest.mark.parametrize("frames", [1, 2, 5])
def test_a_handful_of_frames_still_gives_a_model(frames):
    unseen = scene(1)
    model = fit(*scene(0, frames=frames), methods=METHODS if frames == 1 else USUAL_METHODS)
    assert evaluate(unseen.truth, fused(model, unseen)).ap50 > 0.8


def test_a_source_with_no_valid_boxes_is_left_out_with_a_warning(caplog):
    given = scene(1000, frames=100)
    a = given.tables["a"]
    useless = {"empty": a.select(a.frames < 0), "nan": replace(a, scores=a.scores * np.nan)}
    assert fit(given.frames, given.tables | useless, given.truth) == fit(*given)
    assert "'empty' has no valid boxes" in caplog.text
    with pytest.raises(InputError, match="no source has a valid box"):
        fit(given.frames, useless, given.truth)


def test_a_truth_without_objects_is_refused():
    frames, tables, truth = scene(0)
    for empty in truth.select(truth.frames < 0), truth.with_columns(ignored=~truth.ignored):
        with pytest.raises(InputError, match="the truth holds no objects"):
            fit(frames, tables, empty)


def test_aliases_are_needed_once_and_then_travel_with_the_model():
    plain = scene(1000, frames=100)
    given = with_source(plain, "b", names=("auto", "pedestrian"))
    with pytest.raises(InputError, match=r"source 'b'.*'auto', 'pedestrian'.*aliases"):
        fit(*given)
    model = fit(
        *given,
        sources={"b": Source(aliases={"auto": "car", "pedestrian": "person"})},
        method="evidence",
    )
    np.testing.assert_array_equal(fused(model, given).scores, fused(scene_model(), plain).scores)


def test_progress_runs_up_to_its_total():
    calls = []
    fit(*scene(0, frames=5), progress=lambda *call: calls.append(call))
    assert calls == [(done + 1, len(calls)) for done in range(max(len(calls), 1))]


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ([90], [(0, 30), (30, 60), (60, 90)]),
        ([20, 50, 20], [(0, 20), (20, 70), (70, 90)]),
        ([1, 1, 88], [(0, 30), (30, 60), (60, 90)]),
    ],
)
def test_folds_are_whole_streams_where_that_leaves_enough_to_fit_on(lengths, expected):
    stream = np.repeat(np.arange(len(lengths)), lengths)
    assert spans(Frames(("a", "b", "c"), (True,) * 3, stream, np.arange(90))) == expected


@pytest.mark.parametrize("method", ["dbf", "wbf"])
@pytest.mark.parametrize("name", ["mot17", "voc2007"])
def test_calibration_costs_real_data_no_ranking(data, name, method):
    model, given = real_model(data, name), real_scene(data, name, "test")
    bare = structs.replace(model, methods={method: uncalibrated(model.methods[method])})
    calibrated, ranked = (
        evaluate(given.truth, fused(each, given, method=method)).ap for each in (model, bare)
    )
    assert calibrated == pytest.approx(ranked, abs=2e-4)


@pytest.mark.parametrize("method", USUAL_METHODS)
def test_published_scores_are_probabilities_on_unseen_real_frames(data, method):
    given = real_scene(data, "voc2007", "test")
    table = fused(real_model(data, "voc2007"), given, method=method)
    assert calibration_error(given.truth, table.select(table.scores > 0.1)) < 0.03


def resized(table, wide, tall, rows=slice(None)):
    boxes = table.boxes.copy()
    growth = (boxes[rows, 2:] - boxes[rows, :2]) * [wide - 1, tall - 1] / 2
    boxes[rows] += np.hstack([-growth, growth])
    return replace(table, boxes=boxes)


@pytest.mark.parametrize("size", [(1.77, 1.35), (2.5, 2), (0.45, 0.7)])
def test_a_source_with_another_box_convention_is_worth_as_much_as_with_the_truths(size):
    def other(given):
        return given._replace(tables=given.tables | {"a": resized(given.tables["a"], *size)})

    model, unseen = fit(*other(scene(1000, frames=100))), scene(1)
    got, plain = (each.sources["a"].pooled.quality[-1] for each in (model, scene_model()))
    assert got == pytest.approx(plain, abs=0.02)
    got, plain = fused(model, other(unseen)), fused(scene_model(), unseen)
    assert evaluate(unseen.truth, got).ap > evaluate(unseen.truth, plain).ap - 0.015


def test_a_bias_is_kept_for_the_label_on_which_the_streams_agree_and_not_from_one_long_stream():
    frames, tables, truth = scene(0, frames=300)
    frames = Frames(tuple("pqrs"), (False,) * 4, np.repeat(range(4), [210, 30, 30, 30]), frames.ids)
    truth = resized(truth, 0.85, 1, truth.labels == LABELS.index("car"))
    truth = resized(truth, 0.85, 1, (truth.labels == LABELS.index("person")) & (truth.frames < 210))
    edges = fit(frames, tables, truth, methods=["evidence"]).sources["a"].edges
    assert edges["car"].bias[2] == pytest.approx(0.075, abs=0.01)
    assert edges["person"].bias[2] == pytest.approx(0, abs=0.02)


def test_all_spellings_of_a_label_become_the_truths():
    given = with_source(scene(1000, frames=100), "a", names=("CAR", "per_son"))
    assert fit(*with_source(given, "b", names=("Car", "Person"))) == fit(*scene(1000, frames=100))


def test_a_fit_that_gains_nothing_falls_back_to_no_model():
    frames, tables, truth = scene(0, frames=3, tied=False)
    model, unseen = fit(frames, tables, truth), scene(1, tied=False)
    assert not any(trial.kept for trial in model.methods["evidence"].trials)
    assert model.sources["a"].pooled.quality == model.sources["a"].pooled.scores
    assert scored(model, unseen, method="evidence").ap > scored(None, unseen).ap - 0.003


def test_an_update_adds_a_specialist_of_which_the_truth_says_nothing(caplog):
    given = scene(0)
    fires = replace(scene(5, objects=1).tables["a"], names=("fire", "smoke"))
    curve = refit(scene_model(), {"d": fires}, given.truth).sources["d"].labels["fire"]
    assert curve.probability == curve.scores
    assert "keep their own scores" in caplog.text


def test_the_sources_usual_agreement_does_not_depend_on_the_method():
    given = scene(0, frames=60)
    wbf, dbf = (fit(*given, method=name, methods=[name]).sources["a"] for name in ("wbf", "dbf"))
    assert wbf.agreement == dbf.agreement
    assert min(wbf.agreement.backed.values()) > 0.5
