"""Fits, with labels and without, on sources that are nothing alike. All scenes are simulated."""

from dataclasses import replace

import numpy as np
import pytest

from streamfuse import Fuser
from streamfuse.core.batch import Table, table_of
from streamfuse.evaluation import evaluate
from streamfuse.fitting import fit, fit_unlabelled
from streamfuse.offline import fuse_tables
from tests.fitting.test_fit import resized
from tests.fusion.scenes import LABELS, walk

FRAMES = 120
GIVEN = walk(0, FRAMES)
FITS = pytest.mark.parametrize(
    "fitting",
    [fit, lambda frames, tables, _: fit_unlabelled(frames, tables)],
    ids=["labelled", "unlabelled"],
)


def far_walkers(label, names):
    """Two objects beyond all others, one scored 0.3 and one 0.93."""
    at = np.repeat(np.arange(FRAMES), 2)
    start = np.tile([[2000, 100, 2050, 200], [2300, 400, 2360, 520]], (FRAMES, 1))
    boxes = start + at[:, None] * [1, 0, 1, 0] + np.random.default_rng(0).normal(0, 1, start.shape)
    labels = np.full(len(at), names.index(label), np.int32)
    return table_of(at, boxes, np.tile([0.3, 0.93], FRAMES), labels, names)


def together(one, other):
    both = Table.join([replace(one, names=other.names), other])
    return both.select(np.argsort(both.frames, kind="stable"))


def far_scores(model, tables):
    """As published for the two walkers, in each frame after the first 20."""
    fused = fuse_tables(Fuser(model, sources=list(tables)), GIVEN.frames, tables)
    far = fused.select((fused.table.boxes[:, 0] > 1500) & (fused.table.frames >= 20))
    return [far.probability[(far.table.boxes[:, 1] > 300) == lower] for lower in (False, True)]


def assert_own_scores(model, tables):
    for scores, own in zip(far_scores(model, tables), (0.3, 0.93), strict=True):
        assert len(scores) == FRAMES - 20
        np.testing.assert_allclose(scores, own, atol=0.001)


@FITS
@pytest.mark.parametrize("others", ["a", "abc"])
def test_a_specialist_of_which_nobody_else_says_anything_keeps_its_scores(fitting, others):
    tables = {name: GIVEN.tables[name] for name in others} | {"d": far_walkers("fire", ("fire",))}
    assert_own_scores(fitting(GIVEN.frames, tables, GIVEN.truth), tables)


@FITS
def test_a_label_that_one_generalist_alone_reports_keeps_its_scores(fitting):
    bags = far_walkers("backpack", (*LABELS, "backpack"))
    tables = GIVEN.tables | {"a": together(GIVEN.tables["a"], bags)}
    assert_own_scores(fitting(GIVEN.frames, tables, GIVEN.truth), tables)


@FITS
def test_a_specialist_that_saw_nothing_while_fitting_keeps_its_scores(fitting):
    assert_own_scores(fitting(*GIVEN), GIVEN.tables | {"d": far_walkers("fire", ("fire",))})


@FITS
@pytest.mark.parametrize("others", ["a", "abc"])
def test_a_source_with_a_region_of_its_own_keeps_its_boxes(fitting, others):
    far = far_walkers("person", LABELS)
    tables = {name: GIVEN.tables[name] for name in others} | {"d": far}
    _, sure = far_scores(fitting(GIVEN.frames, tables, together(GIVEN.truth, far)), tables)
    assert len(sure) == FRAMES - 20
    assert sure.min() > 0.8


@pytest.mark.parametrize(("sources", "size"), [("ab", (1.77, 1.35)), ("abc", (0.7, 0.75))])
def test_without_truth_the_convention_is_the_majoritys_or_of_two_the_tighter(sources, size):
    tables = {name: GIVEN.tables[name] for name in sources}
    model = fit_unlabelled(GIVEN.frames, tables | {"a": resized(tables["a"], *size)})
    assert model.methods["evidence"].unbias
    expected = (1 - 1 / np.array(size)) / 2
    np.testing.assert_allclose(model.sources["a"].pooled_edges.bias[2:], expected, atol=0.02)
    np.testing.assert_allclose(model.sources["b"].pooled_edges.bias, 0, atol=0.02)


@pytest.mark.parametrize("fault", ["late", "loose", "random"])
def test_a_source_that_only_harms_costs_the_other_nothing(fault):
    def pair(seed):
        frames, tables, truth = walk(seed, FRAMES)
        rng, bad = np.random.default_rng(seed), tables["b"]
        seen = truth.select(rng.random(len(truth)) < 0.9)
        good = replace(seen, boxes=seen.boxes + rng.normal(0, 0.5, seen.boxes.shape))
        boxes = {
            "late": bad.boxes + bad.frames[:, None] % 40 / 4,
            "loose": bad.boxes + rng.normal(0, 5, bad.boxes.shape),
            "random": rng.permutation(bad.boxes),
        }
        bad = replace(bad, boxes=boxes[fault], scores=np.ones(len(bad)))
        return frames, {"good": replace(good, scores=good.scores / 2), "bad": bad}, truth

    frames, tables, truth = pair(1)
    fused = fuse_tables(Fuser(fit(*pair(0))), frames, tables).table
    assert evaluate(truth, fused).ap > evaluate(truth, tables["good"]).ap - 0.003
