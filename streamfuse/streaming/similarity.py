"""How alike two sources' boxes are, which tells whether they are of the same frames and image."""

from collections.abc import Sequence

import numpy as np

from streamfuse.core.arrays import F32, F64, I64
from streamfuse.core.records import Record
from streamfuse.shapes.box import Box
from streamfuse.shapes.catalog import envelopes
from streamfuse.shapes.planes import Size
from streamfuse.streaming.scaling import rows_of

# So many of a record's surest boxes look for a partner among so many of the other's.
SUREST, POOL = 8, 32
FRAMES = 48
LEAST_IOU = 0.3
# Sources that see the same things have at least this similarity.
ALIKE = 0.3
# A mean is taken of so many frames at least.
ENOUGH = 5
# One pairing of frames beats another by at least this similarity, and this many standard errors.
GAIN, SURE = 0.03, 4

Pairs = tuple[I64, I64]


def surest_first(record: Record) -> I64:
    return np.argsort(-np.frombuffer(record.scores, np.float32), kind="stable")[:POOL]


def stacked(records: Sequence[Record], image: Size | None = None) -> F32:
    """Shape (records, POOL, 4), padded with NaN. Those that state a size are scaled to `image`."""
    stack = np.full((len(records), POOL, 4), np.nan, np.float32)
    for rows, record in zip(stack, records, strict=True):
        boxes = envelopes(rows_of(record)[surest_first(record)])
        rows[: len(boxes)] = boxes
        if image and record.width and record.height:
            with np.errstate(over="ignore"):
                rows *= (image[0] / record.width, image[1] / record.height) * 2
    return stack


def overlaps(ours: F32, theirs: F32) -> F32:
    """By frame, the IoU of each of our boxes with each of theirs; 0 if it is slight."""
    with np.errstate(all="ignore"):
        iou = Box(*ours.T[:, :, None]).similarity(Box(*theirs.T[:, None]))
    return np.asarray(np.where(iou >= LEAST_IOU, iou, 0).transpose(2, 0, 1), np.float32)


def similarity(ours: F32, theirs: F32) -> F64:
    """By frame, in 0..1; NaN if either saw nothing. One that sees only some things is alike."""

    def found(these: F32, those: F32) -> F64:
        best = overlaps(these[:, :SUREST], those).max(axis=2).sum(axis=1)
        return np.asarray(best / np.isfinite(these[:, :SUREST, 1]).sum(axis=1).clip(1), np.float64)

    seen = np.isfinite(ours[..., 1]).any(axis=1) & np.isfinite(theirs[..., 1]).any(axis=1)
    return np.where(seen, np.maximum(found(ours, theirs), found(theirs, ours)), np.nan)


def mean(values: F64) -> float:
    """0 if too few are known."""
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) >= ENOUGH else 0.0


def beats(ours: F64, theirs: F64) -> bool:
    """Whether one pairing's similarity, frame by frame, is surely above another's."""
    gains = (ours - theirs)[np.isfinite(ours - theirs)]
    if mean(ours) < ALIKE:
        return False
    if len(gains) < 8:
        return bool(np.isfinite(theirs).sum() >= ENOUGH) and mean(ours) > 2 * mean(theirs)
    return bool(gains.mean() > max(GAIN, SURE * gains.std() / np.sqrt(len(gains))))


def nearest(ours: F64, theirs: F64, within: float = 0.5) -> Pairs:
    """The places of those of ours that have one of theirs that near, and of their partners."""
    order = np.argsort(theirs, kind="stable")
    ranked = theirs[order]
    above = np.searchsorted(ranked, ours).clip(max=len(ranked) - 1)
    below = (above - 1).clip(0)
    best = np.where(abs(ranked[below] - ours) <= abs(ranked[above] - ours), below, above)
    close = np.flatnonzero(abs(ranked[best] - ours) <= within)
    return close, order[best[close]]


def spaced(count: int, most: int = FRAMES) -> I64:
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)
