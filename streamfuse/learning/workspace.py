"""The arrays that the learner's kernel is given, keeps for a stream, and works in."""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, U16, Bools
from streamfuse.jit.kernel import kernel
from streamfuse.learning import (
    ground,
    persistence,
)
from streamfuse.learning.partners import (
    MOST_ROWS,
)
from streamfuse.learning.persistence import Following
from streamfuse.shapes.index import Index, new_index
from streamfuse.shapes.shape import Shape

# A stream's clock is its frames so far, the frame until which cut boxes are looked for in all, and
# how many sources were in the last.
SEEN, CUT_UNTIL, PRESENT = range(CLOCKS := 3)


class Fixed(NamedTuple):
    """What the plan says."""

    say: F64  # by source: 1 if it is fused, and 0 for a shadow
    anchors: F64  # by source: the rank of its claim to have the right box convention
    tiled: Bools
    any_tiled: bool
    bias: F64  # by place of the label, source and number: the model's, in the shape's `units`
    measured: Bools  # by source: whether the model has its edges from the truth
    any_measured: bool
    reshapes: bool  # whether boxes may be changed
    upright: bool  # only such are cut by tiles


class Sent(NamedTuple):
    """From the batch and its `LabelSpace`."""

    labels: U16
    offsets: I64
    lists: I32
    places: I64
    keys: I32
    spellings: I32
    timeline: I64


class State(NamedTuple):
    """One stream's. With a slot's axis in front, that of all streams."""

    clock: I64
    grounds: F64
    edges: F64
    held: F32
    habits: F64
    records: F64


class Scratch(NamedTuple):
    search: Index
    closest: I32  # as in `Paired`
    overlap: F64
    following: Following
    unbiased: F64  # by row of a group: its box without the model's bias
    fitted: F64  # the same, also without the stream's whole offset
    offsets: F64  # by source and number
    errors: F64  # by number
    extents: F64  # by source: its ground in this frame
    beyond: F64  # by source and bound
    by_source: F64
    say: F64  # by source, as `voices` has it now
    anchors: F64  # likewise
    copies: I64  # likewise
    strangers: Bools  # by source, as `strangers` has it now
    meeting: F64  # likewise
    earned: F32  # by group of the frame and source


@kernel
def new_scratch(shape: Shape, rows: int, sources: int) -> Scratch:
    return Scratch(
        new_index(shape, rows),
        np.empty((min(rows, MOST_ROWS), sources), np.int32),
        np.empty((min(rows, MOST_ROWS), sources)),
        persistence.new_following(sources, len(shape)),
        np.empty((rows, len(shape))),
        np.empty((rows, len(shape))),
        np.empty((sources, len(shape))),
        np.empty(len(shape)),
        np.empty((sources, ground.COLUMNS)),
        np.empty((sources, ground.BOUNDS)),
        np.empty(sources),
        np.empty(sources),
        np.empty(sources),
        np.empty(sources, np.int64),
        np.empty(sources, np.bool_),
        np.empty(sources),
        np.empty((rows, sources), np.float32),
    )
