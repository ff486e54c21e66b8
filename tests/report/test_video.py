"""What a comparison says only of video: strides, and track ids."""

from dataclasses import replace
from functools import cache

import numpy as np

from streamfuse import Fuser
from streamfuse.core.pacing import paced
from streamfuse.evaluation import evaluate, evaluate_tracks
from streamfuse.offline import fuse_tables
from streamfuse.tools.compare import render
from streamfuse.tools.compare.entries import Labelled
from streamfuse.tools.compare.strides import Trial
from streamfuse.tools.compare.summary import answers, headings, points, summary
from tests.fitting.models import scene_model
from tests.fusion.scenes import walk
from tests.report.scenes import compared, dataset, plain, with_table


@cache
def video():
    """Its truth has ids, and its source b is slow and late already."""
    scene = walk(2)
    scene = scene._replace(truth=scene.truth.with_columns(track_ids=np.tile(np.arange(12), 40)))
    return with_table(scene, "b", lambda table: paced(scene.frames, table, 2, 3))


@cache
def comparison():
    return compared(video(), walk(1))


def fused(scene):
    return fuse_tables(Fuser(scene_model()), scene.frames, scene.tables).table


def test_each_stride_has_the_ap_that_the_option_would_give():
    frames, _, truth = video()
    strides = {name: [each.stride for each in own] for name, own in comparison().strides.items()}
    assert strides == {"a": [2, 3, 5, 10], "b": [4, 6, 10, 20], "c": [2, 3, 5, 10]}
    for name in "ab":
        stride, ap = comparison().strides[name][2]
        slower = with_table(video(), name, lambda table, n=stride: paced(frames, table, n))
        assert ap == evaluate(truth, fused(slower)).ap != comparison().default.scores.ap


def answer(**costs):
    ap = plain().default.scores.ap
    strides = {
        name: [Trial(stride, ap - cost) for stride, cost in zip((2, 3, 5), own, strict=True)]
        for name, own in costs.items()
    }
    return answers(replace(plain(), strides=strides))[-1]


def test_the_answer_is_the_longest_stride_before_one_costs_half_a_point():
    _, short, reason = answer(a=[0, 0.01, 0], b=[0, 0.004, 0.02], c=[0.012, 0.02, 0.03])
    assert short == "b: 1 frame in 3"
    assert "a can run on one frame in 2 " in reason
    assert "c on one frame in 2 costs 1.2 AP" in reason
    assert answer(a=[0.01, 0, 0]).short == "No less often for free"


def test_stills_are_asked_nothing_about_strides_or_ids():
    stills = video()._replace(frames=replace(video().frames, video=(False,)))
    page = render(compared(stills, walk(1)), [])
    for words in "How seldom", "1/5 as often":
        assert words not in page
        assert words in render(comparison(), [])
    assert "HOTA" not in page


def test_ids_that_cannot_be_scored_are_warned_of_once():
    test = Labelled(dataset(video()))
    same = test.truth.with_columns(track_ids=np.ones(len(test.truth), np.int64))
    assert test.tracks(test.truth).hota == 1
    assert (test.tracks(same), test.tracks(same), len(test.warnings)) == (None, None, 1)


def test_what_the_fuser_warns_of_is_said_once(caplog):
    def padded(table):
        sides = table.boxes[:, 2:] - table.boxes[:, :2]
        return replace(table, boxes=table.boxes + 0.25 * np.hstack([-sides, sides]))

    compared(with_table(walk(2, frames=150), "a", padded), walk(1))
    assert caplog.text.count("'a' draws boxes") == 1


def test_fused_ids_are_scored_and_a_source_without_any_is_not():
    frames, _, truth = video()
    expected = evaluate_tracks(frames, truth, fused(video()))
    ours, theirs = (
        dict(zip(headings(comparison()), summary(comparison(), entry), strict=True))
        for entry in (comparison().default, comparison().sources[0])
    )
    assert (ours["HOTA"], ours["IDF1"]) == (points(expected.hota), points(expected.idf1))
    assert (theirs["HOTA"], theirs["IDF1"]) == ("-", "-")
