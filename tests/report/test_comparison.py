from dataclasses import replace

import numpy as np
import pytest

from streamfuse import Fuser
from streamfuse.evaluation import evaluate, match
from streamfuse.offline import fuse_tables
from streamfuse.tools.compare.summary import answers
from tests.fitting.models import scene_model
from tests.fusion.scenes import scene
from tests.report.scenes import compared, plain, with_table


def fused(tables, **fusion):
    return fuse_tables(Fuser(scene_model(), **fusion), scene(2).frames, tables)


def test_every_method_and_source_has_the_ap_that_evaluate_gives():
    _, tables, truth = scene(2)
    outputs = {name: fused(tables, method=name).table for name in scene_model().methods} | tables
    got = {entry.name: entry.scores for entry in plain().entries if entry.role != "carry"}
    assert got == {name: evaluate(truth, table) for name, table in outputs.items()}
    assert plain().entries[0].name == scene_model().method


def test_a_source_is_judged_by_fusing_the_others():
    _, tables, truth = scene(2)
    del tables["b"]
    assert plain().without["b"] == evaluate(truth, fused(tables).table).ap


def test_the_threshold_applies_to_the_published_score():
    ours, (_, tables, truth) = plain().default, scene(2)
    output = fused(tables)
    published = replace(output.table, scores=output.probability)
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


def test_a_source_that_only_invents_boxes_could_go():
    noisy = with_table(scene(2), "b", lambda _: scene(3).tables["b"])
    assert answers(compared(noisy))[2].short == "b"
