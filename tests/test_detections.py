import numpy as np
import pytest

from streamfuse import Detections
from streamfuse.core.batch import table_of
from streamfuse.core.errors import InputError

BOXES = [[0, 0, 1, 1], [0, 0, 2, 2]]


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [
        (None, None, ["object", "object"]),
        (None, ["cat"], ["cat", "cat"]),
        (["dog", "cat"], None, ["dog", "cat"]),
        (np.float32([3, 0]), None, [3, 0]),
        ([1, 0], ["cat", "dog"], ["dog", "cat"]),
        ([17, 3], {3: "cat", 17: "dog"}, ["dog", "cat"]),
    ],
)
def test_labels_may_be_names_ids_or_absent(labels, names, expected):
    assert Detections(BOXES, [1, 1], labels, names).labels.tolist() == expected


def test_the_callers_arrays_are_copied():
    boxes = np.float32(BOXES)
    detections = Detections(boxes, [1, 1])
    boxes[:] = 0
    assert detections.boxes.tolist() == BOXES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0, 1, 1], [1]), r"boxes have shape \(4,\)"),
        (([[0, 0, 1, 1], [0, 0]], [1, 1]), "boxes are not a regular array"),
        ((BOXES, ["high", "low"]), "scores are not a regular array"),
        ((BOXES, [1]), r"2 boxes, but scores of shape \(1,\)"),
        ((BOXES, [1, 1], [0]), r"2 boxes, but labels of shape \(1,\)"),
        ((BOXES, [1, 1], [[0], [1, 2]]), "labels are not a regular array"),
        ((BOXES, [1, 1], [0, 0.5]), "label 0.5 is neither a name nor a whole number"),
        ((BOXES, [1, 1], [0, -1], ["cat"]), "label id -1 is not among the 1 names"),
    ],
)
def test_columns_that_do_not_fit_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Detections(*arguments)


def test_aliases_merge_a_tables_labels_and_are_applied_once():
    table = table_of(
        np.arange(3), np.zeros((3, 4)), np.ones(3), np.arange(3), ("van", "car", "bus")
    )
    renamed = table.renamed({"van": "car", "bus": "van"})
    assert renamed.names == ("car", "van")
    assert renamed.labels.tolist() == [0, 0, 1]
