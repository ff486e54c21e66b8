from dataclasses import replace

import numpy as np
import pytest

from streamfuse import Fuser, Source
from streamfuse.evaluation import evaluate, match
from streamfuse.fitting import fit
from streamfuse.offline import fuse_tables
from streamfuse.tools.compare import render
from streamfuse.tools.compare.entries import Labelled
from streamfuse.tools.compare.sample import Sample
from streamfuse.tools.compare.summary import answers
from tests.fitting.models import scene_model
from tests.fusion.scenes import scene, walk
from tests.report.scenes import compared, dataset, plain, with_table


def fused(tables, **fusion):
    return fuse_tables(Fuser(scene_model(), **fusion), scene(2).frames, tables)


def test_every_method_and_source_has_the_ap_that_evaluate_gives():
    _, tables, truth = scene(2)
    outputs = {name: fused(tables, method=name).table for name in scene_model().methods} | tables
    got = {entry.name: entry.scores for entry in plain().entries if entry.role != "carry"}
    assert got == {name: evaluate(truth, table) for name, table in outputs.items()}
    assert plain().entries[0].name == scene_model().method


def test_a_source_is_judged_by_a_model_fitted_without_it():
    (frames, fitting, labelled), (_, tables, truth) = scene(1), scene(2)
    del fitting["b"], tables["b"]
    fuser = Fuser(fit(frames, fitting, labelled, methods=["evidence"]))
    assert plain().without["b"] == evaluate(truth, fuse_tables(fuser, frames, tables).table).ap


def test_the_threshold_applies_to_the_published_score():
    ours, (_, tables, truth) = plain().default, scene(2)
    published = fused(tables).table
    true = match(truth, published.select(published.scores >= ours.threshold), 0.5).true[0]
    assert (ours.precision, ours.recall) == pytest.approx((true.mean(), true.sum() / len(truth)))
    assert sum(ours.mistakes.false.values()) == np.count_nonzero(~true)


def test_the_test_frames_have_no_say_in_a_threshold():
    def thresholds(comparison):
        return {entry.name: entry.threshold for entry in comparison.sources}

    halved = with_table(scene(2), "a", lambda table: replace(table, scores=table.scores / 2))
    assert thresholds(compared(halved)) == thresholds(plain())


def test_fusion_is_worth_it_where_the_sources_complete_each_other():
    worth, _, spare, _ = answers(plain())
    assert (worth.short[:6], spare.short) == ("Yes: +", "None for free")


def test_fusion_is_not_worth_it_beside_a_perfect_source():
    test = scene(2)
    assert answers(compared(with_table(test, "a", lambda _: test.truth)))[0].short[:5] == "No: -"


def test_a_source_with_a_better_f1_is_not_hidden_behind_the_gain_in_ap():
    *others, last = plain().sources
    comparison = replace(plain(), sources=[*others, replace(last, f1=0.999)])
    assert f"{last.name} alone has 99.9" in answers(comparison)[1].reason


def test_a_lead_in_only_some_of_the_frames_is_unclear():
    assert answers(replace(plain(), leads=[0.3, -0.01] * 5))[0].short.startswith("Unclear")


def test_a_gain_that_tracking_gives_is_credited_neither_to_fusion_nor_to_random_boxes():
    def beside_noise(seed):
        video = walk(seed)
        return video._replace(tables={"a": video.tables["a"], "noise": scene(seed + 9).tables["b"]})

    model = fit(*beside_noise(1), methods=["evidence"])
    comparison = compared(beside_noise(2), beside_noise(1), model)
    worth, _, spare, _ = answers(comparison)
    assert comparison.gain(comparison.default) > 0.02
    assert not worth.short.startswith("Yes")
    assert "by tracking alone" in worth.reason
    assert spare.short == "noise"


def test_the_only_source_of_a_class_that_the_test_frames_lack_is_not_advised_away():
    def with_chairs(seed):
        chairs = dict.fromkeys(("car", "person"), "chair")
        return with_table(scene(seed), "b", lambda _: scene(seed + 9).tables["b"].renamed(chairs))

    comparison = compared(with_chairs(2), with_chairs(1))
    _, _, spare, seldom = answers(comparison)
    assert (spare.short, seldom.short) == ("Cannot tell", "Cannot tell")
    assert spare.reason == "Only b reports 'chair', which could not be tested."
    assert any("no figure covers 'chair'" in line for line in comparison.warnings)


@pytest.mark.xdist_group("shape-box3d")
def test_3d_boxes_are_compared_as_such():
    def in_3d(seed):
        """Source c puts every box above its object, which cannot be seen from above."""

        def raised(table, z):
            (x1, y1, x2, y2), ones = table.boxes.T, np.ones(len(table))
            numbers = (x1 + x2) / 2, (y1 + y2) / 2, z * ones, x2 - x1, y2 - y1, 50 * ones, 0 * ones
            return replace(table, boxes=np.column_stack(numbers))

        flat = scene(seed, frames=20)
        tables = {name: raised(t, 500 * (name == "c")) for name, t in flat.tables.items()}
        return flat._replace(tables=tables, truth=raised(flat.truth, 0))

    comparison = compared(in_3d(2), in_3d(1), fit(*in_3d(1), methods=["evidence"]))
    worth, _, spare, _ = answers(comparison)
    assert (worth.short[:3], spare.short, comparison.sources[-1].scores.ap) == ("Yes", "c", 0)
    assert "nan" not in render(comparison, [])


def sample(fitting, test):
    options = dict.fromkeys("abc", Source())
    return Sample(Labelled(fitting), Labelled(test), options)


def test_frames_are_known_for_copies_by_their_content():
    whole, at = dataset(scene(1)), np.arange(40)
    shuffled = {n: t.select(np.lexsort([t.scores, t.frames])) for n, t in whole.sources.items()}
    overlapping = sample(whole.select(at < 25), replace(whole, sources=shuffled).select(at >= 10))
    assert (overlapping.repeated, plain().sample.repeated) == (15, 0)
    assert answers(replace(plain(), sample=overlapping))[0].short.startswith("Unclear")


def test_frames_of_a_video_count_for_less_than_stills():
    video = dataset(scene(2))
    stills = replace(video, frames=replace(video.frames, video=(False,)))
    small, large = sample(dataset(scene(1, 200)), video), sample(dataset(scene(1, 200)), stills)
    assert [line[:27] for line in small.warnings()] == ["the test frames are too few"]
    assert not list(large.warnings())

    slight = {"a": plain().default.scores.ap - 0.02}
    words = [answers(replace(plain(), alone=slight, sample=s))[0].short[:3] for s in (small, large)]
    assert words == ["Unc", "Yes"]
