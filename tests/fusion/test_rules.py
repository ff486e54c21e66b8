"""What every method promises, with and without a model, over seeded scenes."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
import pytest

from streamfuse import Detections, Fuser, Source
from streamfuse.core.options import Weighting
from streamfuse.core.registry import METHODS
from streamfuse.jit.kernel import COMPILED
from tests.fitting.models import scene_model
from tests.fusion.reference import iou
from tests.fusion.scenes import assert_same, scene

WEIGHTINGS = get_args(Weighting)


@pytest.fixture(params=[None, scene_model], ids=["bare", "fitted"])
def model(request):
    return request.param and request.param()


@pytest.fixture(params=METHODS)
def fuser(request, model):
    return partial(Fuser, model, method=request.param, window=20)


@pytest.fixture
def frames():
    return scene(0, frames=30 if COMPILED else 3)()


def changed(given, **columns):
    kept = {"boxes": given.boxes, "scores": given.scores, "labels": given.labels}
    return Detections(**{**kept, "names": given.names, **columns})


def assert_same_run(one, frames, other, other_frames, tolerance=0.0):
    for frame, other_frame in zip(frames, other_frames, strict=True):
        got, expected = one.fuse(frame), other.fuse(other_frame)
        assert_same(got, expected, tolerance)
        shared = {name: got.weights[name] for name in expected.weights}
        assert shared == pytest.approx(expected.weights, abs=1e-9)


def test_the_order_of_sources_and_of_tied_boxes_does_not_matter(fuser, frames):
    rng = np.random.default_rng(0)

    def shuffled(given):
        rows = rng.permutation(len(given))
        return Detections(given.boxes[rows], given.scores[rows], given.labels[rows], given.names)

    mixed = [{name: shuffled(frame[name]) for name in "cab"} for frame in frames]
    assert_same_run(fuser(), frames, fuser(), mixed)


@pytest.mark.parametrize("method", METHODS)
def test_the_names_of_the_sources_do_not_matter(method, frames):
    for frame in frames:
        renamed = dict(zip("zyx", frame.values(), strict=True))
        got, expected = (Fuser(method=method).fuse(each) for each in (renamed, frame))
        order, expected_order = (np.lexsort(each.boxes.T) for each in (got, expected))
        np.testing.assert_allclose(got.boxes[order], expected.boxes[expected_order], rtol=1e-6)
        np.testing.assert_allclose(got.scores[order], expected.scores[expected_order], rtol=1e-6)


@pytest.mark.parametrize("unit", [(1 / 1920, 1 / 1080), (1e6, 1e6)])
def test_the_unit_of_the_coordinates_does_not_matter(fuser, frames, unit):
    plain, scaled, unit = fuser(), fuser(), np.tile(unit, 2)
    for frame in frames:
        got = scaled.fuse({name: changed(d, boxes=d.boxes * unit) for name, d in frame.items()})
        expected = plain.fuse(frame)
        # Rounding the scaled corners may reorder boxes of one score, and nudge their overlaps.
        np.testing.assert_allclose(got.scores, expected.scores, atol=1e-3)
        back = np.sort(got.boxes / unit, axis=0)
        np.testing.assert_allclose(back, np.sort(expected.boxes, axis=0), atol=1e-3)


@pytest.mark.parametrize("weights", WEIGHTINGS)
def test_the_scale_of_the_weights_does_not_matter(fuser, frames, weights):
    small, large = (
        fuser(weights=weights, sources={s: Source(weight=k * w) for w, s in enumerate("abc", 1)})
        for k in (1, 3000)
    )
    assert_same_run(small, frames, large, frames)


def test_inputs_are_never_changed(fuser, frames):
    before = repr(frames[0])
    fused = fuser().fuse(frames[0])
    fused.boxes[:], fused.scores[:] = 0, 0
    assert repr(frames[0]) == before


def test_repeating_a_sources_boxes_raises_no_score(fuser, frames):
    for frame in frames:
        a = frame["a"]
        doubled = Detections(*(np.concatenate([c, c]) for c in (a.boxes, a.scores, a.labels)))
        twice, once = (fuser().fuse({"a": each, "b": Detections()}) for each in (doubled, a))
        assert twice.scores.max() == once.scores.max()
        assert (twice.support == 1).all()


@pytest.mark.parametrize("weights", WEIGHTINGS)
@pytest.mark.parametrize("how", ["missing", "weight 0", "other labels"])
def test_a_source_without_a_say_gives_the_result_of_the_others(fuser, frames, weights, how):
    extra = Detections(names=["boat"]) if how == "other labels" else None
    noisy = [
        {**frame, "aa": other["a"] if how == "weight 0" else extra}
        for frame, other in zip(frames, reversed(frames), strict=True)
    ]
    sources = {"aa": Source(weight=0 if how == "weight 0" else 1)}
    with_it = fuser(weights=weights, sources=sources | dict.fromkeys("abc", Source()))
    assert_same_run(with_it, noisy, fuser(weights=weights), frames, tolerance=1e-6)


def test_silence_is_evidence_against_under_wbf_and_absence_is_not(model):
    box = Detections([[0, 0, 50, 50]], [0.9], ["car"])
    silent, missing = (
        Fuser(model, method="wbf").fuse({"a": box, "b": b}) for b in (Detections(), None)
    )
    assert silent.scores[0] < missing.scores[0]


@pytest.mark.parametrize("rescale", [lambda s: s, lambda s: 40 * s - 20, lambda s: 1e30 * s])
def test_scores_of_any_scale_come_out_between_0_and_1_best_first(fuser, frames, rescale):
    fusing = fuser()
    for frame in frames:
        scores = fusing.fuse(frame | {"b": changed(frame["b"], scores=rescale(frame["b"].scores))})
        assert 0 <= scores.scores[-1] < scores.scores[0] <= 1
        assert (np.diff(scores.scores) <= 0).all()


def test_members_point_to_the_boxes_that_were_merged(fuser, frames):
    fusing = fuser()
    for frame in frames:
        fused = fusing.fuse(frame)
        for box, label, members in zip(fused.boxes, fused.labels, fused.members, strict=True):
            backers = [(frame[s], m) for s, m in zip(fused.sources, members, strict=True) if m >= 0]
            assert {given.labels[member] for given, member in backers} == {label}
            boxes = np.array([given.boxes[member] for given, member in backers])
            slack = 4 if fusing.method.learns else 0
            assert ((boxes.min(axis=0) - slack <= box) & (box <= boxes.max(axis=0) + slack)).all()
            assert all(iou(box, member) > 0.1 for member in boxes)


def test_labels_match_by_name_whatever_their_ids_and_spelling(fuser):
    plain = scene(0, frames=10)
    b = plain.tables["b"]
    respelled = replace(b, labels=1 - b.labels, names=("pedestrian", "car"))
    other = plain._replace(tables=plain.tables | {"b": respelled})
    aliased = fuser(sources={"b": Source(aliases={"pedestrian": "person"})})
    assert_same_run(aliased, other(), fuser(), plain())


def test_a_source_whose_scores_are_all_0_gives_no_score_outside_0_to_1(fuser, frames):
    fusing = fuser()
    for frame in frames:
        scores = fusing.fuse(
            frame | {"b": changed(frame["b"], scores=0 * frame["b"].scores)}
        ).scores
        assert ((scores >= 0) & (scores <= 1)).all()
