"""Inputs that broke other fusion libraries, for every method."""

from functools import partial

import numpy as np
import pytest

from streamfuse import Detections, Fuser, Source
from streamfuse.core.errors import InputError
from streamfuse.core.registry import METHODS
from tests.fusion.scenes import assert_same, large

P, R = [0.1, 0.1, 0.2, 0.2], [0.3, 0.3, 0.4, 0.4]


@pytest.fixture(params=METHODS)
def fuser(request):
    return partial(Fuser, method=request.param)


def test_duplicates_and_weights_give_no_score_above_one(fuser):
    fused = fuser(sources={"a": Source(weight=2), "b": Source(weight=1)}).fuse(
        {"a": Detections([P, P], [1, 1]), "b": Detections([R], [0.5])}
    )
    assert 0 < fused.scores.min() <= fused.scores.max() <= 1


def test_a_sources_own_duplicate_is_not_agreement(fuser):
    twice = fuser().fuse({"a": Detections([P, P], [0.9, 0.9]), "b": Detections()})
    once = fuser().fuse({"a": Detections([P], [0.9]), "b": Detections()})
    assert twice.scores[0] == once.scores[0]
    assert twice.support[0] == 1


def test_a_weak_duplicate_does_not_lower_the_best_box(fuser):
    single = Detections([P], [0.9])
    fused = fuser().fuse({"a": Detections([P, P], [0.01, 0.9]), "b": single})
    assert fused.scores[0] == fuser().fuse({"a": single, "b": single}).scores[0]
    assert fused.members[0].tolist() == [1, 0]


def test_a_source_of_weight_zero_is_as_if_missing(fuser):
    a, b = Detections([P], [0.9]), Detections([P, R], [0.4, 0.8])
    fused = fuser(sources={"b": Source(weight=0)}).fuse({"a": a, "b": b})
    assert_same(fused, fuser().fuse({"a": a}))
    assert fused.support.tolist() == [1]


def test_all_weights_zero_give_an_empty_frame(fuser):
    assert len(fuser(sources={"a": Source(weight=0)}).fuse({"a": Detections([P], [0.9])})) == 0


def test_all_scores_zero_give_no_nan(fuser):
    fused = fuser().fuse({"a": Detections([P], [0]), "b": Detections([P, R], [0, 0])})
    np.testing.assert_allclose(sorted(fused.boxes.tolist()), [P, R], rtol=1e-6)
    # Below its operating point, `static-dst` has no opinion.
    expected = 0.5 if fuser.keywords["method"] == "static-dst" else 0
    assert fused.scores.tolist() == pytest.approx([expected] * 2, abs=0.01)


def test_one_source_with_no_boxes_leaves_the_others_boxes(fuser):
    fused = fuser().fuse({"a": Detections([P, R], [0.9, 0.8]), "b": Detections()})
    np.testing.assert_array_equal(fused.boxes, np.float32([P, R]))


@pytest.mark.parametrize("frame", [{"a": Detections(), "b": Detections()}, {"a": None}, {}])
def test_no_boxes_at_all_give_an_empty_frame_with_the_usual_fields(fuser, frame):
    fused = fuser().fuse(frame)
    assert fused.boxes.shape == (0, 4)
    assert fused.scores.shape == fused.labels.shape == fused.support.shape == (0,)
    assert fused.members.shape == (0, len(fused.sources))


@pytest.mark.parametrize(
    "box", [P, [10, 20, 1900, 1000], [-50, -8, 30, 4000], [0.5, 0.5, 0.5001, 0.5001]]
)
def test_a_box_of_any_size_or_place_is_fused_as_it_is(fuser, box):
    for sources in "a", "ab":
        fused = fuser().fuse(dict.fromkeys(sources, Detections([box], [0.7], ["cat"])))
        np.testing.assert_array_equal(fused.boxes, np.float32([box]))
        assert fused.labels.tolist() == ["cat"]
        assert fused.support.tolist() == [len(sources)]


