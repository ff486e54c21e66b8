"""Weighted boxes fusion from ensemble-boxes, with its options tuned for AP."""

import warnings
from dataclasses import replace

import numpy as np
from ensemble_boxes import weighted_boxes_fusion

from benchmarks.tuning import climb, true_shares
from streamfuse.core.batch import Table, table_of
from streamfuse.evaluation import evaluate

WEIGHTS = [0.125, 0.25, 0.5, 1, 2, 4, 8]


class TunedWbf:
    """Tunes the weights, the IoU, and whether scores are calibrated first."""

    def __init__(self, frames, tables, truth):
        self._shares = {name: true_shares(truth, table) for name, table in tables.items()}
        grid = {
            "calibrated": ([False, True], True),
            "iou": ([0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.8], 0.55),
            **{("weight", name): (WEIGHTS, 1) for name in tables},
        }
        self.options = climb(grid, lambda each: evaluate(truth, self.fuse(frames, tables, each)).ap)

    def _scaled(self, name, table, calibrated):
        scores, shares = self._shares[name]
        if calibrated:
            # A trace of the raw score keeps the order within each flat step.
            mapped = np.interp(table.scores, scores, shares + np.linspace(0, 1e-3, len(scores)))
            return _positive(replace(table, scores=mapped))
        return _positive(scaled(table, scores))

    def fuse(self, frames, tables, options=None):
        options = options or self.options
        mapped = [self._scaled(name, t, options["calibrated"]) for name, t in tables.items()]
        return _fuse(frames, mapped, [options["weight", name] for name in tables], options["iou"])


def scaled(table, known):
    """With scores in 0..1. If some of the `known` scores lie outside it, their range becomes it."""
    low, high = known.min(), known.max()
    if low >= 0 and high <= 1:
        return table
    return replace(table, scores=np.interp(table.scores, (low, high), (0, 1)))


def plain_wbf(frames, tables, fitting):
    """With the library's defaults. The `fitting` tables give each source's range of scores."""
    return _fuse(frames, [_positive(scaled(t, fitting[n].scores)) for n, t in tables.items()])


def _positive(table):
    # The library divides by the sum of a cluster's scores.
    return replace(table, scores=np.maximum(table.scores / 1.001, 1e-6))


def _fuse(frames, tables, weights=None, iou=0.55):
    names = tuple(sorted({label for table in tables for label in table.names}))
    labels = [np.searchsorted(names, table.names)[table.labels] for table in tables]
    # It clips coordinates to 0..1, and boxes reach beyond the image.
    low = min(table.boxes.min() for table in tables)
    size = max(table.boxes.max() for table in tables) - low
    parts = []
    for frame in range(len(frames)):
        rows = [slice(*np.searchsorted(table.frames, (frame, frame + 1))) for table in tables]
        with warnings.catch_warnings(action="ignore"):
            boxes, scores, fused = weighted_boxes_fusion(
                [(t.boxes[r] - low) / size for t, r in zip(tables, rows, strict=True)],
                [t.scores[r] for t, r in zip(tables, rows, strict=True)],
                [each[r] for each, r in zip(labels, rows, strict=True)],
                weights=weights,
                iou_thr=iou,
            )
        at = np.full(len(scores), frame)
        parts.append(table_of(at, boxes * size + low, scores, fused.astype(np.int32), names))
    return Table.join(parts)
