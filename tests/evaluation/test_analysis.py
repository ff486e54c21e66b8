import numpy as np
import pytest

from streamfuse.core.batch import table_of
from streamfuse.evaluation import calibration_error
from streamfuse.evaluation.calibration import reliability
from streamfuse.evaluation.mistakes import KINDS, mistakes
from streamfuse.evaluation.thresholds import sweep

CAR, PERSON, REGION, FAR = ([x, 0, x + 10, 10] for x in (0, 20, 40, 90))


def table(*rows, names=("car", "person")):
    """Each row is a frame, a label, a box and a score."""
    frames, labels, boxes, scores = zip(*rows, strict=True)
    labels = np.array([names.index(label) for label in labels], np.int32)
    return table_of(
        np.array(frames), np.array(boxes, float), np.array(scores, float), labels, names
    )


TRUTH = table((0, "car", CAR, 1), (0, "person", PERSON, 1), (0, "car", REGION, 1)).with_columns(
    ignored=np.array([False, False, True]),
)


@pytest.mark.parametrize(
    ("frame", "label", "box", "kind"),
    [
        (0, "car", CAR, "duplicate"),
        (0, "car", [6, 0, 16, 10], "localisation"),
        (0, "car", PERSON, "other class"),
        (0, "bus", CAR, "other class"),
        (0, "car", [9, 0, 19, 10], "background"),
        (0, "person", REGION, "background"),
        (1, "car", CAR, "background"),
        (0, "car", REGION, None),
    ],
)
def test_a_false_box_is_of_one_kind(frame, label, box, kind):
    boxes = table((0, "car", CAR, 0.9), (frame, label, box, 0.5), names=("person", "bus", "car"))
    result = mistakes(TRUTH, boxes)
    assert result.false == {each: int(each == kind) for each in KINDS}
    assert result.found.tolist() == [True, False, False]


def test_the_calibration_error_weighs_each_bins_gap_by_its_boxes():
    bins = reliability(np.array([1.0, 0.9, 0.95, 0.25]), np.array([True, False, True, False]))
    assert bins.boxes.tolist() == [1, 3]
    assert bins.error == pytest.approx((3 * (0.95 - 2 / 3) + 0.25) / 4)
    assert bins.above(0.5).error == pytest.approx(0.95 - 2 / 3)


def test_ignored_and_faint_boxes_can_stay_out_of_the_calibration_error():
    boxes = table((0, "car", CAR, 0.6), (0, "car", REGION, 0.9), (0, "car", FAR, 0.0))
    assert calibration_error(TRUTH, boxes) == pytest.approx(0.2)
    assert calibration_error(TRUTH, boxes, least_score=0.1) == pytest.approx(0.4)


def test_a_threshold_keeps_tied_boxes_together():
    curve = sweep(np.array([0.5, 0.9, 0.5, 0.1]), np.array([True, True, False, False]), objects=4)
    assert curve.at(0.5) == curve.at(0.2) == pytest.approx((2 / 3, 0.5, 4 / 7))
    assert curve.at(0.95) == (0, 0, 0)


@pytest.mark.parametrize(
    ("scores", "threshold"),
    [([0.9, 0.61234, 0.2], 0.61), ([1, 0.999912, 0.99981], 0.9999), ([3, -2.514, -7], -2.6)],
)
def test_the_suggested_threshold_is_as_short_as_it_can_be_without_loss(scores, threshold):
    assert sweep(np.array(scores), np.array([True, True, False]), 2).best_threshold() == threshold


def test_a_thinned_curve_keeps_its_ends_and_its_shape():
    rng = np.random.default_rng(0)
    scores = rng.random(20_000) ** 8
    whole = sweep(scores, rng.random(len(scores)) < scores, 3000)
    thin = whole.thinned(100)
    assert len(thin.recall) <= 100
    assert thin.recall[[0, -1]].tolist() == whole.recall[[0, -1]].tolist()
    assert thin.f1.max() == pytest.approx(whole.f1.max(), abs=0.005)
