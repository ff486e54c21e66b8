"""Worked values for the methods that only suppress, or only rescore DBF's clusters."""

import numpy as np
import pytest

from streamfuse import Detections, Fuser
from streamfuse.model.format import Baseline, MethodFit, Model

# Their IoU is 2/3.
FRAME = {"a": Detections([[0, 0, 10, 10]], [0.9]), "b": Detections([[2, 0, 12, 10]], [0.6])}
VOTE = np.exp(-(1 / 9) / 0.04)


@pytest.mark.parametrize(
    ("method", "scores", "left"),
    [
        ("nms", [0.9], 0),
        ("soft-nms", [0.9, 0.2], 0),
        ("nmw", [0.9], 2 * 0.4 / 1.3),
        ("mocae", [0.9, 0.2], 2 * 0.6 * VOTE / (0.9 + 0.6 * VOTE)),
        ("platt", [0.9], 0.8),
        ("weighted-sum", [0.75], 0.8),
        ("bayes", [(1 + 0.54 - 0.04) / 2], 0.8),
        ("static-dst", [(0.5 + 0.0625 / 2) / 0.75], 0.8),
    ],
)
def test_two_overlapping_boxes_give_the_worked_values(method, scores, left):
    fused = Fuser(method=method).fuse(FRAME)
    assert fused.scores.tolist() == pytest.approx(scores)
    assert fused.boxes[0, 0] == pytest.approx(left)


def test_soft_nms_takes_boxes_in_the_order_of_their_decayed_scores():
    boxes = Detections([[x, 0, x + 10, 10] for x in (0, 2, 4)], [0.9, 0.8, 0.7])
    fused = Fuser(method="soft-nms").fuse({"a": boxes})
    assert fused.scores.tolist() == pytest.approx([0.9, 0.7, 0.8 / 9])


def learned(method, **terms):
    """Without Platt's terms a score stands for itself."""
    fit = MethodFit(iou=0.55, baseline=Baseline(**terms))
    return Fuser(Model(format=1, method=method, sources={}, methods={method: fit}), sources="ab")


def sigmoid(odds):
    return 1 / (1 + np.exp(-np.array(odds)))


def test_lef_is_the_mean_vote_of_hyperplanes_in_the_space_of_scores():
    fuser = learned("lef", terms={"a": [1, -1], "b": [0.5, 2]}, shared=[-1, -0.4])
    # At (0.9, 0.6): 0.9 + 0.3 - 1 = 0.2, and -0.9 + 1.2 - 0.4 = -0.1. A vote is sigmoid(4x).
    assert fuser.fuse(FRAME).scores == pytest.approx([sigmoid([0.8, -0.4]).mean()])
    # b saw nothing, so at (0.9, 0): -0.1 and -1.3.
    silent = fuser.fuse(FRAME | {"b": Detections()})
    assert silent.scores == pytest.approx([sigmoid([-0.4, -5.2]).mean()])
    # b is missing and counts as the others' mean, so at (0.9, 0.9): 0.35 and 0.5.
    assert fuser.fuse({"a": FRAME["a"]}).scores == pytest.approx([sigmoid([1.4, 2]).mean()])


def test_d2r_sums_the_detectors_consistency_and_the_objects_co_occurrence():
    together = {"person": {"car": 0.5}, "car": {"person": 0.25}}
    fuser = learned("d2r", terms={"a": [1], "b": [2]}, shared=[1, 3, -3], together=together)
    a = Detections([[0, 0, 10, 10], [50, 0, 60, 10]], [0.9, 0.8], ["car", "person"])
    fused = fuser.fuse({"a": a, "b": Detections([[2, 0, 12, 10]], [0.6], ["car"])})
    # a's score x IoU, 2 x that of b, the seed's score, 3 x the other label's score x its share, -3.
    car = 0.9 + 2 * 0.6 * 2 / 3 + 0.9 + 3 * 0.8 * 0.5 - 3  # 0.8; b's seed has 0.6 and is suppressed
    person = 0.8 + 0 + 0.8 + 3 * 0.9 * 0.25 - 3
    assert fused.labels.tolist() == ["car", "person"]
    assert fused.scores == pytest.approx(sigmoid([car, person]))
