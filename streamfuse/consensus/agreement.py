"""`consensus`: a source is judged by the share of its confidence that another source confirms."""

import numpy as np

from streamfuse.arrays import F64, I32
from streamfuse.fusion.groups import CONFIDENCE, Groups
from streamfuse.fusion.neighbours import NOBODY, neighbours
from streamfuse.kernel import kernel, step

SPENT, CONFIRMED = range(2)
CONFIRMING_IOU = 0.5
# A source is judged once it has spent this much confidence in the window.
LEAST_SPENT = 20.0
# Against the next best source's: at or above HEALTHY it keeps its weight, at BROKEN it has none.
HEALTHY, BROKEN = 0.5, 0.25


def tally_agreement(groups: Groups) -> F64:
    """By frame and source: the confidence SPENT where another could confirm it, and CONFIRMED."""
    return _tally(groups, neighbours(groups, CONFIRMING_IOU))


@kernel
def _tally(groups: Groups, near: I32) -> F64:
    frames, sources = len(groups.frames) - 1, groups.heard.shape[1]
    tally = np.zeros((frames, sources, 2))
    for frame in range(frames):
        for group in range(groups.frames[frame], groups.frames[frame + 1]):
            heard = 0
            for other in range(sources):
                heard += groups.heard[group, other]
            if heard < 2:
                continue
            for row in range(groups.starts[group], groups.starts[group + 1]):
                support = 0
                for other in range(sources):
                    support += near[row, other] != NOBODY
                source, confidence = groups.source[row], groups.values[row, CONFIDENCE]
                tally[frame, source, SPENT] += confidence
                tally[frame, source, CONFIRMED] += confidence * (support > 1)
    return tally


@step
def judge_agreement(sums: F64, usual: F64, target: F64) -> None:
    """Set the `target` weight of each source that can be judged, from its share over its `usual`.

    It takes three: two sources that disagree cannot say which of them is wrong.
    """
    judged, best, second = 0, 0.0, 0.0
    for source in range(len(target)):
        if sums[source, SPENT] >= LEAST_SPENT:
            health = sums[source, CONFIRMED] / sums[source, SPENT] / usual[source]
            judged, best, second = judged + 1, max(best, health), max(second, min(best, health))
    if judged < 3 or second == 0:
        return
    for source in range(len(target)):
        if sums[source, SPENT] >= LEAST_SPENT:
            health = sums[source, CONFIRMED] / sums[source, SPENT] / usual[source]
            standing = (health / min(second, 1.0) - BROKEN) / (HEALTHY - BROKEN)
            target[source] = min(max(standing, 0.0), 1.0)
