from typing import get_args

import numpy as np
import pytest
from ensemble_boxes import weighted_boxes_fusion

from streamfuse import Detections, Fuser, Source
from streamfuse.core.options import Confidence


def sparse_frame(rng):
    """Objects too far apart for a source to have two boxes in one cluster; scores untied."""
    corner = 0.02 + 0.16 * np.stack(np.divmod(np.arange(36), 6), axis=1)
    objects, labels = np.hstack([corner, corner + 0.08]), rng.integers(0, 2, 36)
    frame = {}
    for name in "abcd":
        seen = rng.random(36) < 0.7
        boxes = objects[seen] + rng.uniform(-0.018, 0.018, (seen.sum(), 4))
        frame[name] = Detections(boxes, rng.uniform(0.05, 1, seen.sum()), labels[seen])
    return frame


@pytest.mark.parametrize("confidence", get_args(Confidence))
@pytest.mark.parametrize("weights", [(1, 1, 1, 1), (2, 1, 0.5, 3)])
@pytest.mark.parametrize("iou", [0.4, 0.55, 0.7])
def test_wbf_equals_ensemble_boxes(confidence, weights, iou):
    rng = np.random.default_rng(0)
    sources = {name: Source(weight=weight) for name, weight in zip("abcd", weights, strict=True)}
    fuser = Fuser(method="wbf", sources=sources, weights="fixed", iou=iou, confidence=confidence)
    for _ in range(5):
        frame = sparse_frame(rng)
        columns = [[getattr(d, c) for d in frame.values()] for c in ("boxes", "scores", "labels")]
        boxes, scores, labels = weighted_boxes_fusion(
            *columns, weights=weights, iou_thr=iou, conf_type=confidence
        )
        fused = fuser.fuse(frame)
        np.testing.assert_allclose(fused.boxes, boxes, atol=1e-6)
        np.testing.assert_allclose(fused.scores, scores, atol=1e-6)
        np.testing.assert_array_equal(fused.labels, labels)
