import numpy as np

from streamfuse.core.batch import table_of
from streamfuse.fitting.truth import Truth


def test_fit_scores_all_the_objects_of_a_crowded_image():
    boxes = np.arange(300.0)[:, None] * [10, 0, 10, 0] + [0, 0, 9, 9]
    zeros = np.zeros(300, np.int64)
    crowd = table_of(zeros, boxes, np.ones(300), zeros.astype(np.int32), ("can",))
    assert Truth(crowd, zeros[:1]).score(crowd).ap == 1
