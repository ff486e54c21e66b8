"""What is fixed while the tracker goes through a batch."""

from typing import NamedTuple

from streamfuse.core.arrays import F64, I32, Bools

# For how many frames a track outlasts its last box: without an id, with one, and also at rest.
SHORTEST_UNSEEN, LONGEST_UNSEEN, UNSEEN_AT_REST = 10, 40, 120
# A smoothed box overlaps the one that was seen, and a box covers a track, by more than this.
CLOSE_IOU = 0.45


class Tuning(NamedTuple):
    seen: F64  # the coefficients for a box that a source reported
    unseen: F64  # and for a carried one
    usual_lag: float  # see `observe`
    rescore: Bools  # by label of the model; empty if there is no `seen`
    smooth: bool
    relabel: bool
    carry: bool
    keep_features: bool


class Labels(NamedTuple):
    """From the batch's `LabelSpace`."""

    keys: I32
    to_model: I32
    from_model: I32
    calibration: I32
