"""Which boxes of two inputs lie on each other, in a sample of frames.

This is the evidence on which inputs are lined up. It is plain numpy, so that reading files does not
load the compiler.
"""

from typing import NamedTuple

import numpy as np

from streamfuse.core.arrays import F64, I64
from streamfuse.core.batch import Table
from streamfuse.files.shaping import envelopes

_FRAMES, _BOXES, _TRUE_BOXES = 300, 25, 100
_SAME_OBJECT = 0.5


class Sample(NamedTuple):
    """Upright boxes around the best of some frames, as arrays by frame and rank.

    They are padded with row -1 and NaN.
    """

    rows: I64
    boxes: F64
    scores: F64

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.rows >= 0))


def frames_to_sample(*tables: Table) -> I64:
    """Frames from all over the data set, in which each of the tables has boxes."""
    counts = [np.bincount(table.frames) for table in tables]
    shortest = min(map(len, counts))
    shared = np.flatnonzero(np.all([each[:shortest] for each in counts], axis=0))
    return shared[:: 1 + len(shared) // _FRAMES]


def sample(table: Table, frames: I64, beside: F64 | None = None) -> Sample:
    """Of a crowd without scores, it takes the boxes that lie on those `beside` it."""
    starts, ends = (table.frames.searchsorted(frames, side) for side in ("left", "right"))
    # Without scores there is no telling which boxes matter, so more of them are taken.
    most = _BOXES if len(table) and np.ptp(table.scores[:1000]) else _TRUE_BOXES
    rows = np.full((len(frames), min(most, (ends - starts).max(initial=1))), -1)
    for at, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        merit = table.scores[start:end]
        if beside is not None and end - start > most == _TRUE_BOXES:
            merit = ious(envelopes(table.boxes[start:end])[None], beside[at : at + 1])[0].max(
                axis=1
            )
        best = np.argsort(-merit, kind="stable")[:most]
        rows[at, : len(best)] = start + best
    boxes, scores = np.full((*rows.shape, 4), np.nan), np.full(rows.shape, np.nan)
    taken = rows[rows >= 0]
    boxes[rows >= 0], scores[rows >= 0] = envelopes(table.boxes[taken]), table.scores[taken]
    return Sample(rows, boxes, scores)


def ious(one: F64, other: F64) -> F64:
    """By frame, box of the one and box of the other. It is 0 where either is no box."""
    with np.errstate(all="ignore"):
        left, top, right, bottom = np.moveaxis(one.astype(np.float32), -1, 0)[..., None]
        edges = np.moveaxis(other.astype(np.float32), -1, 0)[:, :, None]
        width = np.minimum(right, edges[2]) - np.maximum(left, edges[0])
        height = np.minimum(bottom, edges[3]) - np.maximum(top, edges[1])
        shared = np.maximum(width, 0) * np.maximum(height, 0)
        areas = (right - left) * (bottom - top) + (edges[2] - edges[0]) * (edges[3] - edges[1])
        return np.where(shared > 0, shared / (areas - shared), 0)


class Pairs(NamedTuple):
    """The rows of two tables that show one object, and the samples that they were found in."""

    one: I64
    other: I64
    samples: tuple[Sample, Sample]


def pairs(one: Table, other: Table) -> Pairs:
    """Each box with the other's that is surest of the same object, where the choice is mutual.

    A detector often repeats a box under lesser labels, so the score counts before the overlap.
    """
    frames = frames_to_sample(one, other)
    ours = sample(one, frames)
    theirs = sample(other, frames, ours.boxes)
    overlap = ious(ours.boxes, theirs.boxes)
    frame, row, column = np.nonzero(overlap >= _SAME_OBJECT)
    first, second = ours.rows[frame, row], theirs.rows[frame, column]
    order = np.lexsort((-overlap[frame, row, column], -other.scores[second], -one.scores[first]))
    first, second = first[order], second[order]
    _, ours_best = np.unique(first, return_index=True)
    mutual = np.intersect1d(ours_best, np.unique(second, return_index=True)[1])
    return Pairs(first[mutual], second[mutual], (ours, theirs))
