import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import supervision as sv

from streamfuse import Detections, Fuser, StreamfuseError

BOXES = [[10, 20, 110, 220], [300, 40, 380, 90]]
NAMES = {0: "person", 2: "car", 7: "truck"}


class Found:
    """Stands in for Ultralytics' Boxes and OBB, whose columns are floats and may be on a GPU."""

    def __init__(self, xyxy, conf, cls):
        columns = {"xyxy": np.reshape(xyxy, (-1, 4)), "conf": conf, "cls": cls}
        self._columns = {name: np.array(each, np.float32) for name, each in columns.items()}

    def __len__(self):
        return len(self._columns["conf"])

    def cpu(self):
        return SimpleNamespace(**self._columns)


def result(**found):
    return SimpleNamespace(**{"boxes": None, "obb": None, "names": NAMES, **found})


def given(**columns):
    return sv.Detections(np.array(BOXES, float), **{k: np.array(v) for k, v in columns.items()})


@pytest.mark.parametrize("kind", ["boxes", "obb"])
@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: [one]])
def test_ultralytics_results_give_named_boxes(kind, wrap):
    read = Detections.from_ultralytics(wrap(result(**{kind: Found(BOXES, [0.5, 0.25], [2, 0])})))
    assert (read.boxes.tolist(), read.scores.tolist()) == (BOXES, [0.5, 0.25])
    assert (read.labels.tolist(), read.names) == (["car", "person"], ("person", "car", "truck"))


@pytest.mark.parametrize("kind", ["boxes", "obb"])
def test_an_empty_result_still_says_which_labels_the_source_knows(kind):
    read = Detections.from_ultralytics(result(**{kind: Found([], [], [])}))
    assert (read.boxes.shape, read.names) == ((0, 4), ("person", "car", "truck"))


@pytest.mark.parametrize(
    ("call", "value", "message"),
    [
        (Detections.from_ultralytics, result(), "holds no boxes"),
        (Detections.from_ultralytics, [result(), result()], "2 images"),
        (Detections.from_ultralytics, {"boxes": []}, "got a dict"),
        (Detections.from_supervision, result(), "got a SimpleNamespace"),
        (Detections(BOXES, [1, 1], ["car", "bus"]).to_supervision, NAMES, "'bus' is not among"),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name(call, value, message):
    with pytest.raises(StreamfuseError, match=message):
        call(value)


@pytest.mark.parametrize(
    ("columns", "names", "labels"),
    [
        ({"class_id": [2, 0]}, None, [2, 0]),
        ({"class_id": [2, 0]}, NAMES, ["car", "person"]),
        ({}, None, ["object", "object"]),
    ],
)
def test_supervision_without_names_or_confidence_is_read(columns, names, labels):
    read = Detections.from_supervision(given(**columns), names)
    assert (read.labels.tolist(), read.scores.tolist()) == (labels, [1, 1])


@pytest.mark.parametrize("labels", [["car", "person"], [2, 0]])
def test_supervision_survives_a_round_trip(labels):
    back = Detections.from_supervision(Detections(BOXES, [0.5, 0.25], labels).to_supervision())
    assert (back.boxes.tolist(), back.scores.tolist()) == (BOXES, [0.5, 0.25])
    assert back.labels.tolist() == labels


def test_empty_detections_pass_both_ways_and_merge():
    empty = Detections.from_supervision(sv.Detections.empty(), NAMES).to_supervision()
    assert len(sv.Detections.merge([empty, Detections(BOXES, [1, 1]).to_supervision()])) == 2


def test_a_class_id_is_the_same_in_every_frame_and_process():
    def ids(*labels):
        frame = Detections(BOXES[: len(labels)], [1] * len(labels), labels)
        return frame.to_supervision().class_id.tolist()

    assert ids("car", "person") == ids("car") + ids("person") == [1000272718, 443443387]


@pytest.mark.parametrize("labels", [["truck", "car"], [7, 2]])
def test_names_choose_the_class_ids(labels):
    out = Detections(BOXES, [1, 1], labels).to_supervision(NAMES)
    assert (out.class_id.tolist(), out["class_name"].tolist()) == ([7, 2], ["truck", "car"])


def test_a_fused_frame_takes_its_support_along_and_is_not_shared():
    both, one = Detections(BOXES, [0.9, 0.8]), Detections(BOXES[:1], [0.9])
    fused = Fuser().fuse({"a": both, "b": one})
    out = fused.to_supervision()
    assert out["support"].tolist() == [2, 1]
    assert not np.shares_memory(out.xyxy, fused.boxes)


def test_supervision_is_needed_only_to_make_its_type():
    code = "import sys; sys.modules['supervision'] = None\n"
    code += "from streamfuse import Detections; Detections().to_supervision()"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stderr.endswith("to_supervision needs: pip install supervision\n")


def test_a_class_of_none_is_an_error_and_hides_no_names():
    found = given(class_id=[2, None])
    with pytest.raises(StreamfuseError, match="detection 1 has None for its class"):
        Detections.from_supervision(found, NAMES)
    assert Detections.from_supervision(found[:1], NAMES).labels.tolist() == ["car"]
