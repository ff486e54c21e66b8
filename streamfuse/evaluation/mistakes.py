"""Why boxes are false, and which objects they leave unfound."""

from dataclasses import dataclass

import numpy as np

from streamfuse.core.arrays import Bools
from streamfuse.core.batch import Table
from streamfuse.evaluation.matching import closest, match

KINDS = ("localisation", "duplicate", "other class", "background")
MATCHING, TOUCHING = 0.5, 0.1


@dataclass(frozen=True)
class Mistakes:
    """The number of `false` boxes of each of KINDS, and which rows of the truth were `found`."""

    false: dict[str, int]
    found: Bools


def mistakes(truth: Table, detections: Table) -> Mistakes:
    """A false box is of the first kind that fits:

    - duplicate: IoU 0.5 or more with an object of its label, which a better box took;
    - other class: IoU 0.5 or more with an object of another label;
    - localisation: IoU 0.1 or more with an object of its label;
    - background: any other.
    """
    matches = match(truth, detections, MATCHING, max_detections=None)
    own, other = closest(truth, detections.select(matches.false[0]), TOUCHING)
    kinds = np.select([own >= MATCHING, other >= MATCHING, own >= TOUCHING], [1, 2, 0], 3)
    found = np.zeros(len(truth), np.bool_)
    found[matches.truth[0][matches.true[0]]] = True
    counts = np.bincount(kinds, minlength=len(KINDS)).tolist()
    return Mistakes(dict(zip(KINDS, counts, strict=True)), found)
