"""The figures for tracks and slow sources in docs/accuracy.md, which must not drop."""

import pytest

from benchmarks.slow import PIPELINES, scores
from benchmarks.splits import fused, read_set
from streamfuse.evaluation import evaluate_tracks
from streamfuse.fitting import fit

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(
    ("pipeline", "least"), list(zip(PIPELINES, (60, 49, 60, 41, 45, 44), strict=True))
)
def test_a_slow_source_keeps_its_gain(pipeline, least):
    alone, without_model, fitted = scores(pipeline)
    assert without_model > alone + 1
    assert fitted >= least


@pytest.mark.parametrize(
    ("name", "hota", "idf1"),
    [("mot17", 67.5, 76.5), ("aicity", 62.2, 62.6), ("kitti", 66.7, 78.6), ("pets09", 50, 65)],
)
def test_ids_keep_their_scores_on_real_detections(name, hota, idf1):
    frames, _, truth = given = read_set(name, "test")
    model = fit(*read_set(name, "fit"), methods=["evidence"])
    found = evaluate_tracks(frames, truth, fused(model, given).table)
    assert 100 * found.hota >= hota
    assert 100 * found.idf1 >= idf1
