"""The figures for other shapes in docs/accuracy.md, which must not drop."""

import numpy as np
import pytest

from benchmarks.shapes import ap_3d, kitti
from benchmarks.splits import fused
from streamfuse.evaluation import evaluate_tracks
from streamfuse.fitting import fit, fit_unlabelled
from streamfuse.model.format import Model

pytestmark = [pytest.mark.usefixtures("data"), pytest.mark.xdist_group("shape-box3d")]


def test_lidar_boxes_fuse_well_and_get_ids_with_no_model():
    frames, _, truth = test = kitti("test")
    table = fused(None, test).table
    assert np.mean(ap_3d(truth, table)) >= 59.8
    assert evaluate_tracks(frames, truth, table).idf1 >= 0.65


def test_a_fitted_model_keeps_its_shape_and_its_gain(tmp_path):
    fit(*kitti("fit"), methods=["evidence"]).save(tmp_path / "model.json")
    model, test = Model.load(tmp_path / "model.json"), kitti("test")
    assert model.shape == "box3d"
    assert np.mean(ap_3d(test[2], fused(model, test).table)) >= 60.5


def test_a_model_from_no_labels_beats_the_best_source():
    model, test = fit_unlabelled(*kitti("fit")[:2]), kitti("test")
    assert np.mean(ap_3d(test[2], fused(model, test).table)) >= 58.8
