"""Groups: the usable boxes of one frame and label, calibrated and in a canonical order.

Everything after calibration sees the same rows however the sources and their boxes were ordered.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F32, F64, I32, I64, Bools
from streamfuse.core.runs import ramps
from streamfuse.shapes.shape import Shape

# A row's values: what its source's curve says of its score, and the SCORE as it was sent.
CONFIDENCE, PRECISION, RECALL, QUALITY, SCORE = range(VALUES := 5)
UNKNOWN, UNSAID, KNOWN = range(3)
# The most that a source has `earned` for a label that it declares but has never reported. It is
# judged only where it has earned more.
UNPROVEN = 0.75


class Lookup(NamedTuple):
    """From each list of names in a batch to the batch's labels, and on to the model."""

    starts: I64  # by list: where it starts in `labels` and `ascending`
    labels: I32
    ascending: I32
    declared: Bools  # by list
    curve: I32  # by source and label
    modelled: I32  # by source and label: UNKNOWN, UNSAID or KNOWN, as the model has it
    scale: I32  # by source
    left_out: Bools  # by source: its weight is 0, so it is treated as missing
    gate: F32  # by source and label


class Groups(NamedTuple):
    """Rows are surest first within a group; groups are in label order within a frame."""

    boxes: F64  # by row: the numbers of its `shape`
    values: F64  # by row: its VALUES
    source: I32
    position: I32  # by row: its index among its source's detections
    starts: I64  # by group: its first row
    label: I32  # by group
    heard: Bools  # by group and source: it reported, and knows the label
    frames: I64  # by frame: its first group
    largest: int  # the most rows in a frame
    views: F64
    # What the stream has learned, which is empty until the learner has filled it in:
    earned: F32  # by row and source: from 0 to 1, how far that source's silence counts against it
    steadiness: F64  # by frame, source and number of a box: the precision, at most 1
    # By frame and source, unless no source is slow: how many frames old its boxes are.
    ages: F64
    shape: Shape


def places(groups: Groups) -> tuple[I64, I64]:
    """The group and the frame of each row."""
    sizes = np.diff(groups.starts[: groups.frames[-1] + 1])
    frame = np.repeat(np.arange(len(groups.frames) - 1), np.diff(groups.frames))
    return np.repeat(np.arange(len(sizes)), sizes), np.repeat(frame, sizes)


def groups_in(groups: Groups, frames: I64) -> I64:
    """Those of some `frames`, which rise."""
    return _within(groups.frames, frames)


def _within(starts: I64, runs: I64) -> I64:
    return ramps(starts[runs], starts[runs + 1] - starts[runs])


def frames_of(groups: Groups, frames: I64) -> Groups:
    """Only these `frames`, which rise."""
    kept = groups_in(groups, frames)
    rows, sizes = _within(groups.starts, kept), groups.starts[kept + 1] - groups.starts[kept]
    counts = groups.frames[frames + 1] - groups.frames[frames]
    by_row = {name: getattr(groups, name) for name in ("boxes", "values", "source", "position")}
    # Those that may be empty.
    further = ("earned", rows), ("views", frames), ("steadiness", frames)
    return groups._replace(
        **{name: column.take(rows, axis=0) for name, column in by_row.items()},
        **{name: got.take(at, axis=0) for name, at in further if len(got := getattr(groups, name))},
        starts=np.concatenate([[0], sizes.cumsum()]),
        label=groups.label[kept],
        heard=groups.heard[kept],
        frames=np.concatenate([[0], counts.cumsum()]),
    )
