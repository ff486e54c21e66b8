"""ByteTrack, OC-SORT and BoT-SORT from `trackers`, with each label's options tuned for HOTA.

There are no images, so BoT-SORT runs without appearance or camera compensation.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from supervision import Detections
from trackers import BoTSORTTracker, ByteTrackTracker, OCSORTTracker
from trackers.utils import state_representations

from benchmarks.tuning import climb, true_shares
from streamfuse.core.batch import Table
from streamfuse.evaluation import evaluate_tracks

TRACKERS = {
    "ByteTrack": ByteTrackTracker,
    "OC-SORT": OCSORTTracker,
    "BoT-SORT": partial(BoTSORTTracker, enable_cmc=False),
}
# Only the ratio within a data set matters, since `lost_track_buffer` is tuned.
FRAME_RATES = {"MOT17-05": 14}
# Scores come on different scales, so thresholds are tried where these shares of boxes are true.
SHARES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
IOUS = [0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7]
# By option: the share to start from. Boxes under `floor` never reach the tracker.
TWO_PASSES = {"high_conf_det_threshold": 0.6, "track_activation_threshold": 0.8, "floor": 0.3}
THRESHOLDS = {
    "ByteTrack": TWO_PASSES,
    "OC-SORT": {"high_conf_det_threshold": 0.5},
    "BoT-SORT": TWO_PASSES,
}
# What the Kalman filter follows. Each tracker starts from its own default.
STATES = {"ByteTrack": "XYXY", "BoT-SORT": "XCYCWH", "OC-SORT": "XCYCSR"}
LIFETIME = {
    "lost_track_buffer": ([3, 8, 15, 30, 60, 120, 240], 30),
    "minimum_consecutive_frames": ([1, 2, 3, 5], 1),
}
MATCHING = {
    "ByteTrack": {"minimum_iou_threshold": (IOUS, 0.2)},
    "OC-SORT": {
        "minimum_iou_threshold": (IOUS, 0.2),
        "direction_consistency_weight": ([0, 0.1, 0.2, 0.4], 0.2),
        "delta_t": ([1, 3, 6], 3),
    },
    "BoT-SORT": {
        "minimum_iou_threshold_first_assoc": (IOUS, 0.2),
        "minimum_iou_threshold_second_assoc": (IOUS, 0.4),
        "minimum_iou_threshold_unconfirmed_assoc": (IOUS, 0.2),
    },
}


def track(tracker, frames, table, options):
    """The boxes of the labels that have `options`, with ids from a tracker for each."""
    parts = [_track(tracker, frames, _of(label, table), **own) for label, own in options.items()]
    whole = Table.join(parts)
    return whole.select(np.argsort(whole.frames, kind="stable"))


def untuned(tracker, truth, table):
    """By label: the options that tuning starts from."""
    grids = _grids(tracker, truth, table).items()
    return {label: {name: start for name, (_, start) in grid.items()} for label, grid in grids}


def tune(tracker, frames, truth, table):
    """By label: the options with the best HOTA."""

    def merit(label, options):
        tracked = track(tracker, frames, table, {label: options})
        return evaluate_tracks(frames, _of(label, truth), tracked).hota

    return {
        label: climb(grid, partial(merit, label), patience=1)
        for label, grid in _grids(tracker, truth, table).items()
    }


def _grids(tracker, truth, table):
    grids = {}
    for label in (name for name in truth.names if len(_of(name, table))):
        scores, shares = true_shares(truth, _of(label, table))
        levels = scores[np.searchsorted(shares, SHARES).clip(max=len(scores) - 1)].tolist()
        thresholds = {
            name: (sorted(set(levels)), levels[SHARES.index(start)])
            for name, start in THRESHOLDS[tracker].items()
        }
        state = {"state": (list(STATES.values()), STATES[tracker])}
        grids[label] = thresholds | state | MATCHING[tracker] | LIFETIME
    return grids


def _of(label, table):
    rows = table.select(np.equal(table.names, label)[table.labels])
    # A tracker may compare float32 scores, which must not fall just short of their own level.
    return replace(rows, scores=rows.scores.astype(np.float32).astype(np.float64))


def _track(tracker, frames, table, *, state, floor=-np.inf, **options):
    options["state_estimator_class"] = getattr(state_representations, f"{state}StateEstimator")
    sized = (table.boxes[:, 2:] > table.boxes[:, :2]).all(axis=1)
    table = table.select(sized & (table.scores >= floor))
    starts, ids = np.searchsorted(table.frames, np.arange(len(frames) + 1)), np.full(len(table), -1)
    for stream, name in enumerate(frames.streams):
        following = TRACKERS[tracker](frame_rate=FRAME_RATES.get(name, 30), **options)
        for at in np.flatnonzero(frames.stream == stream):
            rows = np.arange(starts[at], starts[at + 1])
            # The boxes come back in another order, so `class_id` holds their rows.
            given = Detections(table.boxes[rows], confidence=table.scores[rows], class_id=rows)
            if len(out := following.update(given)):
                ids[out.class_id] = out.tracker_id
    return table.with_columns(track_ids=ids)
