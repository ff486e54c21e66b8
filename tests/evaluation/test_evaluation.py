from dataclasses import astuple, replace

import numpy as np
import pytest

from streamfuse.core.batch import table_of
from streamfuse.evaluation import FALSE, IGNORED, TRUE, evaluate, match
from streamfuse.files import load
from tests.evaluation.reference import reference

BOX = [0, 0, 10, 10]


def table(boxes, scores=None, ignored=()):
    count = len(boxes)
    return table_of(
        np.zeros(count, dtype=np.int64),
        np.array(boxes, dtype=np.float64).reshape(-1, 4),
        np.ones(count) if scores is None else np.array(scores, dtype=np.float64),
        np.zeros(count, dtype=np.int32),
        ("cat",),
        ignored=np.array(ignored or [False] * count, dtype=bool),
    )


def scene(seed):
    """Few coordinates and scores, so that both tie. Some boxes are reversed."""
    random = np.random.default_rng(seed)

    def some(count, names, least):
        corner = random.integers(0, 5, (count, 2))
        boxes = np.hstack([corner, corner + random.integers(least, 10, (count, 2))]).astype(float)
        labels = random.integers(0, len(names), count).astype(np.int32)
        frames = np.sort(random.integers(0, 4, count))
        return table_of(frames, boxes, random.integers(-2, 6, count) / 4, labels, names)

    truth = some(50, ("a", "b", "unseen"), 4).with_columns(ignored=random.random(50) < 0.2)
    return truth, some(250, ("unknown", "b", "a"), -1)


def assert_same_scores(scores, expected):
    assert scores.classes.keys() == expected.keys()
    for name, ap in expected.items():
        assert astuple(scores.classes[name])[:3] == pytest.approx((ap.mean(), ap[0], ap[5]))
    mean = np.mean(list(expected.values()), axis=0)
    assert (scores.ap, scores.ap50, scores.ap75) == pytest.approx((mean.mean(), mean[0], mean[5]))


@pytest.mark.parametrize("cap", [100, 7])
@pytest.mark.parametrize("seed", range(20))
def test_ap_and_every_match_agree_with_pycocotools(seed, cap):
    truth, detections = scene(seed)
    run, expected = reference(truth, detections, cap)
    assert_same_scores(evaluate(truth, detections, max_detections=cap), expected)
    outcome, matched = np.full((10, 250), IGNORED), np.full((10, 250), -1)
    for image in filter(None, run.evalImgs):
        rows = np.array(image["dtIds"], dtype=int) - 1
        matched[:, rows] = image["dtMatches"] - 1
        outcome[:, rows] = np.where(image["dtIgnore"], IGNORED, image["dtMatches"] > 0)
    matches = match(truth, detections, max_detections=cap)
    assert np.array_equal(matches.outcome, outcome)
    assert np.array_equal(matches.truth, matched)


@pytest.mark.parametrize(
    ("name", "source", "points"),
    [
        ("mot17", "sdp", (51.8, 75.2)),
        ("voc2007", "mobilenet_yolov3", (46.2, 78.2)),
        ("voc2007", "yolov2_darknet", (44.6, 77.5)),
    ],
)
def test_real_detectors_score_as_in_pycocotools(data, name, source, points):
    dataset = load({source: data / name / "test" / source}, truth=data / name / "test" / "truth")
    truth, detections = dataset.truth, dataset.sources[source]
    scores = evaluate(truth, detections)
    assert (round(100 * scores.ap, 1), round(100 * scores.ap50, 1)) == points
    # pycocotools is slow, so it gets every fifth frame.
    truth, detections = (each.select(each.frames % 5 == 0) for each in (truth, detections))
    assert_same_scores(evaluate(truth, detections), reference(truth, detections)[1])


def test_a_match_says_which_row_and_how_closely():
    truth = table([[50, 50, 90, 90], BOX], ignored=[True, False])
    boxes = [BOX, [0, 0, 10, 8], [60, 60, 70, 70]]
    matches = match(truth, table(boxes, [0.5, 0.9, 0.1]), [0.5, 0.9])
    assert matches.outcome.tolist() == [[FALSE, TRUE, IGNORED], [TRUE, FALSE, IGNORED]]
    assert matches.truth.tolist() == [[-1, 1, 0], [1, -1, 0]]
    assert matches.iou.tolist() == [[0, 0.8, 1], [1, 0, 1]]


@pytest.mark.parametrize(("options", "found"), [({}, 100), ({"max_detections": None}, 150)])
def test_the_cap_on_detections_can_be_lifted(options, found):
    boxes = table([[x, 0, x + 1, 1] for x in range(150)])
    matches = match(boxes, boxes, 0.5, **options)
    assert (matches.true.sum(), matches.ignored.sum()) == (found, 150 - found)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("truth", "boxes", "scores", "ap"),
    [
        ([BOX], [], [], 0),
        ([], [BOX], [1], 0),
        ([], [], [], 0),
        ([BOX], [BOX], [-5], 1),
        ([BOX], [[np.nan, 0, 10, 10], BOX], [2, 1], 0.5),
        ([BOX], [[0, 0, 10, np.nan], BOX], [2, 1], 0.5),
        ([BOX], [[0, 0, np.inf, 10], BOX], [2, 1], 0.5),
        ([BOX], [[20, 20, 30, 30], BOX], [np.nan, 1], 1),
    ],
)
def test_empty_and_broken_tables_have_an_ap(truth, boxes, scores, ap):
    assert evaluate(table(truth), table(boxes, scores)).ap == ap


def test_labels_that_differ_in_case_or_separators_are_one_label():
    boxes = [BOX, [20, 0, 30, 10]]
    truth = replace(table(boxes), labels=np.arange(2), names=("traffic light", "Traffic-Light"))
    found = replace(table(boxes), names=("TRAFFIC_LIGHT",))
    assert match(truth, found).true.all()
    assert {name: each.ap for name, each in evaluate(truth, found).classes.items()} == {
        "traffic light": 1
    }
