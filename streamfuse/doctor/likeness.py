"""How alike two sources' boxes are, which tells whether they are of the same frames and image."""

from collections.abc import Sequence

import numpy as np

from streamfuse.arrays import F32, F64, I64
from streamfuse.doctor.tracks import Track, boxes_of, scores_of
from streamfuse.geometry.planes import Size
from streamfuse.records import Record

# So many of a record's surest boxes look for a partner among so many of the other's.
SUREST, POOL = 8, 32
FRAMES = 48
LEAST_IOU = 0.3
# Sources that see the same things have at least this likeness.
ALIKE = 0.3
# In seconds: records that were sent this close together show much the same scene.
MOMENT = 0.25

Pairs = tuple[I64, I64]


def surest_first(record: Record) -> I64:
    return np.argsort(-scores_of(record), kind="stable")[:POOL]


def stacked(records: Sequence[Record], image: Size | None = None) -> F32:
    """Shape (records, POOL, 4), padded with NaN. Those that state a size are scaled to `image`."""
    stack = np.full((len(records), POOL, 4), np.nan, np.float32)
    for rows, record in zip(stack, records, strict=True):
        boxes = boxes_of(record)[surest_first(record)]
        rows[: len(boxes)] = boxes
        if image and record.width and record.height:
            with np.errstate(over="ignore"):
                rows *= (image[0] / record.width, image[1] / record.height) * 2
    return stack


def overlaps(ours: F32, theirs: F32) -> F32:
    """By frame, the IoU of each of our boxes with each of theirs; 0 if it is slight."""
    (a, b, c, d), (e, f, g, h) = ours.T[:, :, None], theirs.T[:, None]
    with np.errstate(all="ignore"):
        across, down = np.minimum(c, g) - np.maximum(a, e), np.minimum(d, h) - np.maximum(b, f)
        shared = across.clip(0) * down.clip(0)
        iou = shared / ((c - a) * (d - b) + (g - e) * (h - f) - shared)
    return np.asarray(np.where(iou >= LEAST_IOU, iou, 0).transpose(2, 0, 1), np.float32)


def likeness(ours: F32, theirs: F32) -> F64:
    """By frame, in 0..1; NaN if either saw nothing. One that sees only some things is alike."""

    def found(these: F32, those: F32) -> F64:
        best = overlaps(these[:, :SUREST], those).max(axis=2).sum(axis=1)
        return np.asarray(best / np.isfinite(these[:, :SUREST, 1]).sum(axis=1).clip(1), np.float64)

    seen = np.isfinite(ours[..., 1]).any(axis=1) & np.isfinite(theirs[..., 1]).any(axis=1)
    return np.where(seen, np.maximum(found(ours, theirs), found(theirs, ours)), np.nan)


def mean(values: F64) -> float:
    """0 if too few are known."""
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) >= 5 else 0.0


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


def paired(
    ours: Track, theirs: Track, pairs: Pairs, most: int = FRAMES
) -> tuple[list[Record], list[Record]]:
    """Some of the pairs in which both saw something."""
    busy = np.flatnonzero(ours.counts[pairs[0]] * theirs.counts[pairs[1]])
    some = busy[spaced(len(busy), most)]
    return [ours.records[i] for i in pairs[0][some]], [theirs.records[i] for i in pairs[1][some]]


def rough_pairings(ours: Track, theirs: Track) -> list[Pairs]:
    """Ways to pair frames while an offset may be unknown: as numbered, as sent, from the end."""
    lead = ours.positions[-1] - theirs.positions[-1]
    return [
        nearest(ours.positions, theirs.positions),
        nearest(ours.stamps, theirs.stamps, MOMENT),
        nearest(ours.positions - lead, theirs.positions),
    ]


def rough_likeness(ours: Track, theirs: Track) -> float:
    pairings = (paired(ours, theirs, pairs, 16) for pairs in rough_pairings(ours, theirs))
    return max(mean(likeness(stacked(a, theirs.size), stacked(b))) for a, b in pairings)