@pytest.mark.parametrize(
    ("box", "score"),
    [
        ([0.2, 0.2, 0.1, 0.1], 0.5),
        ([0.1, 0.1, 0.1, 0.2], 0.5),
        ([0.1, np.nan, 0.2, 0.2], 0.5),
        ([0.1, 0.1, np.inf, 0.2], 0.5),
        ([-np.inf, 0.1, np.inf, 0.2], 0.5),
        ([0.1, 0.1, 1e300, 0.2], 0.5),
        (P, np.nan),
        (P, np.inf),
    ],
)
def test_an_invalid_box_is_dropped_and_counted(fuser, box, score):
    b = Detections([P], [0.6])
    fused = fuser().fuse({"a": Detections([box, R], [score, 0.8]), "b": b})
    assert_same(fused, fuser().fuse({"a": Detections([R], [0.8]), "b": b}))
    assert fused.dropped == 1
    assert fused.members[0].tolist() == [1, -1]


def test_widths_sent_for_corners_get_one_warning(fuser, caplog):
    fusing = fuser()
    for _ in range(3):
        fusing.fuse({"a": Detections([[300, 200, 40, 90]] * 5, [0.9] * 5)})
    assert caplog.text.count("source 'a' sent mostly invalid boxes") == 1


def test_widths_sent_for_corners_are_noticed_one_box_a_frame(fuser, caplog):
    fusing = fuser()
    for _ in range(30):
        fusing.fuse({"a": Detections([[300, 200, 40, 90]], [0.9])})
    assert "mostly invalid" in caplog.text


@pytest.mark.parametrize(("dtype", "side"), [(np.int32, 50000), (np.float16, 300)])
def test_narrow_number_types_do_not_overflow(fuser, dtype, side):
    boxes = np.array([[0, 0, side, side]], dtype)
    fused = fuser().fuse(dict.fromkeys("ab", Detections(boxes, [0.9])))
    assert fused.boxes.tolist() == [[0, 0, side, side]]


def test_tied_chained_boxes_fuse_the_same_with_the_sources_reversed(fuser):
    chain = [Detections([[x, 0, x + 10, 10]], [0.5]) for x in (0, 2, 4)]
    forward, backward = (
        fuser().fuse(dict(zip(names, chain, strict=True))) for names in ("abc", "cba")
    )
    assert_same(forward, backward)


def test_one_id_with_two_names_is_two_boxes_and_neither_is_penalised(fuser):
    cat, dog = (Detections([P], [0.8], [0], [name]) for name in ("cat", "dog"))
    fused = fuser().fuse({"a": cat, "b": dog})
    assert fused.labels.tolist() == ["cat", "dog"]
    assert fused.scores.tolist() == 2 * fuser().fuse({"a": cat}).scores.tolist()


def test_an_alias_makes_two_labels_one(fuser):
    fused = fuser(sources={"b": Source(aliases={"pedestrian": "person"})}).fuse(
        {"a": Detections([P], [0.8], ["person"]), "b": Detections([P], [0.8], ["pedestrian"])}
    )
    assert fused.labels.tolist() == ["person"]
    assert fused.support.tolist() == [2]


def test_a_label_id_past_float32_is_kept_exactly(fuser):
    fused = fuser().fuse({"a": Detections([P, P], [0.9, 0.8], [16777217, 16777216])})
    assert sorted(fused.labels.tolist()) == [16777216, 16777217]


@large
def test_thousands_of_disjoint_boxes_all_come_back(fuser):
    corner = 20.0 * np.stack(np.divmod(np.arange(2000), 50), axis=1)
    boxes = Detections(np.hstack([corner, corner + 10]), np.linspace(0.9, 0.1, 2000))
    fused = fuser().fuse({"a": boxes, "b": boxes})
    np.testing.assert_array_equal(fused.boxes, boxes.boxes)
    assert (fused.support == 2).all()


def test_five_numbers_a_box_are_refused():
    with pytest.raises(InputError, match=r"shape \(1, 5\); give four numbers a box"):
        Detections([[*P, 0.9]], [0.9])
