"""Worked values for the methods that only suppress, or only rescore DBF's clusters."""

import numpy as np
import pytest

from streamfuse import Detections, Fuser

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
