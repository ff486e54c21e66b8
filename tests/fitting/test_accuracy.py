"""The headline figures of docs/accuracy.md, which must not drop."""

import pytest

from benchmarks.accuracy import calibration_errors
from benchmarks.against_wbf import peer_scores
from benchmarks.driving import drive
from benchmarks.splits import read_set, scored, without
from streamfuse.fitting import fit
from tests.fitting.models import real_model, real_scene

# One worker fits each model once.
pytestmark = pytest.mark.xdist_group("accuracy")


@pytest.mark.parametrize(
    ("name", "carry", "ap", "ap50"),
    [
        ("mot17", False, 0.659, 0.79),
        ("mot17", True, 0.675, 0.835),
        ("voc2007", False, 0.555, 0.845),
    ],
)
def test_the_default_keeps_its_ap_on_real_detections(data, name, carry, ap, ap50):
    scores = scored(real_model(data, name), real_scene(data, name, "test"), carry=carry)
    assert scores.ap >= ap
    assert scores.ap50 >= ap50


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(
    ("name", "ap"), [("aicity", 0.473), ("coco", 0.367), ("kitti", 0.535), ("pets09", 0.41)]
)
def test_the_default_keeps_its_ap_on_unlike_sources(name, ap):
    model = fit(*read_set(name, "fit"), methods=["evidence"])
    assert scored(model, read_set(name, "test")).ap >= ap


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(
    ("name", "ap"),
    [
        ("mot17", 62.0),
        ("voc2007", 54.2),
        ("aicity", 42.0),
        ("coco", 34.8),
        ("kitti", 52.5),
        ("pets09", 35),
    ],
)
def test_no_model_keeps_its_ap_on_real_detections(name, ap):
    assert 100 * scored(None, read_set(name, "test")).ap >= ap


@pytest.mark.parametrize("missing", [None, "yolov3", "mobilenet_yolov3"])
def test_scores_stay_calibrated_with_a_source_missing(data, missing):
    given = without(real_scene(data, "voc2007", "test"), missing)
    assert max(calibration_errors(real_model(data, "voc2007"), given)) < 0.03


def test_a_hundred_frames_of_a_simulated_drive_beat_tuned_wbf():
    labelled, unseen = drive(0, 100), drive(100, 500)
    ours = scored(fit(*labelled, methods=["evidence"]), unseen)
    assert ours.ap > max(peer.ap for peer in peer_scores(labelled, unseen))
